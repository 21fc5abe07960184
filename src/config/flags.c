/* Turns the common flags into the keys that they stand for. */
#include "flags.h"
#include "parts.h"

#include <json-c/json.h>
#include <string.h>
#include <sys/stat.h>

struct flag_parser {
    struct arguments *arguments;
    const struct flag_use *end;
    json_object *group; /* the one that -e and -o belong to */
};

/* The member `key` of `parent`, made by `make` if it is missing. NULL when memory ran out, also for `parent`. */
static json_object *member(json_object *parent, const char *key, json_object *(*make)(void), struct error *err)
{
    if (!parent || (!json_object_object_get(parent, key) && !member_set(parent, key, make(), err)))
        return NULL;
    return json_object_object_get(parent, key);
}

static bool set_key(struct flag_parser *parser, const struct flag_use *use, struct error *err)
{
    return member_set(parser->arguments->overrides, use->flag->key, json_object_new_string(use->value), err);
}

static bool set_output_key(struct flag_parser *parser, const struct flag_use *use, struct error *err)
{
    json_object *output = member(parser->arguments->overrides, "output", json_object_new_object, err);
    return output && member_set(output, use->flag->key, json_object_new_string(use->value), err);
}

static bool set_file(struct flag_parser *parser, const struct flag_use *use, struct error *err)
{
    if (parser->arguments->config_file)
        return error_set(err, STATUS_INVALID,
                         "expected one config file, not two; -c NAME starts a group only when an -e EVENT follows");
    parser->arguments->config_file = use->value;
    return true;
}

static bool start_group(struct flag_parser *parser, const struct flag_use *use, struct error *err)
{
    json_object *groups = member(parser->arguments->overrides, use->flag->key, json_object_new_object, err);
    parser->group = member(groups, use->value, json_object_new_object, err);
    return parser->group != NULL;
}

/* That a file has the name is not enough: the usual group is "core", and so is the usual crash dump. */
static bool names_a_config(const char *word)
{
    const char *extension = strrchr(word, '.');
    if (strchr(word, '/') || (extension && strcasecmp(extension, ".json") == 0))
        return true;
    struct stat file;
    if (stat(word, &file) < 0 || !S_ISREG(file.st_mode))
        return false;
    struct error ignored;
    auto_json json_object *json = extension ? NULL : json_file_load(word, &ignored);
    return extension || json;
}

static bool set_file_or_start_group(struct flag_parser *parser, const struct flag_use *use, struct error *err)
{
    for (const struct flag_use *next = use + 1; next < parser->end; next++) {
        if (next->flag->letter == 'e')
            return names_a_config(use->value) ? set_file(parser, use, err) : start_group(parser, use, err);
        if (next->flag->letter == 'c' || next->flag->letter == 's')
            break;
    }
    return set_file(parser, use, err);
}

static bool check_in_group(const struct flag_parser *parser, const struct flag_use *use, struct error *err)
{
    return parser->group ||
           error_set(
               err, STATUS_INVALID,
               "-%c belongs to a group%s; put -s GROUP or -c GROUP before it, as in -c core -e cycles,instructions",
               use->flag->letter, parser->arguments->config_file ? ", not to the config file" : "");
}

/* A comma between slashes belongs to its event, as in cpu/event=1,umask=2/. */
static size_t first_event_length(const char *list)
{
    size_t length = 0;
    for (bool in_terms = false; list[length] && (in_terms || list[length] != ','); length++)
        in_terms ^= list[length] == '/';
    return length;
}

static bool add_event(json_object *events, const char *name, size_t length, struct error *err)
{
    while (length && name[length - 1] == ' ')
        length--;
    if (!length)
        return error_set(err, STATUS_INVALID, "-e: expected events with commas between them, but one is empty");
    json_object *event = json_object_new_string_len(name, (int)length);
    if (event && json_object_array_add(events, event) == 0)
        return true;
    json_object_put(event);
    return error_no_memory(err);
}

static bool add_events(struct flag_parser *parser, const struct flag_use *use, struct error *err)
{
    json_object *events =
        check_in_group(parser, use, err) ? member(parser->group, "events", json_object_new_array, err) : NULL;
    for (const char *rest = use->value; events; rest++) {
        rest += strspn(rest, " ");
        size_t length = first_event_length(rest);
        if (!add_event(events, rest, length, err))
            return false;
        rest += length;
        if (!*rest)
            return true;
    }
    return false;
}

static bool set_one_cpu(struct flag_parser *parser, const struct flag_use *use, struct error *err)
{
    return check_in_group(parser, use, err) &&
           member_set(parser->group, use->flag->key, json_object_new_string("MONITOR_ONE_CPU_PER_SOCKET"), err);
}

static bool add_label(struct flag_parser *parser, const struct flag_use *use, struct error *err)
{
    const char *equals = strchr(use->value, '=');
    if (!equals || equals == use->value)
        return error_set(err, STATUS_INVALID, "--label: expected KEY=VALUE, such as run=3");
    auto_free char *key = strndup(use->value, (size_t)(equals - use->value));
    if (!key)
        return error_no_memory(err);
    json_object *labels = member(parser->arguments->overrides, use->flag->key, json_object_new_object, err);
    return labels && member_set(labels, key, json_object_new_string(equals + 1), err);
}

static bool set_idle_watts(struct flag_parser *parser, const struct flag_use *use, struct error *err)
{
    json_object *idle = member(parser->arguments->overrides, use->flag->key, json_object_new_object, err);
    return idle && member_set(idle, energy_domains[DOMAIN_PKG].name, json_object_new_string(use->value), err);
}

static bool raise_verbosity(struct flag_parser *parser, const struct flag_use *use, struct error *err)
{
    json_object *overrides = parser->arguments->overrides;
    int level = json_object_get_int(json_object_object_get(overrides, use->flag->key));
    return member_set(overrides, use->flag->key, json_object_new_int(level + 1), err);
}

static bool ask_for_text(struct flag_parser *parser, const struct flag_use *use, UNUSED struct error *err)
{
    *(use->flag->letter == 'h' ? &parser->arguments->help : &parser->arguments->version) = true;
    return true;
}

const struct flag common_flags[] = {
    {FLAGS_CONFIG, 'c', NULL, "FILE|GROUP", set_file_or_start_group, "container",
     "the config; a container group if -e follows"},
    {FLAGS_CONFIG, 'x', "config-file", "FILE", set_file, NULL, "the config"},
    {FLAGS_NAME, 'n', "name", "NAME", set_key, "name", "the sensor's name (the host name)"},
    {FLAGS_PERIOD, 'f', "perf-sampling-interval", "MS", set_key, "frequency", "the period in milliseconds (1000)"},
    {FLAGS_RESCAN, 0, "cgroup-discovery-interval", "MS", set_key, "cgroup-discovery-interval",
     "between safety rescans (5000)"},
    {FLAGS_BASEPATH, 'p', "cgroup-basepath", "DIR", set_key, "cgroup_basepath", "the cgroup to look below (the root)"},
    {FLAGS_DURATION, 0, "duration", "TIME", set_key, "duration", "stop after 30s, 5m, 2h..."},
    {FLAGS_LABEL, 0, "label", "KEY=VALUE", add_label, "labels", "tag the run and its reports"},
    {FLAGS_ATTRIBUTION, 0, "attribution", "METHOD", set_key, "attribution",
     "divide energy: learned (default), proportional"},
    {FLAGS_ATTRIBUTION, 0, "model", "FILE", set_key, "model", "divide energy by this saved power model"},
    {FLAGS_ATTRIBUTION, 0, "idle-watts", "W", set_idle_watts, "idle_watts", "the idle power of the node's packages"},
    {FLAGS_GROUPS, 's', NULL, "GROUP", start_group, "system", "start a system group"},
    {FLAGS_GROUPS, 'e', NULL, "EVENT,...", add_events, "events", "add events, or auto, to the group"},
    {FLAGS_GROUPS, 'o', NULL, NULL, set_one_cpu, "monitoring_type", "count the group on one CPU per socket"},
    {FLAGS_OUTPUT, 'r', NULL, "TYPE", set_output_key, "type", "output: csv, jsonl, socket, mongodb, null"},
    {FLAGS_OUTPUT, 'U', NULL, "WHERE", set_output_key, "uri", "its directory, file, host or URI"},
    {FLAGS_PORT, 'P', NULL, "PORT", set_output_key, "port", "a socket's port"},
    {FLAGS_OUTPUT, 'D', NULL, "NAME", set_output_key, "database", "MongoDB's database"},
    {FLAGS_OUTPUT, 'C', NULL, "NAME", set_output_key, "collection", "MongoDB's collection"},
    {0, 'v', "verbose", NULL, raise_verbosity, "verbose", "log more"},
    {0, 'h', "help", NULL, ask_for_text, NULL, "print this help"},
    {0, 0, "version", NULL, ask_for_text, NULL, "print the version"},
};

bool flags_apply(const struct flag_use *uses, size_t count, struct arguments *arguments, struct error *err)
{
    struct flag_parser parser = {.arguments = arguments, .end = uses + count};
    for (const struct flag_use *use = uses; use < parser.end; use++)
        if (!use->flag->apply(&parser, use, err))
            return false;
    return true;
}
