/* Follows the run records, and keeps a bounded account of them. */
#include "run_log.h"

#include "methods.h"
#include "page.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/text.h>
#include <sensor/formats/stored_file.h>

#include <math.h>
#include <sys/param.h>

struct phase_change {
    int64_t time_ms;
    struct logged_phase *phase; /* or NULL */
};

struct entry {
    struct run_log *log;
    struct logged_node *node;
    json_object *record;
    int64_t time_ms;
};

void run_log_clear(struct run_log *log)
{
    zhashx_destroy(&log->by_sensor);
    while (log->nodes) {
        struct logged_node *node = log->nodes;
        log->nodes = node->next;
        buffer_free(&node->changes);
        free(node);
    }
    for (size_t i = 0; i < log->setup_count; i++)
        free(log->setups[i].text);
    for (size_t i = 0; i < log->phase_count; i++)
        free(log->phases[i].name);
    for (size_t i = 0; i < MIN(log->incident_count, MAX_INCIDENTS); i++)
        free(log->incidents[i].text);
}

struct logged_node *run_log_node(struct run_log *log, const char *sensor)
{
    if (!log->by_sensor)
        log->by_sensor = zhashx_new();
    struct logged_node *node = zhashx_lookup(log->by_sensor, sensor);
    if (node || !(node = calloc(1, sizeof *node + strlen(sensor) + 1)))
        return node;
    memcpy(node->sensor, sensor, strlen(sensor) + 1);
    zhashx_insert(log->by_sensor, sensor, node);
    node->next = log->nodes;
    log->node_count++;
    return log->nodes = node;
}

static int64_t time_of(json_object *record, const char *key)
{
    return MIN(MAX(json_object_get_int64(json_member(record, key)), 0), MAX_TIMESTAMP_MS);
}

/* Takes over its text. */
static bool add_incident(struct run_log *log, struct incident incident)
{
    if (!incident.text)
        return false;
    if (log->incident_count < MAX_INCIDENTS)
        log->incidents[log->incident_count] = incident;
    else
        free(incident.text);
    log->incident_count++;
    return true;
}

bool run_log_note_gap(struct run_log *log, const struct logged_node *node, int64_t start_ms, int64_t end_ms)
{
    return add_incident(log, (struct incident){node, start_ms, end_ms, strdup("Gap: there are no readings.")});
}

static bool change_phase(const struct entry *entry, struct logged_phase *phase)
{
    struct buffer *changes = &entry->node->changes;
    if (phase || entry->node->phase || changes->length)
        buffer_add(changes, &(struct phase_change){entry->time_ms, phase}, sizeof(struct phase_change));
    return !changes->failed;
}

static bool note_setup(const struct entry *entry)
{
    struct run_log *log = entry->log;
    struct buffer words = {0};
    methods_describe_run(&words, entry->record);
    auto_free char *text = buffer_take_text(&words);
    if (!text)
        return false;
    size_t i = 0;
    while (i < log->setup_count && strcmp(log->setups[i].text, text) != 0)
        i++;
    if (i == log->setup_count && i < MAX_SETUPS)
        log->setups[log->setup_count++] = (struct logged_setup){steal(text), entry->node, entry->time_ms, 0};
    ++*(i < MAX_SETUPS ? &log->setups[i].run_count : &log->undescribed_count);
    return true;
}

static bool note_start(const struct entry *entry)
{
    struct run_log *log = entry->log;
    struct logged_node *node = entry->node;
    /* Each part of a rotated recording repeats it. */
    if (node->started_ms && node->started_ms == entry->time_ms)
        return true;
    node->started_ms = entry->time_ms;
    node->failed_ms = 0;
    node->run = log->run_count < MAX_RUNS ? &log->runs[log->run_count] : NULL;
    log->run_count++;
    if (node->run)
        *node->run = (struct logged_run){node, shorten(json_text(entry->record, "program"), 80), entry->time_ms,
                                         .end_ms = entry->time_ms};
    return note_setup(entry) && change_phase(entry, NULL);
}

static void note_cost(struct run_log *log, json_object *stop)
{
    double elapsed_ns = json_figure(json_member(stop, "elapsed_ns"));
    double cpu_ns = json_figure(json_member(stop, "cpu_time_ns"));
    double wakeups = json_figure(json_member(stop, "wakeups"));
    if (!(elapsed_ns > 0 && cpu_ns >= 0 && wakeups >= 0))
        return;
    log->costed_count++;
    log->costed_ns += elapsed_ns;
    log->own_cpu_ns += cpu_ns;
    log->own_wakeups += wakeups;
}

static bool note_stop(const struct entry *entry)
{
    note_cost(entry->log, entry->record);
    if (entry->node->run) {
        entry->node->run->stopped = true;
        entry->node->run->end_ms = entry->time_ms;
    }
    return change_phase(entry, NULL);
}

static bool note_exit(const struct entry *entry)
{
    int status = json_object_get_int(json_member(entry->record, "exit_status"));
    entry->log->failed_count += status != 0;
    entry->node->failed_ms = status ? entry->time_ms : 0;
    struct logged_run *run = entry->node->run;
    if (run) {
        run->exited = true;
        run->exit_status = status;
        run->elapsed_ns = json_figure(json_member(entry->record, "elapsed_ns"));
    }
    return change_phase(entry, NULL);
}

static bool note_turn(const struct entry *entry)
{
    entry->log->turn_count++;
    entry->log->failed_turn_count += json_object_get_int(json_member(entry->record, "exit_status")) != 0;
    return change_phase(entry, NULL);
}

/* The count of the phases if it is not among them. */
static size_t phase_named(const struct run_log *log, const char *name)
{
    size_t i = 0;
    while (i < log->phase_count && strcmp(log->phases[i].name, name) != 0)
        i++;
    return i;
}

static bool note_phase(const struct entry *entry)
{
    json_object *totals = json_member(entry->record, "totals");
    size_t i = phase_named(entry->log, json_text(totals, "name"));
    struct exact_phase *exact = i < entry->log->phase_count ? &entry->log->phases[i].exact : NULL;
    if (!exact || (exact->last_node == entry->node && exact->last_ms == entry->time_ms)) /* from a second output */
        return true;
    exact->last_node = entry->node;
    exact->last_ms = entry->time_ms;
    exact->count += json_object_get_uint64(json_member(totals, "count"));
    exact->seconds += json_figure(json_member(totals, "elapsed_ns")) / 1e9;
    exact->cpu_seconds += json_figure(json_member(totals, "cpu_time_ns")) / 1e9;
    json_object *machine = json_member(totals, "machine");
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        const char *name = energy_domains[d].name;
        bool faulty = json_member(json_member(totals, "unmeasured_ns"), name) != NULL;
        exact->joules[d] += faulty ? NAN : json_figure(json_member(json_member(totals, "joules"), name));
        exact->machine_joules[d] += faulty ? NAN : json_figure(json_member(json_member(machine, "joules"), name));
    }
    return true;
}

static bool note_mark(const struct entry *entry)
{
    struct run_log *log = entry->log;
    const char *name = json_text(entry->record, "name");
    size_t i = phase_named(log, name);
    if (i == MAX_PHASES) {
        log->unlisted_mark_count++;
        return change_phase(entry, NULL);
    }
    if (i == log->phase_count && !(log->phases[i].name = strdup(name)))
        return false;
    log->phase_count = MAX(log->phase_count, i + 1);
    log->phases[i].count++;
    return change_phase(entry, &log->phases[i]);
}

/* A fault is recorded again while it lasts, and when it ends. */
static bool note_fault(const struct entry *entry)
{
    json_object *record = entry->record;
    struct domain_place place = domain_place(domain_named(json_text(record, "domain")),
                                             (unsigned)json_object_get_int(json_member(record, "socket")));
    struct incident fault = {entry->node, time_of(record, "from"), entry->time_ms,
                             text_format("Fault of the %s meter of %s: %s.", json_text(record, "domain"), place.text,
                                         json_text(record, "cause"))};
    fault.start_ms = fault.start_ms ? fault.start_ms : fault.end_ms;
    for (size_t i = 0; fault.text && i < MIN(entry->log->incident_count, MAX_INCIDENTS); i++) {
        struct incident *known = &entry->log->incidents[i];
        if (known->node == fault.node && known->start_ms == fault.start_ms && strcmp(known->text, fault.text) == 0) {
            known->end_ms = fault.end_ms;
            free(fault.text);
            return true;
        }
    }
    return add_incident(entry->log, fault);
}

static bool note_moment(const struct entry *entry, char *text)
{
    return add_incident(entry->log, (struct incident){entry->node, entry->time_ms, 0, text});
}

static bool note_drop(const struct entry *entry)
{
    const char *output = json_text(entry->record, "output");
    size_t count = json_object_get_uint64(json_member(entry->record, "count"));
    bool uncertain = json_object_get_boolean(json_member(entry->record, "uncertain"));
    return note_moment(entry, text_format("%s%s %s %zu tick%s: %s.", *output ? "The output " : "Every output", output,
                                          uncertain ? "may have lost" : "lost", count, plural(count),
                                          json_text(entry->record, "reason")));
}

static bool note_uncounted(const struct entry *entry)
{
    size_t count = json_object_get_uint64(json_member(entry->record, "count"));
    return note_moment(entry, text_format("%zu target%s began to go uncounted.", count, plural(count)));
}

static bool note_gpu_use(const struct entry *entry)
{
    int device = json_object_get_int(json_member(entry->record, "device"));
    const char *why = json_text(entry->record, "message");
    bool known = json_object_get_boolean(json_member(entry->record, "known"));
    const char *state = !known ? "not known" : *why ? "in doubt" : "known again";
    return note_moment(entry, text_format("The use of GPU %d is %s%s%s.", device, state, *why ? ": " : "", why));
}

static bool note_suspend(const struct entry *entry)
{
    double seconds = json_figure(json_member(entry->record, "suspended_ns")) / 1e9;
    return note_moment(entry, text_format("The machine had been suspended for %s.", human_in(seconds, "s").text));
}

static bool note_clock_step(const struct entry *entry)
{
    double seconds = json_figure(json_member(entry->record, "step_ns")) / 1e9;
    return note_moment(entry, text_format("The clock was set %s by %s.", seconds < 0 ? "back" : "forward",
                                          human_in(seconds < 0 ? -seconds : seconds, "s").text));
}

static bool note_reload(const struct entry *entry)
{
    return note_moment(entry, strdup("The config was reloaded."));
}

static bool note_overrun(const struct entry *entry)
{
    entry->log->overrun_count++;
    return true;
}

bool run_log_note_record(struct run_log *log, json_object *record)
{
    static const struct {
        const char *type;
        bool (*note)(const struct entry *entry);
    } types[] = {
        {"start", note_start},         {"stop", note_stop},         {"exit", note_exit},
        {"mark", note_mark},           {"meter_fault", note_fault}, {"drop", note_drop},
        {"uncounted", note_uncounted}, {"suspend", note_suspend},   {"clock_step", note_clock_step},
        {"reload", note_reload},       {"overrun", note_overrun},   {"phase", note_phase},
        {"turn", note_turn},           {"gpu_use", note_gpu_use},
    };
    auto_free char *sensor = text_printable(json_text(record, "sensor"));
    const struct entry entry = {log, sensor ? run_log_node(log, sensor) : NULL, record, time_of(record, "timestamp")};
    for (size_t i = 0; entry.node && i < COUNT_OF(types); i++)
        if (strcmp(json_text(record, "type"), types[i].type) == 0)
            return types[i].note(&entry);
    return entry.node != NULL;
}

void run_log_charge(struct run_log *log, struct logged_node *node, int64_t start_ms, int64_t end_ms, double rate,
                    phase_visitor *visit, void *context)
{
    if (node->run && !node->run->stopped)
        node->run->end_ms = end_ms;
    const struct phase_change *changes = (const struct phase_change *)node->changes.data;
    size_t count = node->changes.length / sizeof *changes;
    for (size_t i = 0; i <= count; i++) {
        int64_t until_ms = i < count ? MIN(MAX(changes[i].time_ms, start_ms), end_ms) : end_ms;
        if (node->phase && until_ms > start_ms) {
            node->phase->ms += (double)(until_ms - start_ms);
            node->phase->amount += rate * (double)(until_ms - start_ms) / 1e3;
            node->phase->period_ms = MAX(node->phase->period_ms, (double)node->period_ms);
            visit(context, (size_t)(node->phase - log->phases), start_ms, until_ms);
        }
        start_ms = until_ms;
        node->phase = i < count ? changes[i].phase : node->phase;
    }
    buffer_clear(&node->changes);
}
