/* Keeps the indexes of monitors in step. */
#include "monitor_table.h"

#include <sensor/base/id_table.h>

/* A measured command is what its run is for, so it goes ahead of the containers. */
static bool is_command(const struct target *target)
{
    return target->spec.kind == TARGET_JOB && metadata_get(&target->metadata, "program");
}

/*
 * An enclosing target goes after all that are inside it, so that it counts only while none of them is refused and would
 * be charged to it. The rest of the machine is there to take just that work.
 */
static unsigned rank_of(const struct target *target)
{
    const struct target_spec *spec = &target->spec;
    if (strcmp(spec->path, "/") == 0)
        return TARGET_MACHINE;
    if (!spec->encloses)
        return is_command(target) ? TARGET_CONTAINER : spec->kind;
    unsigned rank = RANK_COUNT;
    for (const char *slash = spec->path; slash && rank > FIRST_OUTER_RANK; slash = strchr(slash + 1, '/'))
        rank--;
    return rank;
}

static void enqueue(struct monitor_table *table, struct monitor *monitor, enum monitor_state state)
{
    monitor->state = state;
    monitor->rank = rank_of(monitor->actor.target);
    if (is_command(monitor->actor.target))
        TAILQ_INSERT_HEAD(&table->queues[state][monitor->rank], monitor, in_state);
    else
        TAILQ_INSERT_TAIL(&table->queues[state][monitor->rank], monitor, in_state);
    table->in_state[state]++;
}

static void dequeue(struct monitor_table *table, struct monitor *monitor)
{
    TAILQ_REMOVE(&table->queues[monitor->state][monitor->rank], monitor, in_state);
    table->in_state[monitor->state]--;
}

static bool grow(struct monitor_table *table)
{
    size_t capacity = table->capacity ? table->capacity * 2 : 64;
    struct monitor **monitors = reallocarray(table->monitors, capacity, sizeof(struct monitor *));
    if (!monitors)
        return false;
    table->monitors = monitors;
    struct actor **scratch = reallocarray(table->scratch, capacity + 1, sizeof(struct actor *));
    if (!scratch)
        return false;
    table->scratch = scratch;
    table->capacity = capacity;
    return true;
}

bool monitor_table_init(struct monitor_table *table)
{
    for (size_t state = 0; state < MONITOR_STATE_COUNT; state++)
        for (size_t rank = 0; rank < RANK_COUNT; rank++)
            TAILQ_INIT(&table->queues[state][rank]);
    table->by_id = id_table_new(NULL);
    return grow(table);
}

static void monitor_free(struct monitor *monitor)
{
    actor_clear(&monitor->actor);
    free(monitor->overlap);
    free(monitor);
}

void monitor_table_clear(struct monitor_table *table)
{
    zhashx_destroy(&table->by_id);
    for (size_t i = 0; i < table->count; i++)
        monitor_free(table->monitors[i]);
    free(table->monitors);
    free(table->scratch);
}

struct monitor *monitor_table_add(struct monitor_table *table, struct target *target)
{
    if (table->count == table->capacity && !grow(table))
        return NULL;
    struct monitor *monitor = calloc(1, sizeof *monitor);
    if (!monitor)
        return NULL;
    monitor->id = target->spec.id;
    actor_update(&monitor->actor, target);
    zhashx_insert(table->by_id, &monitor->id, monitor);
    table->monitors[table->count++] = monitor;
    table->sorted = false;
    enqueue(table, monitor, MONITOR_WAITING);
    return monitor;
}

struct monitor *monitor_table_find(const struct monitor_table *table, uint64_t id)
{
    return zhashx_lookup(table->by_id, &id);
}

void monitor_table_update(struct monitor_table *table, struct monitor *monitor, struct target *target)
{
    actor_update(&monitor->actor, target);
    table->sorted = false;
    if (monitor->rank != rank_of(target))
        monitor_table_move(table, monitor, monitor->state);
}

void monitor_table_forget(struct monitor_table *table, struct monitor *monitor)
{
    zhashx_delete(table->by_id, &monitor->id);
    monitor->removed = true;
    table->removed_count++;
    table->sorted = false;
}

void monitor_table_move(struct monitor_table *table, struct monitor *monitor, enum monitor_state state)
{
    dequeue(table, monitor);
    enqueue(table, monitor, state);
}

struct monitor *monitor_table_first(const struct monitor_table *table, enum monitor_state state, size_t from_rank)
{
    for (size_t rank = from_rank; rank < RANK_COUNT; rank++)
        if (!TAILQ_EMPTY(&table->queues[state][rank]))
            return TAILQ_FIRST(&table->queues[state][rank]);
    return NULL;
}

struct monitor *monitor_table_last(const struct monitor_table *table, enum monitor_state state)
{
    for (size_t rank = RANK_COUNT; rank-- > 0;)
        if (!TAILQ_EMPTY(&table->queues[state][rank]))
            return TAILQ_LAST(&table->queues[state][rank], monitor_queue);
    return NULL;
}

static int compare_monitors(const void *left, const void *right)
{
    const struct monitor *a = *(struct monitor *const *)left;
    const struct monitor *b = *(struct monitor *const *)right;
    int order = strcmp(a->actor.target->spec.name, b->actor.target->spec.name);
    if (!order)
        order = b->removed - a->removed;
    return order ? order : (a->id > b->id) - (a->id < b->id);
}

void monitor_table_sort(struct monitor_table *table)
{
    if (!table->sorted)
        qsort(table->monitors, table->count, sizeof(struct monitor *), compare_monitors);
    table->sorted = true;
}

void monitor_table_sweep(struct monitor_table *table)
{
    if (!table->in_state[MONITOR_ENDED])
        return;
    size_t kept = 0;
    for (size_t i = 0; i < table->count; i++) {
        struct monitor *monitor = table->monitors[i];
        if (monitor->state == MONITOR_ENDED) {
            dequeue(table, monitor);
            table->removed_count -= monitor->removed;
            monitor_free(monitor);
        } else {
            table->monitors[kept++] = monitor;
        }
    }
    table->count = kept;
}
