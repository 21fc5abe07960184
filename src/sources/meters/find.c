/* Asks each type of meter what it finds, and keeps no two meters that measure the same. */
#include "find.h"

#include "guard.h"
#include "sources/planning/planner.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/text.h>

#include <errno.h>
#include <string.h>

#define TYPE_ROW(id, name, definition, keys) [id] = {name, &(definition), keys},
static const struct {
    const char *name;
    const struct meter_type *type;
    unsigned keys;
} types[] = {METER_TYPES(TYPE_ROW)};

/* One type measures all the sockets, since the domains of two would not fit inside each other. */
static bool overlap(const struct found_meter *a, const struct found_meter *b)
{
    enum extent extent = energy_domains[a->domain].extent;
    if (extent != energy_domains[b->domain].extent)
        return false;
    if (extent == EXTENT_DEVICE)
        return *a->address && strcasecmp(a->address, b->address) == 0;
    return extent == EXTENT_NODE || a->type != b->type || (a->domain == b->domain && a->index == b->index);
}

static void close_state(const struct found_meter *meter)
{
    if (meter->type->close && !meter->taken)
        meter->type->close(meter->state);
}

int64_t meter_timeout_ns(const struct meter_config *config)
{
    return config->timeout_ms ? (int64_t)config->timeout_ms * NS_PER_MS : GUARD_WATCH_NS;
}

bool meter_search_add(struct meter_search *search, struct found_meter meter, struct error *err)
{
    struct plan *plan = search->plan;
    meter.type = types[search->config->type].type;
    meter.source = types[search->config->type].name;
    meter.timeout_ns = meter_timeout_ns(search->config);
    auto_free char *name = text_printable(meter.name);
    snprintf(meter.name, sizeof meter.name, "%s", name ? name : "");
    for (const struct found_meter *other = plan->meters; other < plan->meters + plan->meter_count; other++) {
        if (!overlap(&meter, other))
            continue;
        plan_note(plan, LOG_LEVEL_INFO, "the meter %s is not read: it overlaps %s, and the two cannot be added",
                  meter.name, other->name);
        close_state(&meter);
        return true;
    }
    struct found_meter *meters = reallocarray(plan->meters, plan->meter_count + 1, sizeof *meters);
    if (!meters) {
        close_state(&meter);
        return error_no_memory(err);
    }
    plan->meters = meters;
    meters[plan->meter_count++] = meter;
    return true;
}

static bool search_for(struct plan *plan, const struct meter_config *config, struct error *err)
{
    return types[config->type].type->find(&(struct meter_search){plan->host, config, plan}, err);
}

static int compare_meters(const void *left, const void *right)
{
    const struct found_meter *a = left;
    const struct found_meter *b = right;
    int order = a->domain != b->domain ? (int)a->domain - (int)b->domain : strcasecmp(a->address, b->address);
    return order ? order : (int)a->index - (int)b->index;
}

static void number_devices(struct plan *plan)
{
    if (plan->meter_count)
        qsort(plan->meters, plan->meter_count, sizeof *plan->meters, compare_meters);
    unsigned count = 0;
    for (struct found_meter *meter = plan->meters; meter < plan->meters + plan->meter_count; meter++)
        if (energy_domains[meter->domain].extent == EXTENT_DEVICE)
            meter->index = count++;
}

bool meters_find(struct plan *plan, struct error *err)
{
    const struct meters_config *config = &plan->config->meters;
    unsigned listed = 0;
    for (enum meter_type_id id = 0; id < METER_TYPE_COUNT; id++) {
        for (const struct meter_config *meter = config->listed; meter < config->listed + config->count; meter++) {
            if (meter->type != id)
                continue;
            listed |= 1U << id;
            if (search_for(plan, meter, err))
                continue;
            err->status = STATUS_UNSUPPORTED;
            return error_wrap(err, "the meter \"%s\"", types[id].name);
        }
    }
    /* RAPL needs no mention, so that a list can add to it. */
    for (enum meter_type_id id = 0; id < METER_TYPE_COUNT; id++) {
        struct error absence;
        if ((types[id].keys & METER_AUTOMATIC) && !(listed >> id & 1) && (!config->only_listed || id == METER_RAPL) &&
            !search_for(plan, &(struct meter_config){.type = id}, &absence) &&
            (absence.cause == EACCES || absence.cause == EPERM))
            plan_note(plan, LOG_LEVEL_WARNING, "%s", absence.message);
    }
    number_devices(plan);
    return true;
}

void meters_clear(struct plan *plan)
{
    while (plan->meter_count)
        close_state(&plan->meters[--plan->meter_count]);
    free(steal(plan->meters));
}

unsigned meters_domains(const struct plan *plan, bool of_rapl)
{
    unsigned domains = 0;
    for (size_t i = 0; i < plan->meter_count; i++)
        if (!plan->meters[i].type->read == of_rapl)
            domains |= 1U << plan->meters[i].domain;
    return domains;
}

json_object *meters_describe(const struct plan *plan)
{
    json_object *meters = meters_domains(plan, false) ? json_object_new_array() : NULL;
    for (const struct found_meter *meter = plan->meters; meters && meter < plan->meters + plan->meter_count; meter++) {
        if (!meter->type->read)
            continue;
        json_object *object = json_object_new_object();
        json_set_text(object, "domain", energy_domains[meter->domain].name);
        json_set_u64(object, "index", meter->index);
        json_set_text(object, "source", meter->source);
        json_set_text(object, "name", meter->name);
        json_set_text(object, "address", *meter->address ? meter->address : NULL);
        json_set_text(object, "reads", meter->kind == METER_POWER ? "power" : "energy");
        json_append(meters, object);
    }
    return meters;
}
