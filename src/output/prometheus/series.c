/* Adds ticks to the sets of series, and lets ended ones go. */
#include "labels.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <sys/param.h>

/* The parts of the room that each scope gets. */
static const size_t weights[] = {
    [SCOPE_DEVICE] = 1, [SCOPE_CONTAINER] = 3, [SCOPE_POD] = 1,   [SCOPE_VM] = 1,
    [SCOPE_TARGET] = 7, [SCOPE_NAMESPACE] = 1, [SCOPE_TOTAL] = 2,
};

static void drop(struct series_table *table, size_t place)
{
    struct series_set *set = table->places[place];
    zhashx_delete(table->by_key, set->key);
    target_unref(set->target);
    sum_clear(&set->sum);
    sum_clear(&set->latest);
    free(set->labels);
    free(set->key);
    free(set);
    table->places[place] = NULL;
    table->first_free = MIN(table->first_free, place);
}

static void drop_unseen(struct series_table *table, int64_t since_ns)
{
    for (size_t place = 0; place < table->place_count; place++)
        if (table->places[place] && table->places[place]->seen_ns < since_ns)
            drop(table, place);
}

void series_clear(struct series *series)
{
    for (struct series_table *table = series->scopes; table < series->scopes + SCOPE_COUNT; table++) {
        drop_unseen(table, INT64_MAX);
        zhashx_destroy(&table->by_key);
        free(table->places);
    }
    buffer_free(&series->key);
    *series = (struct series){.changes = series->changes};
}

static int64_t keep_ended_ns(const struct series *series)
{
    return (int64_t)series->config->http.keep_ended_ms * NS_PER_MS;
}

/* Lets go of the set that has been out of the ticks for longest. False if all are in this one. */
static bool make_room(struct series *series, struct series_table *table)
{
    int64_t now_ns = series->tick_ns;
    size_t oldest = 0;
    int64_t oldest_ns = now_ns;
    for (size_t place = 0; table->all_live_ns != now_ns && place < table->place_count; place++) {
        if (table->places[place]->seen_ns < oldest_ns) {
            oldest_ns = table->places[place]->seen_ns;
            oldest = place;
        }
    }
    if (oldest_ns == now_ns) {
        table->all_live_ns = now_ns;
        return false;
    }
    series->evicted += oldest_ns >= now_ns - keep_ended_ns(series);
    drop(table, oldest);
    return true;
}

/* NULL when there is no room. */
static struct series_set *set_of(struct series *series, enum scope scope, const char *key)
{
    struct series_table *table = &series->scopes[scope];
    struct series_set *set = zhashx_lookup(table->by_key, key);
    if (set || (zhashx_size(table->by_key) >= table->capacity && !make_room(series, table)))
        return set;
    set = calloc(1, sizeof *set);
    char *own_key = strdup(key);
    if (!set || !own_key) {
        free(set);
        free(own_key);
        return NULL;
    }
    set->key = own_key;
    set->seen_ns = series->tick_ns;
    while (table->places[table->first_free])
        table->first_free++;
    table->places[table->first_free] = set;
    table->place_count = MAX(table->place_count, table->first_free + 1);
    zhashx_insert(table->by_key, key, set);
    return set;
}

/* To Prometheus, other labels make another series, so the set is born anew. */
static void set_labels(struct series *series, struct series_set *set, struct buffer *labels)
{
    char *text = buffer_take_text(labels);
    if (!text || !set->labels || strcmp(text, set->labels) != 0)
        set->born = ++series->changes;
    free(set->labels);
    set->labels = text;
}

static void share_room(struct series *series, const size_t each[SCOPE_COUNT], size_t room)
{
    size_t parts = 0;
    for (enum scope scope = 0; scope < SCOPE_COUNT; scope++)
        parts += each[scope] ? weights[MIN(scope, SCOPE_TOTAL)] : 0;
    size_t left = room;
    /* From the totals down, so that with little room a bill is served first. */
    for (enum scope scope = SCOPE_COUNT - 1; scope > SCOPE_MACHINE; scope--) {
        if (!each[scope] || scope == SCOPE_TARGET)
            continue;
        size_t share = howmany(room / each[scope] * weights[MIN(scope, SCOPE_TOTAL)], parts);
        series->scopes[scope].capacity = MIN(share, left / each[scope]);
        left -= series->scopes[scope].capacity * each[scope];
    }
    series->scopes[SCOPE_TARGET].capacity = each[SCOPE_TARGET] ? left / each[SCOPE_TARGET] : 0;
    series->scopes[SCOPE_MACHINE].capacity = 1;
}

bool series_init(struct series *series, const struct schema *schema, const struct config *config,
                 const size_t each[SCOPE_COUNT], size_t room)
{
    series->schema = schema;
    series->config = config;
    share_room(series, each, room);
    for (enum scope scope = 0; scope < SCOPE_COUNT; scope++) {
        struct series_table *table = &series->scopes[scope];
        table->in_use = each[scope] > 0;
        table->by_key = zhashx_new();
        table->places = calloc(table->capacity + 1, sizeof(struct series_set *));
        if (!table->places)
            return false;
    }
    struct series_set *machine = set_of(series, SCOPE_MACHINE, TARGET_ALL);
    if (machine)
        set_labels(series, machine, &(struct buffer){0});
    return machine && machine->labels;
}

static bool add_report(const struct series *series, struct series_set *set, const struct tick *tick,
                       const struct report *report)
{
    return sum_add(&set->sum, tick, report) && (!series->keeps_latest || sum_add(&set->latest, tick, report));
}

static void add_meters(const struct series *series, struct series_set *set, const struct tick *tick,
                       const struct report *report)
{
    add_report(series, set, tick, report);
    if (series->config->http.kepler) {
        sum_add_energy(&set->sum, tick, report, ROLE_ENERGY);
        sum_add_energy(&set->latest, tick, report, ROLE_ENERGY);
    }
}

static void mark_seen(struct series *series, enum scope scope, const char *key)
{
    struct series_set *set = key ? zhashx_lookup(series->scopes[scope].by_key, key) : NULL;
    if (set)
        set->seen_ns = series->tick_ns;
}

static void add_machine(struct series *series, const struct tick *tick, const struct report *report)
{
    add_meters(series, series->scopes[SCOPE_MACHINE].places[0], tick, report);
    const struct schema *schema = tick->schema;
    int devices =
        series->scopes[SCOPE_DEVICE].in_use ? schema_find_column(schema, true, ROLE_ENERGY, DOMAIN_ACCEL).group : -1;
    report_for_each_row (schema, report, row) {
        if (row->group != devices)
            continue;
        char key[8];
        snprintf(key, sizeof key, "%u", row->socket);
        struct series_set *set = set_of(series, SCOPE_DEVICE, key);
        if (!set) {
            series->omitted_sums++;
            continue;
        }
        if (!set->labels) {
            struct buffer labels = {0};
            prometheus_add_label(&labels, "gpu", key);
            set_labels(series, set, &labels);
        }
        set->seen_ns = series->tick_ns;
        add_meters(
            series, set, tick,
            &(struct report){report->target, (const uint64_t *)row, row_words(schema, row->group), report->part});
    }
}

/* NULL if the target has none in this scope, or there is no room. */
static struct series_set *set_of_target(struct series *series, enum scope scope, struct target *target)
{
    const char *key = series->scopes[scope].in_use ? labels_key_of(series->config, scope, target, &series->key) : NULL;
    struct series_set *set = key ? set_of(series, scope, key) : NULL;
    if (!set) {
        *(scope == SCOPE_TARGET ? &series->omitted_targets : &series->omitted_sums) += key != NULL;
        return NULL;
    }
    /* A container whose names are still unknown must not take them from its pod. */
    if (!set->labels || (scope == SCOPE_TARGET ? set->target != target : set->known < target->metadata.count)) {
        struct buffer labels = {0};
        labels_add(series->config, scope, target, &labels);
        set_labels(series, set, &labels);
        set->known = target->metadata.count;
        target_unref(set->target);
        set->target = scope == SCOPE_TARGET ? target_ref(target) : NULL;
    }
    return set;
}

static void add_target(struct series *series, const struct tick *tick, const struct report *report)
{
    struct series_set *own = set_of_target(series, SCOPE_TARGET, report->target);
    for (enum scope scope = SCOPE_CONTAINER; scope < SCOPE_COUNT; scope++) {
        struct series_set *shared = scope == SCOPE_TARGET ? NULL : set_of_target(series, scope, report->target);
        if (!shared)
            continue;
        /* A namespace that is found late still gets what the pod did before. */
        if (own && !(own->shared >> scope & 1) && sum_add_sum(&shared->sum, &own->sum))
            own->shared |= 1U << scope;
        series->omitted_sums += !add_report(series, shared, tick, report);
    }
    series->omitted_targets += own && !add_report(series, own, tick, report);
}

static void note_tick(struct series *series, const struct tick *tick, int64_t now_ns)
{
    series->tick_ns = now_ns;
    series->interval_ns = tick->interval_ns;
    series->omitted_targets = series->omitted_sums = series->evicted = series->faulty_domains = 0;
    series->latest_basis = basis_of_tick(tick);
    basis_add(&series->basis, &series->latest_basis);
    for (const struct energy_gap *gap = tick->gaps; gap < tick->gaps + tick->gap_count; gap++)
        if (!gap->covered_ns)
            series->faulty_domains |= 1U << gap->domain;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        series->faulty_ticks[d] += series->faulty_domains >> d & 1;
}

/* Before any report is added, so that a newcomer does not take the place of one that comes later in the tick. */
static void begin_tick(struct series *series, enum scope scope, const struct tick *tick)
{
    struct series_table *table = &series->scopes[scope];
    for (size_t r = 0; scope >= SCOPE_CONTAINER && table->in_use && r < tick->report_count; r++)
        if (tick->reports[r].target->spec.kind != TARGET_MACHINE)
            mark_seen(series, scope, labels_key_of(series->config, scope, tick->reports[r].target, &series->key));
    for (size_t place = 0; place < table->place_count; place++) {
        struct series_set *set = table->places[place];
        if (!set)
            continue;
        sum_reset(&set->latest);
        if (set->seen_ns == series->tick_ns)
            set->ended = 0;
        else if (!set->ended)
            set->ended = ++series->changes;
    }
}

void series_add(struct series *series, const struct tick *tick, int64_t now_ns)
{
    note_tick(series, tick, now_ns);
    for (enum scope scope = 0; scope < SCOPE_COUNT; scope++)
        begin_tick(series, scope, tick);
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        if (report->target->spec.kind == TARGET_MACHINE)
            add_machine(series, tick, report);
        else
            add_target(series, tick, report);
    }
    for (enum scope scope = SCOPE_CONTAINER; scope <= SCOPE_TARGET; scope++)
        drop_unseen(&series->scopes[scope], now_ns - keep_ended_ns(series));
}
