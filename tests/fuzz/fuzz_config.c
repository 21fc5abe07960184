/* A config file, then flags, one to a line. */
#include "fuzz.h"

#include <sensor/config/config.h>

#include <json-c/json.h>

static void check_description(const struct config *config)
{
    auto_json json_object *described = config_describe(config);
    const char *text = json_object_to_json_string(described);
    struct error err;
    auto_json json_object *again = json_text_load(text, strlen(text), &err);
    HOLD(described && again);
    struct strings keys = {0};
    HOLD(config_restart_keys(config, config, &keys) && config->group_count && config->output_count);
    strings_clear(&keys);
    for (size_t i = 0; i < config->group_count; i++)
        HOLD(is_printable(config->groups[i].name) && !strchr(config->groups[i].name, '/'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *flags = scratch_scatter(data, size, (const char *const[]){"config.json", NULL});
    char *argv[64] = {"sensor"};
    int argc = 1;
    for (char *rest = *flags ? flags : NULL; rest && argc < (int)COUNT_OF(argv) - 1;)
        argv[argc++] = strsep(&rest, "\n");

    struct error err = {0};
    struct arguments arguments;
    struct config *config = NULL;
    if (arguments_parse(argc, argv, NULL, 0, &arguments, &err)) {
        arguments.config_file = access("config.json", F_OK) == 0 ? "config.json" : NULL;
        config = config_load(&arguments, &err);
    }
    if (config)
        check_description(config);
    else
        HOLD(err.status == STATUS_INVALID && *err.message);
    config_unref(config);
    arguments_clear(&arguments);
    return 0;
}
