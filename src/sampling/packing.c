/* Settles and merges readings, and packs them into a tick as they are. */
#include "supervisor.h"

#include <sensor/base/prefetch.h>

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
        if (!(group->roles >> ROLE_TIME_RUNNING & 1) || entry[COLUMN_TIME_RUNNING] >= entry[COLUMN_TIME_ENABLED])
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
    if ((!actor->reading.values && !actor_is_quiet(actor)) || monitor->excluded || monitor_is_held(monitor))
        return false;
    bool known = (!actor->target->spec.fallback || monitor->reported) && !monitor->suspended && !monitor->overdue;
    return (known && (actor->set || memchr(actor->reading.present, true, layout->slot_count))) ||
           (actor->reading.values && !reading_is_zero(&actor->reading, layout));
}

static void merge(struct supervisor *supervisor, struct actor *later, struct actor *earlier)
{
    if (actor_is_quiet(earlier))
        return;
    if (actor_is_quiet(later)) {
        later->reading = earlier->reading;
        earlier->reading = (struct reading){0};
        reading_add(&later->reading, &supervisor->quiet, supervisor->nesting.layout);
    } else {
        reading_add(&later->reading, &earlier->reading, supervisor->nesting.layout);
    }
}

/* Lists in the table's scratch the actors that have a report, by name and each name once. Returns how many. */
static size_t gather(struct supervisor *supervisor, size_t *quiet_count)
{
    const struct layout *layout = supervisor->nesting.layout;
    struct actor **actors = supervisor->table.scratch;
    size_t count = 0;
    const struct monitor *previous = NULL;
    for (size_t i = 0; i < supervisor->table.count; i++) {
        if (i + MONITORS_AHEAD < supervisor->table.count)
            prefetch(supervisor->table.monitors[i + MONITORS_AHEAD]->actor.target, CACHE_LINE_BYTES);
        struct monitor *monitor = supervisor->table.monitors[i];
        if (!has_report(monitor, layout))
            continue;
        /* A path that was made again has one report, under its newest metadata. */
        if (previous && previous->removed &&
            strcmp(previous->actor.target->spec.name, monitor->actor.target->spec.name) == 0)
            merge(supervisor, &monitor->actor, actors[--count]);
        actors[count++] = &monitor->actor;
        monitor->reported = true;
        previous = monitor;
    }
    for (size_t i = 0; i < count; i++)
        *quiet_count += actor_is_quiet(actors[i]);
    if (!supervisor->machine.set)
        return count;
    size_t at = count;
    for (; at && strcmp(actors[at - 1]->target->spec.name, TARGET_ALL) > 0; at--)
        actors[at] = actors[at - 1];
    actors[at] = &supervisor->machine;
    return count + 1;
}

/*
 * Writes a reading's rows at `words`, unless that is NULL, and returns how many words they take. With `sparse` it keeps
 * only the first idle CPU of each group and socket. That changes nothing where idle CPUs are to be omitted or summed,
 * and spares the memory of a whole tick.
 */
static size_t put_rows(uint64_t *words, const struct schema *schema, const struct reading *reading,
                       const struct layout *layout, bool sparse)
{
    size_t count = 0;
    const struct slot *idle = NULL;
    for (const struct slot *slot = layout->slots; slot < layout->slots + layout->slot_count; slot++) {
        size_t columns = schema->groups[slot->group].column_count;
        const uint64_t *entry = reading->values + slot->offset;
        if (!reading->present[slot->index])
            continue;
        if (sparse && values_are_zero(entry, columns)) {
            if (idle && idle->group == slot->group && idle->socket == slot->socket)
                continue;
            idle = slot;
        }
        if (words) {
            struct row *row = (struct row *)(words + count);
            *row = (struct row){slot->group, slot->socket, slot->cpu};
            memcpy(row->values, entry, columns * sizeof *entry);
        }
        count += 1 + columns;
    }
    return count;
}

static struct tick *pack(const struct supervisor *supervisor, size_t count, size_t quiet_count)
{
    const struct sampler_setup *setup = supervisor->setup;
    const struct buffer *gaps = &supervisor->records->gaps;
    struct schema *schema = counters_schema(setup->counters);
    bool sparse = setup->config->omit_idle_cpus || setup->config->sum_per_socket;
    size_t quiet_words = quiet_count ? put_rows(NULL, schema, &supervisor->quiet, &supervisor->layout, sparse) : 0;
    size_t gap_count = gaps->length / sizeof(struct energy_gap);
    size_t word_count = gap_words(gap_count);
    size_t room[2];
    for (size_t system = 0; system < 2; system++) {
        const struct layout *layout = counters_layout(setup->counters, system);
        size_t machines = supervisor->machine.set != NULL;
        room[system] = report_room(schema, setup->final_schema, system, setup->socket_count);
        word_count += (system ? machines : count - machines - quiet_count) *
                      (layout->slot_count + layout->value_count + room[system]);
    }
    struct tick *tick = tick_new(schema, count, word_count + quiet_count * (quiet_words + room[false]));
    if (!tick)
        return NULL;
    const uint64_t *quiet_rows = NULL; /* those of the first quiet actor, which the others copy */
    for (size_t i = 0; i < count; i++) {
        const struct actor *actor = supervisor->table.scratch[i];
        bool system = actor == &supervisor->machine;
        uint64_t *words = tick->words + tick->word_count;
        size_t size = quiet_words;
        if (!actor_is_quiet(actor)) {
            size = put_rows(words, schema, &actor->reading, layout_of(supervisor, actor), sparse && !system);
        } else if (quiet_rows) {
            memcpy(words, quiet_rows, size * sizeof *words);
        } else {
            put_rows(words, schema, &supervisor->quiet, &supervisor->layout, sparse);
            quiet_rows = words;
        }
        if (size + room[system]) /* a step may yet give it rows */
            tick->reports[tick->report_count++] = (struct report){target_ref(actor->target), words, size};
        tick->word_count += size + room[system];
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
        if (!monitor->actor.set) {
            reading_free(&monitor->actor.reading);
            continue;
        }
        reading_clear(&monitor->actor.reading, supervisor->nesting.layout);
        if (supervisor->traits->tells_of_counts)
            reading_pool_give(&supervisor->pool, &monitor->actor.reading);
    }
    reading_clear(&supervisor->quiet, supervisor->nesting.layout);
}

struct tick *supervisor_take_tick(struct supervisor *supervisor)
{
    struct monitor_table *table = &supervisor->table;
    if (supervisor->machine.set)
        check_multiplexing(supervisor, &supervisor->machine);
    for (size_t i = 0; i < table->count; i++)
        if (table->monitors[i]->actor.reading.values)
            check_multiplexing(supervisor, &table->monitors[i]->actor);
    if (supervisor->traits->includes_inner_targets)
        nesting_settle(&supervisor->nesting, table->monitors, table->count);
    monitor_table_sort(table);
    size_t quiet_count = 0;
    size_t count = gather(supervisor, &quiet_count);
    struct tick *tick = pack(supervisor, count, quiet_count);
    clear_readings(supervisor, false);
    return tick;
}

void supervisor_discard_readings(struct supervisor *supervisor)
{
    clear_readings(supervisor, true);
    for (size_t i = 0; i < supervisor->table.count; i++)
        nesting_restart(&supervisor->nesting, supervisor->table.monitors[i]);
}
