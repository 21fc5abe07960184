/* Settles and merges readings, and packs them into a tick as they are. */
#include "reading.h"
#include "supervisor.h"

#include <sensor/data/multiplexing.h>

static const struct layout *layout_of(const struct supervisor *supervisor, const struct actor *actor)
{
    return actor == &supervisor->machine ? counters_layout(supervisor->setup->counters, true)
                                         : supervisor->nesting.layout;
}

static void check_multiplexing(struct supervisor *supervisor, const struct actor *actor)
{
    const struct sampler_setup *setup = supervisor->setup;
    const struct layout *layout = layout_of(supervisor, actor);
    for (const struct slot *slot = layout->slots; slot < layout->slots + layout->slot_count; slot++) {
        const uint64_t *entry = actor->reading.values + slot->offset;
        const struct schema_group *group = &setup->final_schema->groups[slot->group];
        if (!(group->roles >> ROLE_TIME_RUNNING & 1) ||
            !times_show_multiplexing(entry[COLUMN_TIME_ENABLED], entry[COLUMN_TIME_RUNNING]))
            continue;
        setup->health->multiplexed_rows++;
        log_limited(
            &supervisor->multiplexing_logs[slot->group], 1, LOG_LEVEL_WARNING,
            "group \"%s\" is multiplexed: on CPU %u it counted %.1f %% of the time of %s; %s", group->name, slot->cpu,
            100.0 * (double)entry[COLUMN_TIME_RUNNING] / (double)entry[COLUMN_TIME_ENABLED], actor->target->spec.name,
            group->scaled || !group_is_shown(group) ? "its values are scaled estimates; count fewer events"
                                                    : "its values are raw and too low; count fewer events, or set "
                                                      "\"scale_multiplexed\": true");
    }
}

static bool has_report(const struct monitor *monitor, const struct layout *layout)
{
    const struct actor *actor = &monitor->actor;
    if (!actor->reading.values || monitor->excluded || monitor_is_held(monitor))
        return false;
    bool known = (!actor->target->spec.fallback || monitor->reported) && !monitor->suspended && !monitor->overdue;
    return (known && (actor->set || memchr(actor->reading.present, true, layout->slot_count))) ||
           !reading_is_zero(&actor->reading, layout);
}

/* Lists in the table's scratch the actors that have a report, by name and each name once. Returns how many. */
static size_t gather(struct supervisor *supervisor)
{
    const struct layout *layout = supervisor->nesting.layout;
    struct actor **actors = supervisor->table.scratch;
    size_t count = 0;
    const struct monitor *previous = NULL;
    for (size_t i = 0; i < supervisor->table.count; i++) {
        struct monitor *monitor = supervisor->table.monitors[i];
        if (!has_report(monitor, layout))
            continue;
        /* A path that was made again has one report, under its newest metadata. */
        if (previous && previous->removed &&
            strcmp(previous->actor.target->spec.name, monitor->actor.target->spec.name) == 0)
            reading_add(&monitor->actor.reading, &actors[--count]->reading, layout);
        actors[count++] = &monitor->actor;
        monitor->reported = true;
        previous = monitor;
    }
    if (!supervisor->machine.set)
        return count;
    size_t at = count;
    for (; at && strcmp(actors[at - 1]->target->spec.name, TARGET_ALL) > 0; at--)
        actors[at] = actors[at - 1];
    actors[at] = &supervisor->machine;
    return count + 1;
}

/*
 * With `sparse` it keeps only the first idle CPU of each group and socket. That changes nothing where idle CPUs are to
 * be omitted or summed, and spares the memory of a whole tick.
 */
static void add_rows(struct tick *tick, const struct reading *reading, const struct layout *layout, bool sparse)
{
    const struct slot *idle = NULL;
    for (const struct slot *slot = layout->slots; slot < layout->slots + layout->slot_count; slot++) {
        const struct schema_group *group = &tick->schema->groups[slot->group];
        const uint64_t *entry = reading->values + slot->offset;
        if (!reading->present[slot->index])
            continue;
        if (sparse && values_are_zero(entry, group->column_count)) {
            if (idle && idle->group == slot->group && idle->socket == slot->socket)
                continue;
            idle = slot;
        }
        memcpy(tick_add_row(tick, slot->group, slot->socket, slot->cpu), entry, group->column_count * sizeof *entry);
    }
}

static struct tick *pack(const struct supervisor *supervisor, size_t count, const struct buffer *gaps)
{
    const struct sampler_setup *setup = supervisor->setup;
    struct schema *schema = counters_schema(setup->counters);
    size_t gap_count = gaps->length / sizeof(struct energy_gap);
    size_t word_count = gap_words(gap_count);
    size_t room[2];
    for (size_t system = 0; system < 2; system++) {
        const struct layout *layout = counters_layout(setup->counters, system);
        size_t machines = supervisor->machine.set != NULL;
        room[system] = report_room(schema, setup->final_schema, system, setup->socket_count);
        word_count +=
            (system ? machines : count - machines) * (layout->slot_count + layout->value_count + room[system]);
    }
    struct tick *tick = tick_new(schema, count, word_count);
    if (!tick)
        return NULL;
    bool sparse = setup->config->omit_idle_cpus || setup->config->sum_per_socket;
    for (size_t i = 0; i < count; i++) {
        const struct actor *actor = supervisor->table.scratch[i];
        bool system = actor == &supervisor->machine;
        tick_add_report(tick, actor->target);
        add_rows(tick, &actor->reading, layout_of(supervisor, actor), sparse && !system);
        tick->word_count += room[system];
        if (!room[system]) /* or a step may yet give it rows */
            tick_drop_empty_report(tick);
    }
    tick_set_gaps(tick, (const struct energy_gap *)gaps->data, gap_count);
    return tick;
}

static void clear_readings(struct supervisor *supervisor, bool held_too)
{
    if (supervisor->machine.set)
        reading_clear(&supervisor->machine.reading, layout_of(supervisor, &supervisor->machine));
    for (size_t i = 0; i < supervisor->table.count; i++) {
        struct monitor *monitor = supervisor->table.monitors[i];
        if (!monitor->actor.reading.values || (monitor_is_held(monitor) && !held_too))
            continue;
        if (monitor->actor.set)
            reading_clear(&monitor->actor.reading, supervisor->nesting.layout);
        else
            reading_free(&monitor->actor.reading);
    }
}

struct tick *supervisor_take_tick(struct supervisor *supervisor)
{
    struct monitor_table *table = &supervisor->table;
    if (supervisor->machine.set)
        check_multiplexing(supervisor, &supervisor->machine);
    for (size_t i = 0; i < table->count; i++)
        if (table->monitors[i]->actor.reading.values)
            check_multiplexing(supervisor, &table->monitors[i]->actor);
    nesting_settle(&supervisor->nesting, table->monitors, table->count);
    monitor_table_sort(table);
    struct tick *tick = pack(supervisor, gather(supervisor), &supervisor->records->gaps);
    clear_readings(supervisor, false);
    return tick;
}

void supervisor_discard_readings(struct supervisor *supervisor)
{
    clear_readings(supervisor, true);
    for (size_t i = 0; i < supervisor->table.count; i++)
        nesting_restart(&supervisor->nesting, supervisor->table.monitors[i]);
}
