/* Gathers each folder's account of itself. */
#include "run_record.h"

#include <sensor/base/json.h>

/* Of run records and of the files beside them. */
enum {
    RECORD_FORMAT = 1
};

json_object *run_record_new(const struct run_facts *facts)
{
    json_object *record = json_object_new_object();
    json_set_u64(record, "format", RECORD_FORMAT);
    json_set_text(record, "version", SENSOR_VERSION);
    json_set_u64(record, "period_ms", facts->config->period_ms);
    json_set(record, "scaled", json_object_new_boolean(facts->config->scale_multiplexed));
    json_set(record, "host", host_describe(facts->host));
    if (facts->hierarchy) {
        json_object *cgroups = json_object_new_object();
        json_set_u64(cgroups, "version", (uint64_t)facts->hierarchy->version);
        json_set_text(cgroups, "base", facts->hierarchy->base);
        json_set(record, "cgroups", cgroups);
    }
    json_set(record, "counters", counters_describe(facts->counters));
    json_set(record, "columns", schema_describe(counters_schema(facts->counters)));
    json_set(record, "energy", sampler_describe_energy(facts->sampler));
    json_set(record, "config", config_describe(facts->config));
    /* Its arguments may hold secrets. */
    json_set_text(record, "program", facts->command ? facts->command[0] : NULL);
    return record;
}
