/* Adds ticks to the sets of series, and lets ended ones go. */
#include "series.h"

#include "text.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <sys/param.h>

/* Namespaces get this part of the room. */
enum {
    NAMESPACE_SHARE_DIVISOR = 8
};

static const struct {
    const char *label;
    const char *key;
} target_labels[] = {
    {"container", "container_name"},
    {"pod", "pod_name"},
    {"namespace", "namespace"},
    {"unit", "unit"},
    {"vm", "vm_name"},
    {"job_id", "job_id"},
};

bool series_init(struct series *series, const struct schema *schema, size_t most, uint64_t keep_ended_ms)
{
    series->schema = schema;
    series->keep_ended_ns = (int64_t)keep_ended_ms * NS_PER_MS;
    series->scopes[SCOPE_MACHINE].capacity = 1;
    series->scopes[SCOPE_NAMESPACE].capacity = howmany(most, NAMESPACE_SHARE_DIVISOR);
    series->scopes[SCOPE_TARGET].capacity = most - series->scopes[SCOPE_NAMESPACE].capacity;
    for (struct series_table *table = series->scopes; table < series->scopes + SCOPE_COUNT; table++) {
        table->by_key = zhashx_new();
        table->places = calloc(table->capacity + 1, sizeof(struct series_set *));
        if (!table->places)
            return false;
    }
    return true;
}

static void drop(struct series_table *table, size_t place)
{
    struct series_set *set = table->places[place];
    zhashx_delete(table->by_key, set->key);
    target_unref(set->target);
    sum_clear(&set->sum);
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
}

/* Lets go of the set that has been out of the ticks for longest. False if all are in this one. */
static bool make_room(struct series *series, struct series_table *table, int64_t now_ns)
{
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
    series->evicted += oldest_ns >= now_ns - series->keep_ended_ns;
    drop(table, oldest);
    return true;
}

/* NULL when there is no room. */
static struct series_set *set_of(struct series *series, enum scope scope, const char *key, int64_t now_ns)
{
    struct series_table *table = &series->scopes[scope];
    struct series_set *set = zhashx_lookup(table->by_key, key);
    if (set || (zhashx_size(table->by_key) >= table->capacity && !make_room(series, table, now_ns)))
        return set;
    set = calloc(1, sizeof *set);
    char *own_key = strdup(key);
    if (!set || !own_key) {
        free(set);
        free(own_key);
        return NULL;
    }
    set->key = own_key;
    while (table->places[table->first_free])
        table->first_free++;
    table->places[table->first_free] = set;
    table->place_count = MAX(table->place_count, table->first_free + 1);
    zhashx_insert(table->by_key, key, set);
    return set;
}

static void label(struct series_set *set, enum scope scope, struct target *target)
{
    struct buffer labels = {0};
    if (scope == SCOPE_NAMESPACE)
        prometheus_add_label(&labels, "namespace", set->key);
    if (scope == SCOPE_TARGET) {
        prometheus_add_label(&labels, "target", set->key);
        prometheus_add_label(&labels, "kind", target_kind_name(target->spec.kind));
        for (size_t i = 0; i < COUNT_OF(target_labels); i++)
            prometheus_add_label(&labels, target_labels[i].label,
                                 metadata_get(&target->metadata, target_labels[i].key));
        target_unref(set->target);
        set->target = target_ref(target);
    }
    free(set->labels);
    set->labels = buffer_take_text(&labels);
}

static struct series_set *add_report(struct series *series, enum scope scope, const char *key, const struct tick *tick,
                                     const struct report *report, int64_t now_ns)
{
    struct series_set *set = set_of(series, scope, key, now_ns);
    if (!set)
        return NULL;
    if (!set->labels || (scope == SCOPE_TARGET && set->target != report->target))
        label(set, scope, report->target);
    set->seen_ns = now_ns;
    return sum_add(&set->sum, tick, report) ? set : NULL;
}

static void add_target(struct series *series, const struct tick *tick, const struct report *report, int64_t now_ns)
{
    const char *name = report->target->spec.name;
    const char *namespace = metadata_get(&report->target->metadata, "namespace");
    struct series_set *shared = namespace ? add_report(series, SCOPE_NAMESPACE, namespace, tick, report, now_ns) : NULL;
    struct series_set *own = set_of(series, SCOPE_TARGET, name, now_ns);
    if (!own) {
        series->omitted_targets++;
        return;
    }
    /* A namespace that is found late still gets what the pod did before. */
    if (shared && !own->in_namespace)
        own->in_namespace = sum_add_sum(&shared->sum, &own->sum);
    series->omitted_targets += !add_report(series, SCOPE_TARGET, name, tick, report, now_ns);
}

static void mark_seen(struct series_table *table, const char *key, int64_t now_ns)
{
    struct series_set *set = key ? zhashx_lookup(table->by_key, key) : NULL;
    if (set)
        set->seen_ns = now_ns;
}

void series_add(struct series *series, const struct tick *tick, int64_t now_ns)
{
    series->omitted_targets = series->evicted = 0;
    series->tick_ms = tick->timestamp_ms;
    series->latest_basis = basis_of_tick(tick);
    basis_add(&series->basis, &series->latest_basis);
    /* First, so that a newcomer does not take the place of one whose report comes later in the tick. */
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        mark_seen(&series->scopes[SCOPE_TARGET], report->target->spec.name, now_ns);
        mark_seen(&series->scopes[SCOPE_NAMESPACE], metadata_get(&report->target->metadata, "namespace"), now_ns);
    }
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        if (report->target->spec.kind == TARGET_MACHINE)
            add_report(series, SCOPE_MACHINE, TARGET_ALL, tick, report, now_ns);
        else
            add_target(series, tick, report, now_ns);
    }
    drop_unseen(&series->scopes[SCOPE_TARGET], now_ns - series->keep_ended_ns);
}
