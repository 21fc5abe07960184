/* The table of sinks. */
#include <sensor/output/sinks.h>

static const struct sink_type sinks[] = {
    [OUTPUT_NULL] = {.ops = &null_sink},
    [OUTPUT_CSV] = {.ops = &csv_sink},
    [OUTPUT_JSONL] = {.ops = &jsonl_sink},
    [OUTPUT_SOCKET] = {.ops = &socket_sink},
#ifdef SENSOR_WITH_MONGODB
    [OUTPUT_MONGODB] = {.ops = &mongodb_sink, .write_batch = mongodb_write_batch, .validate = mongodb_validate},
#else
    [OUTPUT_MONGODB] = {.build_option = "SENSOR_WITH_MONGODB"},
#endif
};

const struct sink_type *sinks_choose(const struct output_config *output, struct error *err)
{
    if (!sinks[output->type].ops) {
        error_format(err, STATUS_UNSUPPORTED, "this build leaves that type of output out; build with -D%s=ON",
                     sinks[output->type].build_option);
        return NULL;
    }
    if (sinks[output->type].validate && !sinks[output->type].validate(output, err))
        return NULL;
    return &sinks[output->type];
}

const struct sink_ops *sinks_choose_http(struct error *err)
{
#ifdef SENSOR_WITH_HTTP
    (void)err;
    return &prometheus_sink;
#else
    error_format(err, STATUS_UNSUPPORTED, "this build leaves http out; build with -DSENSOR_WITH_HTTP=ON");
    return NULL;
#endif
}
