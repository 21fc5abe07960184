/* Turns --where into conditions, and judges targets by them. */
#include "filter.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>

#include <fnmatch.h>
#include <string.h>

enum {
    MAX_CONDITIONS = 1024,
    SEEN_BYTES = 120,
};

#define for_each_condition(filter, each)                                                                               \
    for (struct summary_condition * (each) = (filter)->conditions; (each) < (filter)->conditions + (filter)->count;    \
         (each)++)

static bool parse_condition(struct summary_condition *condition, const char *text, struct error *err)
{
    const char *equals = strchr(text, '=');
    condition->negated = equals && equals > text && equals[-1] == '!';
    if (!equals || equals - condition->negated == text)
        return error_set(err, STATUS_INVALID,
                         "expected KEY=VALUE or KEY!=VALUE, such as namespace=shop or label:run=3");
    auto_free char *word = strndup(text, (size_t)(equals - condition->negated - text));
    if (!word || !(condition->pattern = text_printable(equals + 1)))
        return error_no_memory(err);
    return (condition->title = summary_key_title(word, err)) != NULL;
}

bool summary_filter_parse(struct summary_filter *filter, const struct summary_request *request, struct error *err)
{
    if (request->where_count > MAX_CONDITIONS)
        return error_set(err, STATUS_INVALID, "--where: expected at most %d conditions", MAX_CONDITIONS);
    if (!(filter->conditions = calloc(request->where_count + 1, sizeof *filter->conditions)))
        return error_no_memory(err);
    for (size_t i = 0; i < request->where_count; i++)
        if (!parse_condition(&filter->conditions[filter->count++], request->where[i], err))
            return error_wrap(err, "--where");
    return true;
}

void summary_filter_clear(struct summary_filter *filter)
{
    for (size_t i = 0; i < filter->count; i++) {
        free(filter->conditions[i].title);
        free(filter->conditions[i].pattern);
        buffer_free(&filter->conditions[i].seen);
    }
    free(filter->conditions);
}

/* A value that holds brackets, as a command line may, can be given as it is. */
static bool matches(const struct summary_condition *condition, const char *value)
{
    return strcmp(condition->pattern, value) == 0 || (*value && fnmatch(condition->pattern, value, FNM_NOESCAPE) == 0);
}

/* Several `=` of one key are alternatives. */
static bool allows(const struct summary_filter *filter, const char *title, const char *value)
{
    bool has_choices = false;
    bool chosen = false;
    for_each_condition(filter, condition)
    {
        if (strcmp(condition->title, title) != 0)
            continue;
        if (condition->negated && matches(condition, value))
            return false;
        has_choices |= !condition->negated;
        chosen |= !condition->negated && matches(condition, value);
    }
    return chosen || !has_choices;
}

static void note_value(struct summary_condition *condition, const char *value)
{
    char quoted[SEEN_BYTES];
    snprintf(quoted, sizeof quoted, "\"%s\"", value);
    if (*value && condition->seen.length < SEEN_BYTES && strlen(value) + 2 < sizeof quoted &&
        buffer_text(&condition->seen) && !strstr(condition->seen.data, quoted))
        buffer_printf(&condition->seen, "%s%s", condition->seen.length ? ", " : "", quoted);
}

bool summary_filter_judge(struct summary_filter *filter, const struct key_subject *subject, bool *kept)
{
    auto_buffer struct buffer value = {0};
    *kept = true;
    for_each_condition(filter, condition)
    {
        buffer_clear(&value);
        summary_key_add_value(condition->title, subject, &value);
        if (!buffer_text(&value))
            return false;
        note_value(condition, value.data);
        condition->met |= matches(condition, value.data) != condition->negated;
        *kept = *kept && allows(filter, condition->title, value.data);
    }
    return true;
}

bool summary_filter_admits_node(const struct summary_filter *filter, const char *sensor)
{
    return allows(filter, "node", sensor);
}

const char *summary_filter_late_key(const struct summary_filter *filter, const struct metadata *earlier,
                                    const struct metadata *later)
{
    const struct key_subject subjects[] = {{"", "", earlier, NO_EXIT_STATUS}, {"", "", later, NO_EXIT_STATUS}};
    for_each_condition(filter, condition)
    {
        auto_buffer struct buffer before = {0};
        auto_buffer struct buffer after = {0};
        summary_key_add_value(condition->title, &subjects[0], &before);
        summary_key_add_value(condition->title, &subjects[1], &after);
        if (!before.length && after.length && strncmp(condition->title, "label_", strlen("label_")) != 0)
            return condition->title;
    }
    return NULL;
}

bool summary_filter_refuse(struct summary_filter *filter, struct error *err)
{
    for_each_condition(filter, condition)
    {
        if (condition->met)
            continue;
        const char *seen = buffer_text(&condition->seen);
        bool any = seen && *seen;
        return error_set(err, STATUS_FAILED, "--where: nothing has %s%s=%s; %s%s", condition->title,
                         condition->negated ? "!" : "", condition->pattern,
                         any ? "its values include " : "no target has that key", any ? seen : "");
    }
    return error_set(err, STATUS_FAILED, "--where: nothing meets all of the conditions");
}
