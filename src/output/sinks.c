/* Gives each of the config's outputs its sink. */
#include <sensor/output/sinks.h>

#include "output/delivery/spool.h"

#include <sensor/output/outputs.h>

#define SINK_TYPE(id, name, ...) &name##_sink_type,
static const struct sink_type *const sink_types[] = {OUTPUT_TYPES(SINK_TYPE)};

#ifndef SENSOR_WITH_MONGODB
static bool refuse_mongodb(UNUSED const struct output_config *output, struct error *err)
{
    return error_set(err, STATUS_UNSUPPORTED,
                     "this build leaves that type of output out; build with -DSENSOR_WITH_MONGODB=ON");
}

const struct sink_type mongodb_sink_type = {.validate = refuse_mongodb};
#endif

#ifdef SENSOR_WITH_HTTP
static const struct sink_ops *const http_sink = &prometheus_sink;
#else
static const struct sink_ops *const http_sink = NULL;
#endif

const struct sink_type *sink_type_of(const struct output_config *output)
{
    return sink_types[output->type];
}

bool outputs_validate(const struct config *config, struct error *err)
{
    for (size_t i = 0; i < config->output_count; i++) {
        const struct output_config *output = &config->outputs[i];
        const struct sink_type *type = sink_types[output->type];
        if ((type->validate && !type->validate(output, err)) || (output->spool.path && !spool_is_built(err)))
            return error_wrap(err, "output %s", output->label);
    }
    return !config->http.enabled || http_sink ||
           error_set(err, STATUS_UNSUPPORTED, "this build leaves http out; build with -DSENSOR_WITH_HTTP=ON");
}

bool outputs_add_configured(struct outputs *outputs, struct error *err)
{
    const struct config *config = outputs_config(outputs);
    if (!outputs_validate(config, err))
        return false;
    for (size_t i = 0; i < config->output_count; i++)
        if (!outputs_add_sink(outputs, &config->outputs[i], sink_types[config->outputs[i].type], err))
            return false;
    return !config->http.enabled || outputs_add(outputs, "http", http_sink, NULL, err);
}
