/* Asks each type of meter what it finds, and numbers the devices. */
#include "find.h"

#include "sources/planning/planner.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define TYPE_ROW(id, name, definition, keys) [id] = {name, &(definition), keys},
static const struct {
    const char *name;
    const struct meter_type *type;
    unsigned keys;
} types[] = {METER_TYPES(TYPE_ROW)};

static bool search_for(struct plan *plan, const struct meter_config *config, struct error *err)
{
    struct meter_search search = {plan->host, config, plan, types[config->type].type, types[config->type].name};
    return search.type->find(&search, err);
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
