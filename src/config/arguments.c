/* Splits a command line, and refuses the flags that its command does not take. */
#include "flags.h"
#include "parts.h"

#include <sensor/base/text.h>

#include <getopt.h>
#include <json-c/json.h>
#include <string.h>

enum {
    MAX_COMMAND_FLAGS = 32,
    MAX_LIST_FLAGS = 8,
    MAX_FLAGS = 8192,
    OPERAND = 1,             /* getopt's code for one */
    FIRST_COMMON_CODE = 256, /* and ours for the long flags, by their place in their table */
    FIRST_COMMAND_CODE = 512,
    FIRST_LIST_CODE = 768,
};

/* For getopt_long(). */
struct tables {
    char letters[sizeof "-:" + 2 * (size_t)(MAX_COMMAND_FLAGS + COMMON_FLAG_COUNT)];
    struct option options[MAX_COMMAND_FLAGS + MAX_LIST_FLAGS + COMMON_FLAG_COUNT + 1];
};

/* 0 if it has none. */
static char letter_of(const struct command_flag *flag)
{
    return (char)(flag->name[1] == '|' ? flag->name[0] : '\0');
}

static const char *long_name_of(const struct command_flag *flag)
{
    return letter_of(flag) ? flag->name + 2 : flag->name;
}

static bool is_taken(const struct command_syntax *syntax, const struct flag *flag)
{
    return !flag->kind || (flag->kind & (syntax->common | (syntax->estimates ? FLAGS_ATTRIBUTION : 0)));
}

static bool is_hidden(const struct command_syntax *syntax, const struct flag *flag)
{
    for (size_t i = 0; i < syntax->flag_count; i++)
        if ((flag->letter && flag->letter == letter_of(&syntax->flags[i])) ||
            (flag->name && strcmp(flag->name, long_name_of(&syntax->flags[i])) == 0))
            return true;
    return false;
}

static void add_letter(struct tables *tables, char letter, bool has_value)
{
    char *end = strchr(tables->letters, '\0');
    end[0] = letter;
    end[1] = letter && has_value ? ':' : '\0';
}

/* A command's flags come first, so that one of them hides a common flag of its name. */
static void fill_tables(struct tables *tables, const struct command_syntax *syntax)
{
    *tables = (struct tables){.letters = "-:"}; /* operands in their order, and ':' for a missing value */
    struct option *option = tables->options;
    for (size_t i = 0; i < syntax->flag_count && i < MAX_COMMAND_FLAGS; i++) {
        const struct command_flag *flag = &syntax->flags[i];
        *option++ = (struct option){long_name_of(flag), flag->value != NULL, NULL, FIRST_COMMAND_CODE + (int)i};
        add_letter(tables, letter_of(flag), flag->value);
    }
    for (int i = 0; syntax->lists && i < MAX_LIST_FLAGS && syntax->lists[i].name; i++)
        *option++ = (struct option){syntax->lists[i].name, required_argument, NULL, FIRST_LIST_CODE + i};
    for (int i = 0; i < COMMON_FLAG_COUNT; i++) {
        const struct flag *flag = &common_flags[i];
        if (!is_taken(syntax, flag))
            continue;
        if (flag->name)
            *option++ = (struct option){flag->name, flag->value != NULL, NULL, FIRST_COMMON_CODE + i};
        add_letter(tables, flag->letter, flag->value);
    }
}

static const struct command_flag *own_flag(const struct command_syntax *syntax, int code)
{
    for (size_t i = 0; i < syntax->flag_count; i++)
        if (code == letter_of(&syntax->flags[i]) || code == FIRST_COMMAND_CODE + (int)i)
            return &syntax->flags[i];
    return NULL;
}

static const struct flag *common_flag(int code)
{
    for (int i = 0; i < COMMON_FLAG_COUNT; i++)
        if (code == common_flags[i].letter || code == FIRST_COMMON_CODE + i)
            return &common_flags[i];
    return NULL;
}

static const struct flag *common_flag_typed(const char *typed)
{
    for (const struct flag *flag = common_flags; flag < common_flags + COMMON_FLAG_COUNT; flag++)
        if (typed[1] == '-' ? flag->name && strcmp(typed + 2, flag->name) == 0 : typed[1] == flag->letter)
            return flag;
    return NULL;
}

static const char *advice_on(const struct command_syntax *syntax, const struct flag *flag)
{
    for (const struct flag_advice *advice = syntax->advice; advice && advice->text; advice++)
        if (advice->flags & flag->kind)
            return advice->text;
    return "--help lists the flags that this command takes";
}

/* Shows no more than the flag's name: its value may be a secret. */
static bool refuse_flag(const struct command_syntax *syntax, const struct tables *tables, int code, const char *word,
                        struct error *err)
{
    char typed[48] = {'-', (char)optopt};
    if (strncmp(word, "--", 2) == 0)
        snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word, "=: "), word);
    if (code == ':')
        return error_set(err, STATUS_INVALID, "%s needs a value; see --help", typed);
    if (optopt >= FIRST_COMMON_CODE)
        return error_set(err, STATUS_INVALID, "%s takes no value; see --help", typed);
    const struct flag *unused = common_flag_typed(typed);
    if (unused)
        return error_set(err, STATUS_INVALID, "%s has no use here; %s", typed, advice_on(syntax, unused));
    for (const struct option *option = tables->options; !optopt && option->name; option++)
        if (text_distance(typed + 2, option->name) <= 2 || strstr(option->name, typed + 2) == option->name)
            return error_set(err, STATUS_INVALID, "unknown flag %s; did you mean --%s?", typed, option->name);
    return error_set(err, STATUS_INVALID, "unknown flag %s; see --help", typed);
}

/* Serves operands and the command's own flags, and lists the common ones. */
static bool split(const struct command_syntax *syntax, int argc, char **argv, struct arguments *arguments,
                  struct flag_use *uses, size_t *use_count, struct error *err)
{
    struct tables tables;
    fill_tables(&tables, syntax);
    optind = 0;
    while (syntax->takes_operands || !arguments->operand_count) {
        int word = optind ? optind : 1;
        int code = getopt_long(argc, argv, tables.letters, tables.options, NULL);
        if (code == -1) {
            arguments->command = word < argc ? argv + word + 1 : NULL;
            break;
        }
        const struct command_flag *own = own_flag(syntax, code);
        if (code == OPERAND) {
            arguments->operands[arguments->operand_count++] = optarg;
        } else if (own) {
            if (own->given)
                *own->given = true;
            if (own->value)
                *own->value = optarg;
        } else if (syntax->lists && code >= FIRST_LIST_CODE) {
            if (!strings_add(syntax->lists[code - FIRST_LIST_CODE].values, optarg))
                return error_no_memory(err);
        } else if (!common_flag(code)) {
            return refuse_flag(syntax, &tables, code, argv[word], err);
        } else if (*use_count == MAX_FLAGS) {
            return error_set(err, STATUS_INVALID, "expected at most %d flags", MAX_FLAGS);
        } else {
            uses[(*use_count)++] = (struct flag_use){common_flag(code), optarg};
        }
    }
    return true;
}

bool syntax_parse(const struct command_syntax *syntax, int argc, char **argv, struct arguments *arguments,
                  struct error *err)
{
    *arguments = (struct arguments){
        .overrides = json_object_new_object(),
        .operands = (char **)calloc((size_t)argc + 1, sizeof *arguments->operands),
    };
    auto_free struct flag_use *uses = malloc(MAX_FLAGS * sizeof *uses);
    if (!arguments->overrides || !arguments->operands || !uses)
        return error_no_memory(err);
    size_t use_count = 0;
    return split(syntax, argc, argv, arguments, uses, &use_count, err) && flags_apply(uses, use_count, arguments, err);
}

bool arguments_parse(int argc, char **argv, const struct command_flag *flags, size_t flag_count,
                     struct arguments *arguments, struct error *err)
{
    const struct command_syntax syntax = {
        .flags = flags, .flag_count = flag_count, .takes_operands = true, .estimates = true, .common = FLAGS_ALL};
    return syntax_parse(&syntax, argc, argv, arguments, err);
}

void arguments_clear(struct arguments *arguments)
{
    json_object_put(arguments->overrides);
    free((void *)arguments->operands);
    *arguments = (struct arguments){0};
}

void syntax_print_flags(const struct command_syntax *syntax, FILE *out)
{
    for (const struct flag *flag = common_flags; flag < common_flags + COMMON_FLAG_COUNT; flag++) {
        if (!is_taken(syntax, flag) || is_hidden(syntax, flag))
            continue;
        bool file_only = flag->letter == 'c' && !(syntax->common & FLAGS_GROUPS);
        const struct flag *meaning = file_only ? common_flag('x') : flag;
        char letter[] = {'-', flag->letter, flag->name ? ',' : '\0', ' ', '\0'};
        char usage[64];
        snprintf(usage, sizeof usage, "%s%s%s %s", flag->letter ? letter : "", flag->name ? "--" : "",
                 flag->name ? flag->name : "", meaning->value ? meaning->value : "");
        fprintf(out, "  %-33s %s\n", usage, meaning->help);
    }
}
