/* The meters that were found, of which no two measure the same. */
#include "find.h"
#include "guard.h"
#include "sources/planning/planner.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/text.h>

#include <string.h>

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
    meter.type = search->type;
    meter.source = search->source;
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
