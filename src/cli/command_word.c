/* Finds a command by its name, or says what else the word may be: a typo, a config or a program. */
#include "commands.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>

#include <string.h>

enum {
    MAX_TYPOS = 2
};

const struct command *command_named(const struct command *commands, const char *name)
{
    for (const struct command *command = commands; command->name; command++)
        if (strcmp(name, command->name) == 0)
            return command;
    return NULL;
}

static bool is_program(const char *word)
{
    if (strchr(word, '/'))
        return access(word, X_OK) == 0;
    for (const char *rest = getenv("PATH"); *word && rest && *rest; rest += strspn(rest, ":")) {
        int length = (int)strcspn(rest, ":");
        auto_free char *path = text_format("%.*s/%s", length, rest, word);
        if (path && access(path, X_OK) == 0)
            return true;
        rest += length;
    }
    return false;
}

/* The program's arguments are not repeated, as they may hold secrets. */
bool command_refuse(const struct command *commands, const char *word, bool after_flags, struct error *err)
{
    auto_free char *shown = secrets_hide(word);
    if (!shown)
        return error_no_memory(err);
    if (command_named(commands, word))
        return error_set(err, STATUS_INVALID, "a command comes before its flags: sensor %s FLAGS", shown);
    const char *extension = strrchr(word, '.');
    if (extension && strcasecmp(extension, ".json") == 0)
        return error_set(err, STATUS_INVALID, "a config file follows -c: sensor -c %s", shown);
    if (is_program(word))
        return error_set(err, STATUS_INVALID, "to measure %s, put -- before it: sensor %s-- %s ...", shown,
                         after_flags ? "FLAGS " : "", shown);
    const struct command *nearest = commands;
    for (const struct command *command = commands; command->name; command++)
        if (text_distance(word, command->name) < text_distance(word, nearest->name))
            nearest = command;
    if (text_distance(word, nearest->name) <= MAX_TYPOS)
        return error_set(err, STATUS_INVALID, "unknown command \"%s\"; did you mean \"%s\"?", shown, nearest->name);
    return error_set(err, STATUS_INVALID,
                     "%s \"%s\"; a config file follows -c, and a program to measure follows --; see `sensor help`",
                     after_flags ? "unexpected argument" : "unknown command", shown);
}
