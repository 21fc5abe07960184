/* Gives each domain one measure, and each event one unless two groups count it. */
#include "measures.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

#include <string.h>

struct counter {
    const struct schema *schema;
    struct column_ref place;
    const struct schema_group *group;
    const struct column *column;
    size_t measure; /* of an event, once they are laid out */
    wide_sum total; /* of a time */
};

#define for_each_counter(measures, each)                                                                               \
    for (struct counter * (each) = (struct counter *)(measures)->counters.data;                                        \
         (size_t)((char *)(each) - (measures)->counters.data) < (measures)->counters.length; (each)++)

void measures_clear(struct measures *measures)
{
    while (measures->count)
        free((char *)measures->items[--measures->count].title);
    free(measures->items);
    for (size_t g = 0; g < measures->groups.length / sizeof(struct schema *); g++)
        schema_unref(((struct schema **)measures->groups.data)[g]);
    buffer_free(&measures->groups);
    buffer_free(&measures->counters);
}

static void meet_energy(struct measures *measures, const struct schema_group *group, const struct column *column)
{
    measures->domains |= 1U << column->domain;
    measures->has_machine_energy |= group->system;
    measures->has_idle |= column->role == ROLE_IDLE_ENERGY;
    if (!group->system || column->role == ROLE_IDLE_ENERGY)
        measures->attributed |= 1U << column->domain;
}

static void meet_group(struct measures *measures, const struct schema *schema, int index)
{
    const struct schema_group *group = &schema->groups[index];
    for (int c = 0; group_is_shown(group) && c < (int)group->column_count; c++) {
        const struct column *column = &group->columns[c];
        if (!column->adds_over_time || !column->adds_over_cgroups)
            log_warning("left out %s of the group %s, as its values do not add up", column->name, group->name);
        else if (column->domain != DOMAIN_NONE)
            meet_energy(measures, group, column);
        else
            buffer_add(&measures->counters, &(struct counter){schema, {index, c}, group, column, 0, 0},
                       sizeof(struct counter));
    }
}

bool measures_meet(struct measures *measures, const struct tick *tick)
{
    while (measures->groups.length / sizeof(struct schema *) < tick->schema->group_count && !measures->groups.failed)
        buffer_add(&measures->groups, &(struct schema *){NULL}, sizeof(struct schema *));
    struct schema **met = (struct schema **)measures->groups.data;
    for (size_t r = 0; r < tick->report_count && !measures->groups.failed; r++)
        report_for_each_row (tick->schema, &tick->reports[r], row)
            if (!met[row->group])
                meet_group(measures, met[row->group] = schema_ref(tick->schema), row->group);
    return !measures->groups.failed && !measures->counters.failed;
}

/* Whether one target could have the event in two groups, whose sum would count it twice. */
static bool is_counted_twice(const struct measures *measures, const char *event)
{
    const char *groups[2] = {NULL, NULL}; /* of cgroups, and of `all` */
    for_each_counter (measures, counter) {
        const char **group = &groups[counter->group->system];
        if (strcmp(counter->column->name, event) != 0)
            continue;
        if (*group && strcmp(*group, counter->group->name) != 0)
            return true;
        *group = counter->group->name;
    }
    return false;
}

/* CPU time leads, as the figure that people look for first. */
static int compare_counters(const void *a, const void *b)
{
    const struct counter *first = a;
    const struct counter *second = b;
    int order = (second->column->role == ROLE_CPU_TIME) - (first->column->role == ROLE_CPU_TIME);
    order = order ? order : strcmp(first->column->name, second->column->name);
    return order ? order : strcmp(first->group->name, second->group->name);
}

/* Adds none if there is one of that title. Returns its index, or SIZE_MAX when memory ran out. */
static size_t add_measure(struct measures *measures, const char *group, const struct column *column)
{
    auto_free char *title = NULL;
    if (asprintf(&title, "%s%s%s", group ? group : "", group ? "/" : "", column->name) < 0)
        return SIZE_MAX;
    for (size_t m = 0; m < measures->count; m++)
        if (measures->items[m].domain == column->domain && strcmp(measures->items[m].title, title) == 0)
            return m;
    measures->items[measures->count] = (struct summary_measure){
        steal(title), column->role, column->domain, column->excluded_modes, measures->attributed >> column->domain & 1};
    return measures->count++;
}

bool measures_lay_out(struct measures *measures)
{
    size_t count = measures->counters.length / sizeof(struct counter);
    measures->count = 0;
    if (!(measures->items = calloc(DOMAIN_COUNT + count, sizeof *measures->items)))
        return false;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        struct column energy = column_new(energy_domains[d].name, ROLE_ENERGY, d);
        if ((measures->domains >> d & 1) && add_measure(measures, NULL, &energy) == SIZE_MAX)
            return false;
    }
    if (count)
        qsort(measures->counters.data, count, sizeof(struct counter), compare_counters);
    for_each_counter (measures, counter) {
        if (column_is_time(counter->column))
            continue;
        bool apart = is_counted_twice(measures, counter->column->name);
        if ((counter->measure = add_measure(measures, apart ? counter->group->name : NULL, counter->column)) ==
            SIZE_MAX)
            return false;
    }
    return true;
}

void measures_add_counters(struct measures *measures, const struct sum *sum, struct summary_value *values)
{
    for_each_counter (measures, counter) {
        wide_sum value = sum_of_column(sum, counter->schema, counter->place);
        if (column_is_time(counter->column)) {
            counter->total += value;
        } else {
            values[counter->measure].present |= sum_has_group(sum, counter->schema, (size_t)counter->place.group);
            values[counter->measure].sum += value;
        }
    }
}

void measures_warn(const struct measures *measures)
{
    const char *last = "";
    for_each_counter (measures, enabled) {
        if (enabled->column->role != ROLE_TIME_ENABLED || strcmp(enabled->group->name, last) == 0)
            continue;
        last = enabled->group->name;
        double times[ROLE_COUNT] = {0};
        for_each_counter (measures, counter)
            if ((counter->group->roles >> ROLE_TIME_RUNNING & 1) && strcmp(counter->group->name, last) == 0)
                times[counter->column->role] += (double)counter->total;
        if (times[ROLE_TIME_RUNNING] < 0.995 * times[ROLE_TIME_ENABLED])
            log_warning("the group %s was multiplexed, and counted for %.0f %% of the time; its totals are the sums of "
                        "the values as they were recorded",
                        last, 100 * times[ROLE_TIME_RUNNING] / times[ROLE_TIME_ENABLED]);
    }
}
