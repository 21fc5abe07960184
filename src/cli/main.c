/* Chooses the command. */
#include "commands.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>

#include <string.h>

#ifdef SENSOR_WITH_MONGODB
#include <sensor/output/mongodb_client.h>
#endif

enum {
    MAX_TYPOS = 2
};

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    bool samples;
} commands[] = {
    {"check", command_check, false},
    {"targets", command_targets, false},
    {"explain", command_explain, false},
    {"events", command_events, false},
    {"top", command_top, true},
    {"summary", command_summary, false},
    {"calibrate", command_calibrate, true},
    {"export", command_export, false},
    {"attribute", command_attribute, false},
};

static int refuse(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (text_distance(word, commands[i].name) <= MAX_TYPOS) {
            log_error("unknown command \"%s\"; did you mean \"%s\"?", word, commands[i].name);
            return STATUS_INVALID;
        }
    }
    log_error("unknown command \"%s\"; a config file follows -c, and a program to measure follows --", word);
    return STATUS_INVALID;
}

static void prepare_to_sample(void)
{
    log_never_wait();
#ifdef SENSOR_WITH_MONGODB
    mongodb_remove_statistics_file();
#endif
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2 || argv[1][0] == '-') {
        prepare_to_sample();
        return command_run(argc, argv);
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[1], commands[i].name) != 0)
            continue;
        if (commands[i].samples)
            prepare_to_sample();
        return commands[i].run(argc - 1, argv + 1);
    }
    auto_free char *word = secrets_hide(argv[1]);
    return refuse(word ? word : "");
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    log_flush(false);
    return status;
}
