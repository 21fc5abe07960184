/* Gives each domain one measure, and each event one unless two groups count it. */
#include "measures.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

#include <string.h>
#include <sys/param.h>

struct counter {
    const struct schema *schema;
    struct column_ref place;
    const struct schema_group *group;
    const struct column *column;
    size_t measure; /* of an event, once they are laid out */
    size_t peak;    /* the second measure of a level */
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
        if (column->role != ROLE_CGROUP_FILE && (!column->adds_over_time || !column->adds_over_cgroups))
            log_warning("left out %s of the group %s, as its values do not add up", column->name, group->name);
        else if (column->domain != DOMAIN_NONE)
            meet_energy(measures, group, column);
        else
            buffer_add(&measures->counters, &(struct counter){schema, {index, c}, group, column, 0, 0, 0},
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
    order = order ? order : second->column->adds_over_time - first->column->adds_over_time;
    order = order ? order : second->column->adds_over_cgroups - first->column->adds_over_cgroups;
    order = order ? order : strcmp(first->column->name, second->column->name);
    return order ? order : strcmp(first->group->name, second->group->name);
}

/* Adds none if there is one of that title. Returns its index, or SIZE_MAX when memory ran out. */
static size_t add_measure(struct measures *measures, const char *group, const struct column *column, const char *suffix)
{
    auto_free char *title = NULL;
    if (asprintf(&title, "%s%s%s%s", group ? group : "", group ? "/" : "", column->name, suffix) < 0)
        return SIZE_MAX;
    for (size_t m = 0; m < measures->count; m++)
        if (measures->items[m].domain == column->domain && strcmp(measures->items[m].title, title) == 0)
            return m;
    measures->items[measures->count] = (struct summary_measure){steal(title),
                                                                column->role,
                                                                column->domain,
                                                                column->excluded_modes,
                                                                measures->attributed >> column->domain & 1,
                                                                column->role == ROLE_CGROUP_FILE ? column : NULL};
    return measures->count++;
}

bool measures_lay_out(struct measures *measures)
{
    size_t count = measures->counters.length / sizeof(struct counter);
    measures->count = 0;
    if (!(measures->items = calloc(DOMAIN_COUNT + 2 * count, sizeof *measures->items)))
        return false;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        struct column energy = column_new(energy_domains[d].name, ROLE_ENERGY, d);
        if ((measures->domains >> d & 1) && add_measure(measures, NULL, &energy, "") == SIZE_MAX)
            return false;
    }
    if (count)
        qsort(measures->counters.data, count, sizeof(struct counter), compare_counters);
    for_each_counter (measures, counter) {
        if (column_is_time(counter->column))
            continue;
        const char *group = is_counted_twice(measures, counter->column->name) ? counter->group->name : NULL;
        bool level = !counter->column->adds_over_time;
        if ((counter->measure = add_measure(measures, group, counter->column, level ? "_mean" : "")) == SIZE_MAX ||
            (level && (counter->peak = add_measure(measures, group, counter->column, "_peak")) == SIZE_MAX))
            return false;
    }
    return true;
}

/* Runs with different events in a group make several counters of one level, each for its own part of the time. */
static uint64_t time_of_level(const struct measures *measures, const struct sum *sum, size_t measure)
{
    uint64_t time_ns = 0;
    for_each_counter (measures, counter)
        if (!counter->column->adds_over_time && counter->measure == measure)
            time_ns += sum_time_of_level(sum, counter->schema, counter->place);
    return time_ns;
}

/* The peaks of several nodes need not have fallen together, so their sum would be no figure. */
static void add_level(const struct measures *measures, const struct counter *counter, const struct sum *sum,
                      const struct node_share *share, struct summary_value *values)
{
    uint64_t all_ns = time_of_level(measures, sum, counter->measure);
    if (!all_ns || (share->several && !share->row_ns))
        return;
    wide_sum mean = sum_of_column(sum, counter->schema, counter->place) *
                    sum_time_of_level(sum, counter->schema, counter->place) / all_ns;
    values[counter->measure].present = true;
    values[counter->measure].sum += share->several ? mean * MIN(sum->reported_ns, share->row_ns) / share->row_ns : mean;
    values[counter->peak].present = !share->several;
    if (!share->several)
        values[counter->peak].sum =
            MAX(values[counter->peak].sum, sum_peak_of_level(sum, counter->schema, counter->place));
}

void measures_add_counters(struct measures *measures, const struct sum *sum, const struct node_share *share,
                           struct summary_value *values)
{
    for_each_counter (measures, counter) {
        wide_sum value = sum_of_column(sum, counter->schema, counter->place);
        if (column_is_time(counter->column)) {
            counter->total += value;
        } else if (!sum_has_group(sum, counter->schema, (size_t)counter->place.group)) {
            continue;
        } else if (!sum_has_column(sum, counter->schema, counter->place) ||
                   (share->several && !counter->column->adds_over_cgroups)) {
            measures->withheld = counter->column->name;
        } else if (!counter->column->adds_over_time) {
            add_level(measures, counter, sum, share, values);
        } else {
            values[counter->measure].present = true;
            values[counter->measure].sum += value;
        }
    }
}

void measures_warn(const struct measures *measures)
{
    if (measures->withheld)
        log_warning(
            "rows of several targets lack %s and its like, which do not add up over cgroups; see them by target",
            measures->withheld);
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
