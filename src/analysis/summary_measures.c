/* Tells energy from counters, and gives each event one column unless two groups count it. */
#include "summary_measures.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/formats/column_names.h>

#include <string.h>

static void drop_items(struct measures *measures)
{
    while (measures->count)
        free((char *)measures->items[--measures->count].title);
    free(steal(measures->items));
}

void measures_clear(struct measures *measures)
{
    drop_items(measures);
    free(measures->meanings);
    *measures = (struct measures){0};
}

static struct meaning meaning_of(const struct recorded_column *column)
{
    struct column kind = column_from_name(column->name);
    struct meaning meaning = {column, kind.role, kind.domain == DOMAIN_NONE ? -1 : (int)kind.domain,
                              .scope = kind.role == ROLE_IDLE_ENERGY           ? SCOPE_IDLE
                                       : kind.role == ROLE_UNATTRIBUTED_ENERGY ? SCOPE_UNATTRIBUTED
                                                                               : SCOPE_MACHINE};
    return meaning;
}

struct meaning *measures_meet(struct measures *measures, const struct recorded_column *column, bool on_machine)
{
    if (column->index >= measures->meaning_count) {
        struct meaning *meanings = reallocarray(measures->meanings, column->index + 1, sizeof *meanings);
        if (!meanings)
            return NULL;
        measures->meanings = meanings;
        while (measures->meaning_count <= column->index)
            meanings[measures->meaning_count++] = (struct meaning){0};
    }
    struct meaning *meaning = &measures->meanings[column->index];
    if (!meaning->column)
        *meaning = meaning_of(column);
    if (meaning->domain >= 0)
        measures->has_domain[meaning->domain] = true;
    meaning->on_machine |= on_machine;
    meaning->on_workloads |= !on_machine;
    return meaning;
}

static bool is_counter(const struct meaning *meaning)
{
    return meaning->column && meaning->domain < 0 && !meaning_is_time(meaning);
}

/* Whether one target could have the event in two groups, whose sum would count it twice. */
static bool is_counted_twice(const struct measures *measures, const char *event)
{
    size_t on_machine = 0;
    size_t on_workloads = 0;
    for (size_t i = 0; i < measures->meaning_count; i++) {
        const struct meaning *m = &measures->meanings[i];
        if (is_counter(m) && strcmp(m->column->name, event) == 0) {
            on_machine += m->on_machine;
            on_workloads += m->on_workloads;
        }
    }
    return on_machine > 1 || on_workloads > 1;
}

/* CPU time leads, as the figure that people look for first. */
static int compare_counters(const void *a, const void *b)
{
    const struct meaning *first = *(struct meaning *const *)a;
    const struct meaning *second = *(struct meaning *const *)b;
    int order = (second->role == ROLE_CPU_TIME) - (first->role == ROLE_CPU_TIME);
    order = order ? order : strcmp(first->column->name, second->column->name);
    return order ? order : strcmp(first->column->group->name, second->column->group->name);
}

static bool add_measure(struct measures *measures, const char *group, const char *name, enum role role)
{
    char *title = NULL;
    if (asprintf(&title, "%s%s%s", group ? group : "", group ? "/" : "", name) < 0)
        return false;
    measures->items[measures->count++] = (struct summary_measure){title, role};
    return true;
}

bool measures_lay_out(struct measures *measures)
{
    drop_items(measures);
    measures->items = calloc(DOMAIN_COUNT + measures->meaning_count, sizeof *measures->items);
    auto_free struct meaning **counters = calloc(measures->meaning_count + 1, sizeof(struct meaning *));
    if (!measures->items || !counters)
        return false;
    for (size_t d = 0; d < DOMAIN_COUNT; d++)
        if (measures->has_domain[d] && !add_measure(measures, NULL, energy_domains[d].name, ROLE_ENERGY))
            return false;
    size_t count = 0;
    for (size_t i = 0; i < measures->meaning_count; i++)
        if (is_counter(&measures->meanings[i]))
            counters[count++] = &measures->meanings[i];
    qsort(counters, count, sizeof(struct meaning *), compare_counters);
    for (size_t i = 0; i < count; i++) {
        const struct recorded_column *column = counters[i]->column;
        bool apart = is_counted_twice(measures, column->name);
        bool shares = !apart && i && strcmp(counters[i - 1]->column->name, column->name) == 0;
        if (!shares && !add_measure(measures, apart ? column->group->name : NULL, column->name, counters[i]->role))
            return false;
        counters[i]->measure = measures->count - 1;
    }
    return true;
}

void measures_fill(const struct measures *measures, const struct summary_value *slots, size_t slot_count,
                   struct summary_value *values)
{
    const wide_sum half = (wide_sum)1 << (ENERGY_FRACTION_BITS - 1);
    for (size_t slot = 0, energy = 0; slot < slot_count; slot++) {
        const struct summary_value *sum = &slots[slot];
        if (slot < DOMAIN_COUNT && measures->has_domain[slot])
            values[energy++] =
                (struct summary_value){sum->present, sum->scale, (sum->sum + half) >> ENERGY_FRACTION_BITS};
        else if (slot >= DOMAIN_COUNT && sum->present)
            values[measures->meanings[slot - DOMAIN_COUNT].measure] = *sum;
    }
}

static wide_sum time_running(const struct measures *measures, const struct meaning *enabled)
{
    for (const struct meaning *m = measures->meanings; m < measures->meanings + measures->meaning_count; m++)
        if (m->role == ROLE_TIME_RUNNING && m->column->group == enabled->column->group)
            return m->total;
    return enabled->total;
}

void measures_warn(const struct measures *measures)
{
    for (size_t i = 0; i < measures->meaning_count; i++) {
        const struct meaning *enabled = &measures->meanings[i];
        if (enabled->role != ROLE_TIME_ENABLED || !enabled->total)
            continue;
        double percent = 100 * (double)time_running(measures, enabled) / (double)enabled->total;
        if (percent < 99.5)
            log_warning("the group %s was multiplexed, and counted for %.0f %% of the time; its totals are the sums of "
                        "the values as they were recorded",
                        enabled->column->group->name, percent);
    }
}
