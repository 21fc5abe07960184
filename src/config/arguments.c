/* Splits a command line, and turns the common flags into the keys that they stand for. */
#include "parts.h"

#include <sensor/base/text.h>

#include <getopt.h>
#include <json-c/json.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_COMMAND_FLAGS = 32,
    MAX_FLAGS = 8192,
    OPERAND = 1,             /* getopt's code for one */
    FIRST_COMMON_CODE = 256, /* and ours for the long flags, by their place in the table */
    FIRST_COMMAND_CODE = 512,
};

struct flag;

/* A common flag as it was typed. */
struct use {
    const struct flag *flag;
    const char *value;
};

struct parser {
    struct arguments *arguments;
    const struct use *end;
    json_object *group; /* the one that -e and -o belong to */
};

struct flag {
    char letter;       /* or 0 */
    const char *name;  /* or NULL */
    const char *value; /* its name in the help; NULL if it takes none */
    bool (*apply)(struct parser *parser, const struct use *use, struct error *err);
    const char *key;
    const char *help;
};

/* The member `key` of `parent`, made by `make` if it is missing. NULL when memory ran out, also for `parent`. */
static json_object *member(json_object *parent, const char *key, json_object *(*make)(void), struct error *err)
{
    if (!parent || (!json_object_object_get(parent, key) && !member_set(parent, key, make(), err)))
        return NULL;
    return json_object_object_get(parent, key);
}

static bool set_key(struct parser *parser, const struct use *use, struct error *err)
{
    return member_set(parser->arguments->overrides, use->flag->key, json_object_new_string(use->value), err);
}

static bool set_output_key(struct parser *parser, const struct use *use, struct error *err)
{
    json_object *output = member(parser->arguments->overrides, "output", json_object_new_object, err);
    return output && member_set(output, use->flag->key, json_object_new_string(use->value), err);
}

static bool set_file(struct parser *parser, const struct use *use, struct error *err)
{
    if (parser->arguments->config_file)
        return error_set(err, STATUS_INVALID,
                         "expected one config file, not two; -c NAME starts a group only when an -e EVENT follows");
    parser->arguments->config_file = use->value;
    return true;
}

static bool start_group(struct parser *parser, const struct use *use, struct error *err)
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

static bool set_file_or_start_group(struct parser *parser, const struct use *use, struct error *err)
{
    for (const struct use *next = use + 1; next < parser->end; next++) {
        if (next->flag->letter == 'e')
            return names_a_config(use->value) ? set_file(parser, use, err) : start_group(parser, use, err);
        if (next->flag->letter == 'c' || next->flag->letter == 's')
            break;
    }
    return set_file(parser, use, err);
}

static bool check_in_group(const struct parser *parser, const struct use *use, struct error *err)
{
    return parser->group ||
           error_set(err, STATUS_INVALID, "-%c belongs to a group%s; put -s GROUP or -c GROUP before it",
                     use->flag->letter, parser->arguments->config_file ? ", not to the config file" : "");
}

static bool add_event(struct parser *parser, const struct use *use, struct error *err)
{
    json_object *events =
        check_in_group(parser, use, err) ? member(parser->group, "events", json_object_new_array, err) : NULL;
    if (!events)
        return false;
    json_object *event = json_object_new_string(use->value);
    if (event && json_object_array_add(events, event) == 0)
        return true;
    json_object_put(event);
    return error_no_memory(err);
}

static bool set_one_cpu(struct parser *parser, const struct use *use, struct error *err)
{
    return check_in_group(parser, use, err) &&
           member_set(parser->group, use->flag->key, json_object_new_string("MONITOR_ONE_CPU_PER_SOCKET"), err);
}

static bool add_label(struct parser *parser, const struct use *use, struct error *err)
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

static bool set_energy_key(struct parser *parser, const struct use *use, struct error *err)
{
    parser->arguments->estimating_flag = use->flag->name;
    if (strcmp(use->flag->key, "idle_watts") != 0)
        return set_key(parser, use, err);
    json_object *idle = member(parser->arguments->overrides, use->flag->key, json_object_new_object, err);
    return idle && member_set(idle, energy_domains[DOMAIN_PKG].name, json_object_new_string(use->value), err);
}

static bool raise_verbosity(struct parser *parser, const struct use *use, struct error *err)
{
    json_object *overrides = parser->arguments->overrides;
    int level = json_object_get_int(json_object_object_get(overrides, use->flag->key));
    return member_set(overrides, use->flag->key, json_object_new_int(level + 1), err);
}

static bool ask_for_text(struct parser *parser, const struct use *use, UNUSED struct error *err)
{
    *(use->flag->letter == 'h' ? &parser->arguments->help : &parser->arguments->version) = true;
    return true;
}

static const struct flag common_flags[] = {
    {'c', NULL, "FILE|GROUP", set_file_or_start_group, "container", "the config; a container group if -e follows"},
    {'x', "config-file", "FILE", set_file, NULL, "the config"},
    {'n', "name", "NAME", set_key, "name", "the sensor's name (the host name)"},
    {'f', "perf-sampling-interval", "MS", set_key, "frequency", "the period in milliseconds (1000)"},
    {0, "cgroup-discovery-interval", "MS", set_key, "cgroup-discovery-interval", "between safety rescans (5000)"},
    {'p', "cgroup-basepath", "DIR", set_key, "cgroup_basepath", "the cgroup to look below (the root)"},
    {0, "duration", "TIME", set_key, "duration", "stop after 30s, 5m, 2h..."},
    {0, "label", "KEY=VALUE", add_label, "labels", "tag the run and its reports"},
    {0, "attribution", "METHOD", set_energy_key, "attribution", "divide energy: learned (default), proportional"},
    {0, "model", "FILE", set_energy_key, "model", "divide energy by this saved power model"},
    {0, "idle-watts", "W", set_energy_key, "idle_watts", "the idle power of the node's packages"},
    {'s', NULL, "GROUP", start_group, "system", "start a system group"},
    {'e', NULL, "EVENT", add_event, "events", "add an event, or auto, to the group"},
    {'o', NULL, NULL, set_one_cpu, "monitoring_type", "count the group on one CPU per socket"},
    {'r', NULL, "TYPE", set_output_key, "type", "output: csv, jsonl, socket, mongodb, null"},
    {'U', NULL, "WHERE", set_output_key, "uri", "its directory, file, host or URI"},
    {'P', NULL, "PORT", set_output_key, "port", "a socket's port"},
    {'D', NULL, "NAME", set_output_key, "database", "MongoDB's database"},
    {'C', NULL, "NAME", set_output_key, "collection", "MongoDB's collection"},
    {'v', "verbose", NULL, raise_verbosity, "verbose", "log more"},
    {'h', "help", NULL, ask_for_text, NULL, "print this help"},
    {0, "version", NULL, ask_for_text, NULL, "print the version"},
};

/* The tables for getopt_long(). */
struct syntax {
    char letters[sizeof "-:" + 2 * COUNT_OF(common_flags)];
    struct option options[MAX_COMMAND_FLAGS + COUNT_OF(common_flags) + 1];
};

/* A command's flags come first, so that one of them hides a common flag of its name. */
static void describe_syntax(struct syntax *syntax, const struct command_flag *flags, size_t flag_count)
{
    *syntax = (struct syntax){.letters = "-:"}; /* operands in their order, and ':' for a missing value */
    struct option *option = syntax->options;
    for (size_t i = 0; i < flag_count && i < MAX_COMMAND_FLAGS; i++)
        *option++ = (struct option){flags[i].name, flags[i].value != NULL, NULL, FIRST_COMMAND_CODE + (int)i};
    char *letter = strchr(syntax->letters, '\0');
    for (size_t i = 0; i < COUNT_OF(common_flags); i++) {
        const struct flag *flag = &common_flags[i];
        if (flag->name)
            *option++ = (struct option){flag->name, flag->value != NULL, NULL, FIRST_COMMON_CODE + (int)i};
        if (flag->letter)
            *letter++ = flag->letter;
        if (flag->letter && flag->value)
            *letter++ = ':';
    }
}

static const struct flag *common_flag(int code)
{
    for (size_t i = 0; i < COUNT_OF(common_flags); i++)
        if (code == common_flags[i].letter || code == FIRST_COMMON_CODE + (int)i)
            return &common_flags[i];
    return NULL;
}

/* Shows no more than the flag's name: its value may be a secret. */
static bool refuse_flag(const struct syntax *syntax, int code, const char *word, struct error *err)
{
    char typed[48] = {'-', (char)optopt};
    if (strncmp(word, "--", 2) == 0)
        snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word, "=: "), word);
    if (code == ':')
        return error_set(err, STATUS_INVALID, "%s needs a value; see --help", typed);
    if (optopt >= FIRST_COMMON_CODE)
        return error_set(err, STATUS_INVALID, "%s takes no value; see --help", typed);
    for (const struct option *option = syntax->options; !optopt && option->name; option++)
        if (text_distance(typed + 2, option->name) <= 2 || strstr(option->name, typed + 2) == option->name)
            return error_set(err, STATUS_INVALID, "unknown flag %s; did you mean --%s?", typed, option->name);
    return error_set(err, STATUS_INVALID, "unknown flag %s; see --help", typed);
}

/* Serves operands and the command's own flags, and lists the common ones: what -c means depends on what follows. */
static bool split(int argc, char **argv, const struct command_flag *flags, size_t flag_count, struct use *uses,
                  struct parser *parser, struct error *err)
{
    struct arguments *arguments = parser->arguments;
    struct syntax syntax;
    describe_syntax(&syntax, flags, flag_count);
    optind = 0;
    for (struct use *use = uses;;) {
        int word = optind ? optind : 1;
        int code = getopt_long(argc, argv, syntax.letters, syntax.options, NULL);
        if (code == -1) {
            arguments->command = word < argc ? argv + word + 1 : NULL;
            parser->end = use;
            return true;
        }
        if (code == OPERAND) {
            arguments->operands[arguments->operand_count++] = optarg;
        } else if (code >= FIRST_COMMAND_CODE) {
            const struct command_flag *flag = &flags[code - FIRST_COMMAND_CODE];
            if (flag->given)
                *flag->given = true;
            if (flag->value)
                *flag->value = optarg;
        } else if (use == uses + MAX_FLAGS) {
            return error_set(err, STATUS_INVALID, "expected at most %d flags", MAX_FLAGS);
        } else {
            *use = (struct use){common_flag(code), optarg};
            if (!use++->flag)
                return refuse_flag(&syntax, code, argv[word], err);
        }
    }
}

bool arguments_parse(int argc, char **argv, const struct command_flag *flags, size_t flag_count,
                     struct arguments *arguments, struct error *err)
{
    *arguments = (struct arguments){
        .overrides = json_object_new_object(),
        .operands = (char **)calloc((size_t)argc + 1, sizeof *arguments->operands),
    };
    auto_free struct use *uses = malloc(MAX_FLAGS * sizeof *uses);
    if (!arguments->overrides || !arguments->operands || !uses)
        return error_no_memory(err);
    struct parser parser = {.arguments = arguments};
    if (!split(argc, argv, flags, flag_count, uses, &parser, err))
        return false;
    for (const struct use *use = uses; use < parser.end; use++)
        if (!use->flag->apply(&parser, use, err))
            return false;
    return true;
}

void arguments_clear(struct arguments *arguments)
{
    json_object_put(arguments->overrides);
    free((void *)arguments->operands);
    *arguments = (struct arguments){0};
}

void arguments_print_flags(bool estimates, FILE *out)
{
    for (const struct flag *flag = common_flags; flag < common_flags + COUNT_OF(common_flags); flag++) {
        char letter[] = {'-', flag->letter, flag->name ? ',' : '\0', ' ', '\0'};
        char usage[64];
        snprintf(usage, sizeof usage, "%s%s%s %s", flag->letter ? letter : "", flag->name ? "--" : "",
                 flag->name ? flag->name : "", flag->value ? flag->value : "");
        if (estimates || flag->apply != set_energy_key)
            fprintf(out, "  %-33s %s\n", usage, flag->help);
    }
}
