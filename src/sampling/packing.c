/* Settles and merges readings, and packs them into a tick as they are. */
#include "supervisor.h"

#include <sensor/base/prefetch.h>
#include <sensor/data/multiplexing.h>

bool supervisor_init_packing(struct supervisor *supervisor, struct schema *schema, const struct layout *system)
{
    const struct config *config = supervisor->setup->config;
    supervisor->schema = schema;
    return row_writer_init(&supervisor->writers[false], schema, &supervisor->layout,
                           config->omit_idle_cpus || config->sum_per_socket) &&
           row_writer_init(&supervisor->writers[true], schema, system, false) &&
           reading_init_sparse(&supervisor->quiet, &supervisor->layout);
}

static const struct row_writer *writer_of(const struct supervisor *supervisor, const struct actor *actor)
{
    return &supervisor->writers[actor == &supervisor->machine];
}

static void check_multiplexing(struct supervisor *supervisor, const struct actor *actor)
{
    const struct sampler_setup *setup = supervisor->setup;
    const struct slot *slot = NULL;
    for (size_t index = 0; (slot = row_writer_next_counted(writer_of(supervisor, actor), &actor->reading, &index));) {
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
static size_t gather(struct supervisor *supervisor)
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
    if (!supervisor->machine.set)
        return count;
    size_t at = count;
    for (; at && strcmp(actors[at - 1]->target->spec.name, TARGET_ALL) > 0; at--)
        actors[at] = actors[at - 1];
    actors[at] = &supervisor->machine;
    return count + 1;
}

static struct tick *pack(const struct supervisor *supervisor, size_t count)
{
    const struct sampler_setup *setup = supervisor->setup;
    struct actor *const *actors = supervisor->table.scratch;
    const struct buffer *gaps = &supervisor->records->gaps;
    size_t gap_count = gaps->length / sizeof(struct energy_gap);
    size_t room[2];
    for (size_t system = 0; system < 2; system++)
        room[system] = report_room(supervisor->schema, setup->final_schema, system, setup->socket_count);
    size_t quiet_words = row_writer_most_words(&supervisor->writers[false], &supervisor->quiet);
    size_t word_count = gap_words(gap_count);
    for (size_t i = 0; i < count; i++)
        word_count +=
            room[actors[i] == &supervisor->machine] +
            (actor_is_quiet(actors[i]) ? quiet_words
                                       : row_writer_most_words(writer_of(supervisor, actors[i]), &actors[i]->reading));
    struct tick *tick = tick_new(supervisor->schema, count, word_count);
    if (!tick)
        return NULL;
    const uint64_t *quiet_rows = NULL; /* those of the first quiet actor, which the others copy */
    for (size_t i = 0; i < count; i++) {
        const struct actor *actor = actors[i];
        uint64_t *words = tick->words + tick->word_count;
        size_t size = quiet_words;
        if (!actor_is_quiet(actor)) {
            size = row_writer_put(writer_of(supervisor, actor), &actor->reading, words);
        } else if (quiet_rows) {
            memcpy(words, quiet_rows, size * sizeof *words);
        } else {
            size = quiet_words = row_writer_put(&supervisor->writers[false], &supervisor->quiet, words);
            quiet_rows = words;
        }
        size_t taken = size + room[actor == &supervisor->machine];
        if (taken) /* with room, a step may yet give it rows */
            tick->reports[tick->report_count++] = (struct report){actor->target, words, .word_count = size};
        tick->word_count += taken;
    }
    /* Apart, because each atomic instruction would wait for the rows before it to reach cold memory. */
    for (size_t i = 0; i < tick->report_count; i++)
        target_ref(tick->reports[i].target);
    tick_set_gaps(tick, (const struct energy_gap *)gaps->data, gap_count);
    return tick;
}

static void clear_readings(struct supervisor *supervisor, bool held_too)
{
    if (supervisor->machine.set)
        row_writer_wipe(&supervisor->writers[true], &supervisor->machine.reading);
    row_writer_wipe(&supervisor->writers[false], &supervisor->quiet);
    for (size_t i = 0; i < supervisor->table.count; i++) {
        struct monitor *monitor = supervisor->table.monitors[i];
        if (!monitor->actor.reading.values || (monitor_is_held(monitor) && !held_too))
            continue;
        if (!monitor->actor.set) {
            reading_free(&monitor->actor.reading);
            continue;
        }
        row_writer_wipe(&supervisor->writers[false], &monitor->actor.reading);
        if (supervisor->traits->tells_of_counts)
            reading_pool_give(&supervisor->pool, &monitor->actor.reading);
    }
}

static void follow_layouts(struct supervisor *supervisor)
{
    row_writer_follow_layout(&supervisor->writers[false]);
    row_writer_follow_layout(&supervisor->writers[true]);
}

struct tick *supervisor_take_tick(struct supervisor *supervisor)
{
    struct monitor_table *table = &supervisor->table;
    follow_layouts(supervisor);
    if (supervisor->machine.set)
        check_multiplexing(supervisor, &supervisor->machine);
    for (size_t i = 0; i < table->count; i++) {
        if (i + MONITORS_AHEAD < table->count)
            prefetch(table->monitors[i + MONITORS_AHEAD], MONITOR_HOT_BYTES);
        if (i + MONITORS_AHEAD < table->count && table->monitors[i + MONITORS_AHEAD / 2]->actor.reading.values)
            prefetch(table->monitors[i + MONITORS_AHEAD / 2]->actor.reading.values, 2 * (size_t)CACHE_LINE_BYTES);
        if (table->monitors[i]->actor.reading.values)
            check_multiplexing(supervisor, &table->monitors[i]->actor);
    }
    if (supervisor->traits->includes_inner_targets)
        nesting_settle(&supervisor->nesting, table->monitors, table->count);
    monitor_table_sort(table);
    struct tick *tick = pack(supervisor, gather(supervisor));
    clear_readings(supervisor, false);
    return tick;
}

void supervisor_discard_readings(struct supervisor *supervisor)
{
    follow_layouts(supervisor);
    clear_readings(supervisor, true);
    for (size_t i = 0; i < supervisor->table.count; i++)
        nesting_restart(&supervisor->nesting, supervisor->table.monitors[i]);
}
