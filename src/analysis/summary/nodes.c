/* Follows each node through a playback. */
#include "nodes.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/base/timestamp.h>
#include <sensor/formats/stored_file.h>

#include <math.h>
#include <sys/param.h>

enum {
    /* A run's first tick begins within a period of its `start` record, once its counters are open. */
    STARTUP_PERIODS = 2,
    STARTUP_MS = 250,
};

/* A meter that is found, at the end of this span, to have stood still. */
struct freeze {
    struct summary_node *node;
    enum domain domain;
    int64_t start_ms;
    int64_t end_ms;
};

void nodes_clear(struct summary_nodes *nodes)
{
    zhashx_destroy(&nodes->by_sensor);
    buffer_free(&nodes->freezes);
    while (nodes->first) {
        struct summary_node *node = nodes->first;
        nodes->first = node->next;
        buffer_free(&node->runs.spans);
        free(node);
    }
}

struct summary_node *nodes_find(struct summary_nodes *nodes, const char *sensor)
{
    if (!nodes->by_sensor)
        nodes->by_sensor = zhashx_new();
    struct summary_node *node = zhashx_lookup(nodes->by_sensor, sensor);
    if (node || !(node = calloc(1, sizeof *node + strlen(sensor) + 1)))
        return node;
    memcpy(node->sensor, sensor, strlen(sensor) + 1);
    struct summary_node **place = &nodes->first;
    while (*place && strcmp((*place)->sensor, sensor) < 0)
        place = &(*place)->next;
    node->next = *place;
    zhashx_insert(nodes->by_sensor, sensor, node);
    return *place = node;
}

void nodes_rewind(struct summary_nodes *nodes)
{
    for (struct summary_node *node = nodes->first; node; node = node->next) {
        struct summary_node *next = node->next;
        memset(node, 0, offsetof(struct summary_node, runs));
        node->next = next;
    }
    nodes->began_ms = nodes->ended_ms = nodes->last_read_ms = nodes->tick_ms = 0;
    nodes->rewound = true;
}

bool nodes_any_failed(const struct summary_nodes *nodes)
{
    const struct summary_node *node = nodes->first;
    while (node && !node->runs.any_failed)
        node = node->next;
    return node != NULL;
}

static size_t length_of(json_object *list)
{
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

static void note_start(struct summary_node *node, json_object *energy)
{
    static const char *const activities[] = {"cycles", "cache_misses", "cpu_time"};
    node->fitted = json_object_get_boolean(json_object_object_get(energy, "fitted_to_recording"));
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        json_object *domain = json_object_object_get(json_object_object_get(energy, "domains"), energy_domains[d].name);
        struct recorded_basis *recorded = &node->recorded[d];
        *recorded = (struct recorded_basis){.error_percent = NAN};
        for (unsigned i = 0; i < COUNT_OF(activities); i++)
            recorded->activity |= (unsigned)(strcmp(json_text(domain, "basis"), activities[i]) == 0) << i;
        json_object *idle = json_object_object_get(domain, "idle_uw_by_socket");
        for (size_t i = 0; i < length_of(idle); i++)
            recorded->idle_uw += json_object_get_uint64(json_object_array_get_idx(idle, i));
    }
}

static void note_model(struct summary_node *node, json_object *meters)
{
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        double sum = 0;
        unsigned count = 0;
        for (size_t i = 0; i < length_of(meters); i++) {
            json_object *meter = json_object_array_get_idx(meters, i);
            json_object *error = json_object_object_get(meter, "error_percent");
            if (error && domain_named(json_text(meter, "domain")) == d && isfinite(json_object_get_double(error))) {
                sum += json_object_get_double(error);
                count++;
            }
        }
        node->recorded[d].error_percent = count ? sum / count : NAN;
    }
}

/* Only the first record of a fault tells of time that had passed for measured. */
static void note_fault(struct summary_nodes *nodes, struct summary_node *node, json_object *record, int64_t now_ms)
{
    struct freeze found = {node, domain_named(json_text(record, "domain")),
                           json_object_get_int64(json_object_object_get(record, "from")), now_ms};
    if (found.domain == DOMAIN_NONE || strcmp(json_text(record, "cause"), "frozen") != 0)
        return;
    const struct freeze *known = (const struct freeze *)nodes->freezes.data;
    for (size_t i = nodes->freezes.length / sizeof found; i--;)
        if (known[i].node == node && known[i].domain == found.domain && known[i].start_ms == found.start_ms)
            return;
    buffer_add(&nodes->freezes, &found, sizeof found);
}

bool nodes_note_record(struct summary_nodes *nodes, json_object *record)
{
    auto_free char *sensor = text_printable(json_text(record, "sensor"));
    struct summary_node *node = sensor ? nodes_find(nodes, sensor) : NULL;
    if (!node)
        return false;
    const char *type = json_text(record, "type");
    int64_t timestamp_ms = json_object_get_int64(json_object_object_get(record, "timestamp"));
    timestamp_ms = MIN(MAX(timestamp_ms, 0), MAX_TIMESTAMP_MS);
    if (strcmp(type, "start") == 0) {
        note_start(node, json_object_object_get(record, "energy"));
        nodes->any_fitted |= node->fitted;
        nodes->began_ms = nodes->began_ms ? nodes->began_ms : timestamp_ms;
    } else if (strcmp(type, "model") == 0) {
        note_model(node, json_object_object_get(record, "meters"));
    } else if (strcmp(type, "meter_fault") == 0) {
        note_fault(nodes, node, record, timestamp_ms);
    } else if (strcmp(type, "stop") == 0) {
        node->stopped_ms = timestamp_ms;
        nodes->ended_ms = nodes->ended_ms ? MAX(nodes->ended_ms, timestamp_ms) : 0;
    }
    return !nodes->freezes.failed && (nodes->rewound || node_runs_note_record(&node->runs, record, timestamp_ms));
}

bool nodes_note_place(struct summary_nodes *nodes, const struct recording_place *place)
{
    struct summary_node *node = nodes_find(nodes, place->sensor);
    if (!node)
        return false;
    node->period_ms = place->period_ms;
    node->gap_start_ms = place->gap_start_ms;
    node->gap_end_ms = place->gap_end_ms;
    nodes->from_ms = place->from_ms;
    nodes->to_ms = place->to_ms;
    /* Each part of a rotated recording repeats the `start` record, which so tells of the parts that were deleted. */
    if (!nodes->ended_ms &&
        (!nodes->began_ms || place->gap_end_ms - nodes->began_ms <= STARTUP_PERIODS * place->period_ms + STARTUP_MS))
        nodes->began_ms = place->gap_end_ms;
    nodes->ended_ms = MAX(nodes->ended_ms, place->timestamp_ms);
    return true;
}

static int64_t whole_start_ms(const struct summary_nodes *nodes)
{
    return nodes->from_ms == INT64_MIN ? nodes->began_ms : nodes->from_ms;
}

static int64_t whole_end_ms(const struct summary_nodes *nodes)
{
    return nodes->to_ms == INT64_MAX ? nodes->ended_ms : nodes->to_ms;
}

static int64_t step_start_ms(const struct summary_nodes *nodes, int64_t end_ms)
{
    if (nodes->every_tick)
        return end_ms - nodes->tick_ms;
    return nodes->every_ms ? MAX(end_ms - nodes->every_ms, nodes->from_ms) : whole_start_ms(nodes);
}

/* How much of the gap before the node's latest tick lies after that time. */
static int64_t gap_after_ms(const struct summary_node *node, int64_t start_ms)
{
    int64_t length_ms = node->gap_end_ms - MAX(node->gap_start_ms, start_ms);
    /* Before a node's first tick, less than half a period is jitter. */
    return length_ms > (node->gap_start_ms == INT64_MIN ? node->period_ms / 2 : 0) ? length_ms : 0;
}

void nodes_note_tick(struct summary_nodes *nodes, struct summary_node *node, const struct tick *tick, int64_t end_ms)
{
    nodes->tick_ms = MAX(nodes->tick_ms, (int64_t)((tick->interval_ns + NS_PER_MS / 2) / NS_PER_MS));
    node->lacking_ms += gap_after_ms(node, step_start_ms(nodes, end_ms));
    if (!nodes->last_read_ms)
        nodes->first_read_ms = gap_after_ms(node, whole_start_ms(nodes)) ? node->gap_end_ms : INT64_MIN;
    node->until_ms = nodes->last_read_ms = tick->timestamp_ms;
}

/* A tick is never split, so the time after a node's last one is lacking only if another should have ended in it. */
static int64_t lacking_end_ms(const struct summary_node *node, int64_t end_ms)
{
    int64_t rest_ms = end_ms - node->until_ms;
    return rest_ms >= node->period_ms || node->stopped_ms == node->until_ms ? rest_ms : 0;
}

void nodes_close_step(struct summary_nodes *nodes, int64_t end_ms)
{
    int64_t start_ms = step_start_ms(nodes, end_ms);
    end_ms = nodes->every_ms || nodes->every_tick ? MIN(end_ms, nodes->to_ms) : whole_end_ms(nodes);
    nodes->window_ms = MAX(end_ms - start_ms, 0);
    for (struct summary_node *node = nodes->first; node; node = node->next) {
        bool read = node->until_ms && (node->until_ms > start_ms || !nodes->every_ms);
        if (nodes->every_tick)
            node->lacking_ms = node->until_ms == end_ms ? 0 : nodes->window_ms;
        else
            node->lacking_ms =
                read ? MIN(node->lacking_ms + lacking_end_ms(node, end_ms), nodes->window_ms) : nodes->window_ms;
    }
    const struct freeze *freezes = (const struct freeze *)nodes->freezes.data;
    for (size_t i = 0; i < nodes->freezes.length / sizeof *freezes; i++) {
        struct summary_node *node = freezes[i].node;
        int64_t since_ms = MAX(freezes[i].start_ms, start_ms);
        if (freezes[i].end_ms > end_ms && node->until_ms > since_ms)
            node->frozen_ms[freezes[i].domain] = MAX(node->frozen_ms[freezes[i].domain], node->until_ms - since_ms);
    }
}

void nodes_begin_step(struct summary_nodes *nodes)
{
    nodes->tick_ms = 0;
    for (struct summary_node *node = nodes->first; node; node = node->next) {
        node->lacking_ms = 0;
        memset(node->frozen_ms, 0, sizeof node->frozen_ms);
        memset(node->bare_ns, 0, sizeof node->bare_ns);
    }
}

void nodes_warn(const struct summary_nodes *nodes)
{
    bool ends_early = true;
    for (const struct summary_node *node = nodes->first; node; node = node->next) {
        if (!node->until_ms && !node->excluded)
            log_warning("%s has no readings in the window", node->sensor);
        else if (node->until_ms)
            ends_early &= lacking_end_ms(node, whole_end_ms(nodes)) > 0;
    }
    if (nodes->first_read_ms > whole_start_ms(nodes))
        log_warning("there are no readings from %s to %s: totals lack that time",
                    timestamp_text(whole_start_ms(nodes)).text, timestamp_text(nodes->first_read_ms).text);
    if (ends_early)
        log_warning("there are no readings from %s to %s: totals lack that time",
                    timestamp_text(nodes->last_read_ms).text, timestamp_text(whole_end_ms(nodes)).text);
}
