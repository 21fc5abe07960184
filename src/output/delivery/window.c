/* Decides where a sum of ticks ends, and describes it. */
#include "window.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/base/threads.h>
#include <sensor/data/tick_merge.h>
#include <sensor/formats/stored.h>
#include <sensor/formats/summed.h>

#include <json-c/json_tokener.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* A sum is copied whenever a target joins it, and on the sampler's thread. */
    MAX_SUM_BYTES = 16 * 1024 * 1024,
    /* About what the name and metadata of a target take, which the sum keeps alive. */
    TARGET_BYTES = 1024,
};

struct window {
    struct window_setup setup;
    pthread_mutex_t lock;
    struct tick_sum sum;
    struct summed summed;
    int64_t end_ms;    /* of the open sum */
    int64_t passed_ms; /* the timestamp of the last that was passed on */
    struct log_limit crowded_log;
};

struct window *window_new(const struct window_setup *setup)
{
    struct window *window = malloc(sizeof *window);
    if (window)
        *window = (struct window){.setup = *setup, .lock = PTHREAD_MUTEX_INITIALIZER};
    return window;
}

void window_free(struct window *window)
{
    if (window)
        tick_unref(tick_sum_take(&window->sum));
    free(window);
}

/* An overrun inside it does no harm: only a sum that lacks time, or has that of its neighbour, is irregular. */
static bool is_irregular(const struct window *window, const struct tick *tick)
{
    int64_t excess_ns = (int64_t)tick->interval_ns - (int64_t)window->setup.every_ms * NS_PER_MS;
    return tick->irregular || window->summed.until_ms != window->end_ms ||
           2 * llabs(excess_ns) > (int64_t)window->setup.period_ms * NS_PER_MS;
}

/* A sum that is `cut` short of its end is stamped like its last tick. */
static void pass_on(struct window *window, bool cut)
{
    if (!window->sum.tick)
        return;
    const struct window_setup *setup = &window->setup;
    window->passed_ms = cut ? MAX(window->summed.until_ms, window->passed_ms + 1) : window->end_ms;
    struct tick *tick = tick_sum_take(&window->sum);
    if (tick) {
        tick->timestamp_ms = window->passed_ms;
        tick->irregular = window->summed.irregular = is_irregular(window, tick);
    }
    auto_json json_object *record = tick ? summed_describe(&window->summed, tick) : NULL;
    const char *json =
        record ? json_object_to_json_string_ext(record, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
    if (json)
        setup->on_tick(setup->context, tick, json);
    else
        setup->on_loss(setup->context, window->passed_ms);
    tick_unref(tick);
    window->summed = (struct summed){0};
}

/* Only targets that have ended can make a sum grow without bound. */
static bool is_crowded(const struct window *window, const struct tick *latest)
{
    const struct tick *sum = window->sum.tick;
    return sum->report_count > 2 * latest->report_count &&
           sum->size_bytes + sum->report_count * TARGET_BYTES > MIN(window->setup.queue_bytes, MAX_SUM_BYTES);
}

void window_add_tick(struct window *window, const struct tick *tick)
{
    const struct window_setup *setup = &window->setup;
    lock_scope(&window->lock);
    if (window->sum.tick && (tick->timestamp_ms > window->end_ms || tick->schema != window->sum.tick->schema))
        pass_on(window, tick->timestamp_ms <= window->end_ms);
    int64_t every_ms = (int64_t)setup->every_ms;
    window->end_ms = (MAX(tick->timestamp_ms, window->passed_ms + 1) + every_ms - 1) / every_ms * every_ms;
    if (!tick_sum_add(&window->sum, tick)) {
        setup->on_loss(setup->context, tick->timestamp_ms);
        return;
    }
    struct basis basis = basis_of_tick(tick);
    basis_add(&window->summed.basis, &basis);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        window->summed.has_basis |= basis.domains[d].methods != 0;
    window->summed.ticks++;
    window->summed.until_ms = tick->timestamp_ms;
    if (tick->timestamp_ms == window->end_ms) {
        pass_on(window, false);
    } else if (is_crowded(window, tick)) {
        log_limited(&window->crowded_log, 1, LOG_LEVEL_INFO,
                    "output %s: a sum is written early, as its %zu targets take too much memory; nothing is lost",
                    setup->label, window->sum.tick->report_count);
        pass_on(window, true);
    }
}

void window_add_record(struct window *window, const char *json)
{
    const struct window_setup *setup = &window->setup;
    auto_json json_object *record = json_tokener_parse(json);
    const char *type = json_text(record, "type");
    bool starts = strcmp(type, "start") == 0;
    lock_scope(&window->lock);
    /* Readers need a tick's records to follow those of earlier ticks. */
    if (record_keeps_time(type) && json_object_get_int64(json_object_object_get(record, "timestamp")) > window->end_ms)
        pass_on(window, false);
    if (starts || strcmp(type, "stop") == 0)
        pass_on(window, true);
    auto_free char *extended = starts ? text_format("%.*s,\"every_ms\":%llu}", (int)strlen(json) - 1, json,
                                                    (unsigned long long)setup->every_ms)
                                      : NULL;
    setup->on_record(setup->context, extended ? extended : json);
}

void window_close(struct window *window)
{
    lock_scope(&window->lock);
    pass_on(window, true);
}
