/* Describes a group: where it is counted, and each event's encoding and unit. */
#include "describe.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>

#include <inttypes.h>

/* As text, because many readers of JSON would round 64 bits. */
static void add_hex(json_object *object, const char *key, uint64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "0x%" PRIx64, value);
    json_set_text(object, key, text);
}

static json_object *describe_attr(const struct perf_event_attr *attr, const struct pmu *pmu)
{
    json_object *object = json_object_new_object();
    json_set_text(object, "pmu", pmu ? pmu->name : NULL);
    json_set(object, "type", json_object_new_int64(attr->type));
    add_hex(object, "config", attr->config);
    if (attr->config1)
        add_hex(object, "config1", attr->config1);
    if (attr->config2)
        add_hex(object, "config2", attr->config2);
    const struct {
        const char *key;
        bool set;
    } flags[] = {
        {"exclude_user", attr->exclude_user},   {"exclude_kernel", attr->exclude_kernel},
        {"exclude_hv", attr->exclude_hv},       {"exclude_host", attr->exclude_host},
        {"exclude_guest", attr->exclude_guest},
    };
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (flags[i].set)
            json_set(object, flags[i].key, json_object_new_boolean(true));
    return object;
}

static json_object *describe_encodings(const struct host *host, const struct group *group, const struct event *event)
{
    json_object *encodings = json_object_new_array();
    if (event->scope != SCOPE_CORE || !host->core_pmu_count)
        json_append(encodings, describe_attr(event->attrs, host_pmu_of_type(host, event->attrs[0].type)));
    for (unsigned type = 0; event->scope == SCOPE_CORE && type < host->core_pmu_count; type++)
        if (group->core_types >> type & 1)
            json_append(encodings, describe_attr(&event->attrs[type], host->core_pmus[type]));
    return encodings;
}

static json_object *describe_event(const struct host *host, const struct group *group, const struct event *event)
{
    json_object *object = json_object_new_object();
    json_set_text(object, "name", event->name);
    json_set_text(object, "resolved_by", event->resolver);
    json_set_text(object, "counted_as", event->counted_as[0] ? event->counted_as : NULL);
    json_set_text(object, "unit", event->unit[0] ? event->unit : "events");
    json_set(object, "scale", json_object_new_double(event->scale));
    if (group_opens_events(group))
        json_set(object, "encodings", describe_encodings(host, group, event));
    return object;
}

json_object *group_describe(const struct plan *plan, const struct group *group, const char *source_name)
{
    json_object *object = json_object_new_object();
    json_object *events = json_object_new_array();
    json_set_text(object, "name", group->name);
    json_set_text(object, "scope", group->system ? "system" : "container");
    json_set_text(object, "source", source_name);
    if (group->internal)
        json_set(object, "internal", json_object_new_boolean(true));
    struct cpu_list cpus = {0};
    for (size_t p = 0; p < group->place_count; p++)
        if (atomic_load(&group->places[p].stamp) || group->source == SOURCE_CGROUP)
            cpu_list_add(&cpus, group->places[p].cpu);
    json_set(object, "cpus", cpu_list_describe(&cpus));
    for (size_t e = 0; e < group->event_count; e++)
        json_append(events, describe_event(plan->host, group, &group->events[e]));
    json_set(object, "events", events);
    return object;
}
