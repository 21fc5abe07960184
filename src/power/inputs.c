/* Asks a schema for the inputs of attribution by their roles. */
#include "inputs.h"

#include <stdlib.h>
#include <string.h>

static bool has_marks(const struct schema *schema, bool of_meters)
{
    for (const struct schema_group *group = schema->groups; group < schema->groups + schema->group_count; group++)
        for (size_t c = 0; c < group->column_count; c++)
            if (group->columns[c].is_input && (group->columns[c].role == ROLE_METER) == of_meters)
                return true;
    return false;
}

/* A clock on `all` includes idle time, and so is no activity. */
static enum term term_of(const struct schema_group *group, const struct column *column)
{
    if (column->excluded_modes || (group->system && column->role == ROLE_CPU_TIME))
        return TERM_COUNT;
    enum term term = 0;
    while (term < TERM_COUNT && term_roles[term] != (column->role == ROLE_BUSY_TIME ? ROLE_CPU_TIME : column->role))
        term++;
    return term;
}

bool inputs_find(struct power_inputs *inputs, const struct schema *schema)
{
    bool marked_meters = has_marks(schema, true);
    bool marked_terms = has_marks(schema, false);
    inputs->groups = calloc(schema->group_count + 1, sizeof *inputs->groups);
    for (size_t g = 0; inputs->groups && g < schema->group_count; g++) {
        const struct schema_group *group = &schema->groups[g];
        struct group_inputs *own = memset(&inputs->groups[g], 0xff, offsetof(struct group_inputs, has_terms));
        for (int c = (int)group->column_count - 1; c >= 0; c--) {
            const struct column *column = &group->columns[c];
            enum term term = term_of(group, column);
            if (term < TERM_COUNT && (column->is_input || !marked_terms)) {
                own->terms[term] = c;
                own->has_terms |= 1U << term;
            }
            if (group->system && (column->role == ROLE_METER || column->role == ROLE_ENERGY) &&
                (DIVIDED_DOMAINS >> column->domain & 1) && (column->is_input || !marked_meters)) {
                own->meters[column->domain] = c;
                inputs->domains |= 1U << column->domain;
                inputs->relayed |= column->relayed;
            }
        }
        inputs->terms |= group->system ? 0 : own->has_terms;
    }
    return inputs->groups != NULL;
}

enum term inputs_basis(const struct power_inputs *inputs, enum domain domain)
{
    const enum term choices[] = {domain == DOMAIN_DRAM ? TERM_CACHE_MISSES : TERM_CYCLES, TERM_CPU_TIME, TERM_CYCLES,
                                 TERM_INSTRUCTIONS};
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++)
        if (inputs->terms >> choices[i] & 1)
            return choices[i];
    return TERM_COUNT;
}

unsigned inputs_model_terms(const struct power_inputs *inputs)
{
    unsigned cpu_time = 1U << TERM_CPU_TIME;
    return inputs->terms & (inputs_basis(inputs, DOMAIN_PKG) == TERM_CPU_TIME ? cpu_time : ~cpu_time);
}
