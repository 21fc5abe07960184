/* Adds ticks to tallies, and lets ended ones go. */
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
    for (struct tallies *tallies = series->scopes; tallies < series->scopes + SCOPE_COUNT; tallies++) {
        tallies->by_key = zhashx_new();
        tallies->places = calloc(tallies->capacity + 1, sizeof(struct tally *));
        if (!tallies->places)
            return false;
    }
    series->first_column = calloc(schema->group_count + 1, sizeof *series->first_column);
    for (size_t g = 0; series->first_column && g < schema->group_count; g++)
        series->first_column[g + 1] = series->first_column[g] + schema->groups[g].column_count;
    return series->first_column != NULL;
}

static void drop(struct tallies *tallies, size_t place)
{
    struct tally *tally = tallies->places[place];
    zhashx_delete(tallies->by_key, tally->key);
    target_unref(tally->target);
    free(tally->labels);
    free(tally->key);
    free(tally);
    tallies->places[place] = NULL;
    tallies->first_free = MIN(tallies->first_free, place);
}

static void drop_unseen(struct tallies *tallies, int64_t since_ns)
{
    for (size_t place = 0; place < tallies->place_count; place++)
        if (tallies->places[place] && tallies->places[place]->seen_ns < since_ns)
            drop(tallies, place);
}

void series_clear(struct series *series)
{
    for (struct tallies *tallies = series->scopes; tallies < series->scopes + SCOPE_COUNT; tallies++) {
        drop_unseen(tallies, INT64_MAX);
        zhashx_destroy(&tallies->by_key);
        free(tallies->places);
    }
    free(series->first_column);
}

static size_t column_count(const struct series *series)
{
    return series->first_column[series->schema->group_count];
}

/* Lets go of the tally that has been out of the ticks for longest. False if all are in this one. */
static bool make_room(struct series *series, struct tallies *tallies, int64_t now_ns)
{
    size_t oldest = 0;
    int64_t oldest_ns = now_ns;
    for (size_t place = 0; tallies->all_live_ns != now_ns && place < tallies->place_count; place++) {
        if (tallies->places[place]->seen_ns < oldest_ns) {
            oldest_ns = tallies->places[place]->seen_ns;
            oldest = place;
        }
    }
    if (oldest_ns == now_ns) {
        tallies->all_live_ns = now_ns;
        return false;
    }
    series->evicted += oldest_ns >= now_ns - series->keep_ended_ns;
    drop(tallies, oldest);
    return true;
}

/* NULL when there is no room. */
static struct tally *tally_of(struct series *series, enum scope scope, const char *key, int64_t now_ns)
{
    struct tallies *tallies = &series->scopes[scope];
    struct tally *tally = zhashx_lookup(tallies->by_key, key);
    if (tally || (zhashx_size(tallies->by_key) >= tallies->capacity && !make_room(series, tallies, now_ns)))
        return tally;
    tally = calloc(1, sizeof *tally + column_count(series) * sizeof tally->sums[0]);
    char *own_key = strdup(key);
    if (!tally || !own_key) {
        free(tally);
        free(own_key);
        return NULL;
    }
    tally->key = own_key;
    while (tallies->places[tallies->first_free])
        tallies->first_free++;
    tallies->places[tallies->first_free] = tally;
    tallies->place_count = MAX(tallies->place_count, tallies->first_free + 1);
    zhashx_insert(tallies->by_key, key, tally);
    return tally;
}

static void label(struct tally *tally, enum scope scope, struct target *target)
{
    struct buffer labels = {0};
    if (scope == SCOPE_NAMESPACE)
        prometheus_add_label(&labels, "namespace", tally->key);
    if (scope == SCOPE_TARGET) {
        prometheus_add_label(&labels, "target", tally->key);
        prometheus_add_label(&labels, "kind", target_kind_name(target->spec.kind));
        for (size_t i = 0; i < COUNT_OF(target_labels); i++)
            prometheus_add_label(&labels, target_labels[i].label,
                                 metadata_get(&target->metadata, target_labels[i].key));
        target_unref(tally->target);
        tally->target = target_ref(target);
    }
    free(tally->labels);
    tally->labels = buffer_take_text(&labels);
}

static struct tally *add_report(struct series *series, enum scope scope, const char *key, const struct report *report,
                                int64_t now_ns)
{
    struct tally *tally = tally_of(series, scope, key, now_ns);
    if (!tally)
        return NULL;
    if (!tally->labels || (scope == SCOPE_TARGET && tally->target != report->target))
        label(tally, scope, report->target);
    tally->seen_ns = now_ns;
    report_for_each_row (series->schema, report, row)
        for (size_t c = 0; c < series->schema->groups[row->group].column_count; c++)
            tally->sums[series->first_column[row->group] + c] += row->values[c];
    return tally;
}

static void add_target(struct series *series, const struct report *report, int64_t now_ns)
{
    const char *name = report->target->spec.name;
    const char *namespace = metadata_get(&report->target->metadata, "namespace");
    struct tally *shared = namespace ? add_report(series, SCOPE_NAMESPACE, namespace, report, now_ns) : NULL;
    struct tally *own = tally_of(series, SCOPE_TARGET, name, now_ns);
    if (!own) {
        series->omitted_targets++;
        return;
    }
    /* A namespace that is found late still gets what the pod did before. */
    for (size_t c = 0; shared && !own->in_namespace && c < column_count(series); c++)
        shared->sums[c] += own->sums[c];
    own->in_namespace |= shared != NULL;
    add_report(series, SCOPE_TARGET, name, report, now_ns);
}

static void mark_seen(struct tallies *tallies, const char *key, int64_t now_ns)
{
    struct tally *tally = key ? zhashx_lookup(tallies->by_key, key) : NULL;
    if (tally)
        tally->seen_ns = now_ns;
}

void series_add(struct series *series, const struct tick *tick, int64_t now_ns)
{
    series->omitted_targets = series->evicted = 0;
    /* First, so that a newcomer does not take the place of one whose report comes later in the tick. */
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        mark_seen(&series->scopes[SCOPE_TARGET], report->target->spec.name, now_ns);
        mark_seen(&series->scopes[SCOPE_NAMESPACE], metadata_get(&report->target->metadata, "namespace"), now_ns);
    }
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        if (report->target->spec.kind == TARGET_MACHINE)
            add_report(series, SCOPE_MACHINE, TARGET_ALL, report, now_ns);
        else
            add_target(series, report, now_ns);
    }
    drop_unseen(&series->scopes[SCOPE_TARGET], now_ns - series->keep_ended_ns);
}
