/* Makes a command for each value of the parameters that it uses. */
#include <sensor/experiment/compare.h>

#include <sensor/base/buffer.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>

#include <string.h>

enum {
    MAX_PARAMETERS = 16,
    MAX_NAME_BYTES = 64,
};

struct parameter {
    const char *name;
    char placeholder[MAX_NAME_BYTES + sizeof "{}"];
    struct strings values;
    size_t at;
};

struct sweep {
    size_t count;
    struct parameter each[MAX_PARAMETERS];
};

static void sweep_clear(struct sweep *sweep)
{
    for (size_t p = 0; p < sweep->count; p++)
        strings_clear(&sweep->each[p].values);
}

static bool add_parameter(struct sweep *sweep, struct strings *names, const char *text, struct error *err)
{
    auto_free char *copy = strdup(text);
    if (!copy)
        return error_no_memory(err);
    char *rest = copy;
    char *name = strsep(&rest, "=");
    field_trim(name);
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    if (!rest || !*rest || !length || name[length] || length > MAX_NAME_BYTES)
        return error_set(err, STATUS_INVALID, "expected NAME=A,B,..., such as level=1,6,9");
    for (size_t p = 0; p < sweep->count; p++)
        if (strcmp(sweep->each[p].name, name) == 0)
            return error_set(err, STATUS_INVALID, "\"%s\" is there twice; give all of its values at once", name);
    if (sweep->count == MAX_PARAMETERS)
        return error_set(err, STATUS_INVALID, "expected at most %d parameters", MAX_PARAMETERS);
    if (!strings_add(names, name))
        return error_no_memory(err);
    struct parameter *parameter = &sweep->each[sweep->count++];
    parameter->name = names->items[names->count - 1];
    snprintf(parameter->placeholder, sizeof parameter->placeholder, "{%s}", name);
    while (rest) {
        char *value = strsep(&rest, ",");
        field_trim(value);
        if (!strings_add(&parameter->values, value))
            return error_no_memory(err);
    }
    return true;
}

static bool uses(const char *text, const struct parameter *parameter)
{
    return text && strstr(text, parameter->placeholder);
}

/* In one pass, so that a value is never taken for a placeholder. */
static const char *fill(const struct sweep *sweep, const char *text, struct buffer *out)
{
    while (*text) {
        const struct parameter *found = sweep->each;
        while (found < sweep->each + sweep->count && strncmp(text, found->placeholder, strlen(found->placeholder)) != 0)
            found++;
        if (found == sweep->each + sweep->count) {
            buffer_add_char(out, *text++);
        } else {
            buffer_add_text(out, found->values.items[found->at]);
            text += strlen(found->placeholder);
        }
    }
    return buffer_text(out);
}

static bool add_command(struct comparison *comparison, struct scripts *scripts, const struct sweep *sweep,
                        const char *text, struct error *err)
{
    const char *prepare = comparison->settings.prepare;
    for (const struct parameter *each = sweep->each; each < sweep->each + sweep->count; each++)
        if (each->at && !uses(text, each) && !uses(prepare, each))
            return true;
    if (comparison->command_count == COMPARE_MAX_COMMANDS)
        return error_set(err, STATUS_INVALID, "expected at most %d commands, with each value of the parameters",
                         COMPARE_MAX_COMMANDS);
    auto_buffer struct buffer command = {0};
    auto_buffer struct buffer preparation = {0};
    auto_buffer struct buffer label = {0};
    auto_json json_object *values = NULL;
    fill(sweep, text, &label);
    for (const struct parameter *each = sweep->each; each < sweep->each + sweep->count; each++) {
        if (!uses(text, each) && !uses(prepare, each))
            continue;
        values = values ? values : json_object_new_object();
        json_set_text(values, each->name, each->values.items[each->at]);
        if (!uses(text, each))
            buffer_printf(&label, " (%s=%s)", each->name, each->values.items[each->at]);
    }
    return (fill(sweep, text, &command) && buffer_text(&label) && strings_add(&scripts->commands, command.data) &&
            (!prepare ||
             (fill(sweep, prepare, &preparation) && strings_add(&scripts->preparations, preparation.data))) &&
            comparison_add_command(comparison, command.data, label.data, steal(values))) ||
           error_no_memory(err);
}

/* Counts as an odometer does. False after the last combination. */
static bool advance(struct sweep *sweep)
{
    for (size_t p = sweep->count; p--;) {
        if (++sweep->each[p].at < sweep->each[p].values.count)
            return true;
        sweep->each[p].at = 0;
    }
    return false;
}

static bool check_sweep(const struct sweep *sweep, char *const *commands, size_t count, const char *prepare,
                        struct error *err)
{
    size_t combinations = 1;
    for (const struct parameter *each = sweep->each; each < sweep->each + sweep->count; each++) {
        bool used = uses(prepare, each);
        for (size_t c = 0; c < count; c++)
            used |= uses(commands[c], each);
        if (!used)
            return error_set(err, STATUS_INVALID, "no command has %s in it", each->placeholder);
        if ((combinations *= each->values.count) > COMPARE_MAX_COMMANDS)
            return error_set(err, STATUS_INVALID, "expected at most %d combinations of values", COMPARE_MAX_COMMANDS);
    }
    return true;
}

bool compare_expand(struct comparison *comparison, struct scripts *scripts, char *const *commands, size_t count,
                    const struct strings *parameters, struct error *err)
{
    __attribute__((cleanup(sweep_clear))) struct sweep sweep = {0};
    for (size_t p = 0; p < parameters->count; p++)
        if (!add_parameter(&sweep, &comparison->parameters, parameters->items[p], err))
            return error_wrap(err, "--parameter");
    if (!check_sweep(&sweep, commands, count, comparison->settings.prepare, err))
        return error_wrap(err, "--parameter");
    do {
        for (size_t c = 0; c < count; c++)
            if (!add_command(comparison, scripts, &sweep, commands[c], err))
                return false;
    } while (advance(&sweep));
    return true;
}
