/* Hands ticks and run records to every output, records what they drop, and stops them together. */
#include <sensor/output/outputs.h>

#include "output/delivery/writer.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/output/sinks.h>

#include <inttypes.h>
#include <json-c/linkhash.h>
#include <sys/eventfd.h>

/* Together these stay under the 10 s after which Docker kills a container. */
#define DRAIN_TIME_NS (5 * NS_PER_S)
#define LAST_WRITE_TIME_NS (1500 * NS_PER_MS)
#define LAST_RECORDS_TIME_NS (1500 * NS_PER_MS)

enum {
    MAX_ADDED_OUTPUTS = 4
};

struct outputs {
    struct outputs_setup setup;
    int failure_fd;
    size_t capacity;
    atomic_size_t count; /* a sink may ask for statistics while the next one is being added */
    struct writer *writers[];
};

static const struct {
    const char *name;
    const char *explanation;
    bool uncertain;
} loss_reasons[LOSS_REASON_COUNT] = {
    [LOSS_QUEUE_FULL] = {"queue_full", "the queue was full"},
    [LOSS_SPOOL_FULL] = {"spool_full", "the spool was full"},
    [LOSS_SPOOL_DAMAGED] = {"spool_damaged", "they were damaged in the spool"},
    [LOSS_REFUSED] = {"refused", "the output could not take them whole", true},
    [LOSS_SPOOL_REMOVED] = {"spool_removed", "the spool was removed, and could not be made again"},
    [LOSS_SHUTDOWN] = {"shutdown", "they were lost at shutdown, still unwritten"},
    [LOSS_SHUTDOWN_UNSURE] = {"shutdown", "they were given up at shutdown, and some may have been stored", true},
    [LOSS_CONNECTION] = {"connection_lost", "the peer may not have read them before the connection ended", true},
    [LOSS_MEMORY] = {"out_of_memory", "there was no memory to sum them"},
};

struct outputs *outputs_new(const struct outputs_setup *setup, struct error *err)
{
    size_t capacity = setup->config->output_count + MAX_ADDED_OUTPUTS;
    auto_free struct outputs *outputs = allocate(sizeof *outputs + capacity * sizeof(struct writer *), err);
    if (!outputs)
        return NULL;
    outputs->setup = *setup;
    outputs->capacity = capacity;
    outputs->failure_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (outputs->failure_fd < 0) {
        error_format_errno(err, STATUS_FAILED, "cannot make an eventfd");
        return NULL;
    }
    schema_ref(setup->schema);
    return steal(outputs);
}

static bool add(struct outputs *outputs, struct writer_setup setup, struct error *err)
{
    if (outputs->count == outputs->capacity)
        return error_set(err, STATUS_FAILED, "output %s: too many outputs", setup.label);
    setup.sink.config = outputs->setup.config;
    setup.sink.schema = outputs->setup.schema;
    setup.sink.health = outputs->setup.health;
    setup.sink.outputs = outputs;
    setup.failure_fd = outputs->failure_fd;
    if (!setup.queue_bytes)
        setup.queue_bytes = outputs->setup.default_queue_bytes;
    struct writer *writer = writer_new(&setup, err);
    if (!writer)
        return error_wrap(err, "output %s", setup.label);
    outputs->writers[outputs->count] = writer;
    outputs->count++;
    return true;
}

const struct config *outputs_config(const struct outputs *outputs)
{
    return outputs->setup.config;
}

bool outputs_add_sink(struct outputs *outputs, const struct output_config *output, const struct sink_type *type,
                      struct error *err)
{
    struct writer_setup setup = {
        .label = output->label,
        .ops = type->ops,
        .write_batch = type->write_batch,
        .sink.output = output,
        .queue_bytes = output->queue_size_bytes,
    };
    return add(outputs, setup, err);
}

bool outputs_add(struct outputs *outputs, const char *label, const struct sink_ops *ops, void *context,
                 struct error *err)
{
    return add(outputs, (struct writer_setup){.label = label, .ops = ops, .sink.context = context}, err);
}

void outputs_record(struct outputs *outputs, const char *type, int64_t timestamp_ms, json_object *fields)
{
    auto_json json_object *members = fields;
    auto_json json_object *record = json_object_new_object();
    const char *json = NULL;
    if (record) {
        json_set_text(record, "type", type);
        json_set(record, "timestamp", json_object_new_int64(timestamp_ms));
        json_set_text(record, "sensor", outputs->setup.schema->sensor);
        if (members) {
            json_object_object_foreach (members, key, value)
                json_object_object_add(record, key, json_object_get(value));
        }
        json = json_object_to_json_string_ext(record, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
    }
    if (!json)
        log_warning("lost a run record of type \"%s\": out of memory", type);
    for (size_t i = 0; json && i < outputs->count; i++)
        writer_add_record(outputs->writers[i], json);
}

static void record_loss(struct outputs *outputs, const char *label, enum loss_reason reason, const struct loss *loss)
{
    log_warning("output %s: %s %" PRIu64 " ticks, from %" PRId64 " to %" PRId64 ": %s", label,
                reason == LOSS_CONNECTION ? "may have lost" : "dropped", loss->count, loss->first_ms, loss->last_ms,
                loss_reasons[reason].explanation);
    json_object *fields = json_object_new_object();
    json_set_text(fields, "output", label);
    json_set_text(fields, "reason", loss_reasons[reason].name);
    json_set(fields, "first_timestamp", json_object_new_int64(loss->first_ms));
    json_set(fields, "last_timestamp", json_object_new_int64(loss->last_ms));
    json_set_u64(fields, "count", loss->count);
    json_set(fields, "uncertain", json_object_new_boolean(loss_reasons[reason].uncertain));
    outputs_record(outputs, "drop", clock_wall_ns() / NS_PER_MS, fields);
}

static void record_losses(struct outputs *outputs, struct writer *writer, bool now)
{
    for (enum loss_reason reason = 0; reason < LOSS_REASON_COUNT; reason++) {
        struct loss loss;
        if (!backlog_take_loss(writer_backlog(writer), reason, now, &loss))
            continue;
        struct output_stats stats;
        writer_stats(writer, &stats);
        record_loss(outputs, stats.label, reason, &loss);
    }
}

void outputs_publish(struct outputs *outputs, struct tick *tick)
{
    for (size_t i = 0; i < outputs->count; i++) {
        writer_add_tick(outputs->writers[i], tick);
        record_losses(outputs, outputs->writers[i], false);
    }
}

int outputs_failure_fd(const struct outputs *outputs)
{
    return outputs->failure_fd;
}

bool outputs_stats(const struct outputs *outputs, size_t index, struct output_stats *stats)
{
    if (index >= outputs->count)
        return false;
    writer_stats(outputs->writers[index], stats);
    return true;
}

static void step_all(struct outputs *outputs, void (*step)(struct writer *writer))
{
    for (size_t i = 0; i < outputs->count; i++)
        step(outputs->writers[i]);
}

static void await_all(struct outputs *outputs, void (*await)(struct writer *writer, int64_t deadline_ns),
                      int64_t timeout_ns)
{
    int64_t deadline_ns = clock_monotonic_ns() + timeout_ns;
    for (size_t i = 0; i < outputs->count; i++)
        await(outputs->writers[i], deadline_ns);
}

bool outputs_stop(struct outputs *outputs, struct error *err)
{
    if (!outputs)
        return true;
    step_all(outputs, writer_hurry);
    await_all(outputs, writer_drain, DRAIN_TIME_NS);
    step_all(outputs, writer_halt);
    await_all(outputs, writer_settle, LAST_WRITE_TIME_NS);
    /* No tick can be lost from here on, so these records are the whole account. */
    for (size_t i = 0; i < outputs->count; i++)
        record_losses(outputs, outputs->writers[i], true);
    step_all(outputs, writer_finish);
    await_all(outputs, writer_join, LAST_RECORDS_TIME_NS);

    bool sound = true;
    for (size_t i = 0; i < outputs->count; i++) {
        struct error later;
        if (writer_free(outputs->writers[i], sound ? err : &later))
            continue;
        if (!sound)
            log_failure(&later);
        sound = false;
    }
    close(outputs->failure_fd);
    schema_unref(outputs->setup.schema);
    free(outputs);
    return sound;
}
