/* Notes what passes from the sampler to the outputs, and serves it on the control socket. */
#include "status.h"

#include "answer.h"
#include "problems.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>
#include <sensor/daemon/control.h>
#include <sensor/sources/counters.h>

#include <string.h>

struct status_server {
    struct status_subject subject;
    struct control *control;
    pthread_mutex_t lock; /* of the notes */
    struct status_notes notes;
};

static bool serve_status(void *context, UNUSED json_object *request, json_object *reply, UNUSED struct error *err)
{
    struct status_server *server = context;
    pthread_mutex_lock(&server->lock);
    struct status_notes notes = server->notes;
    pthread_mutex_unlock(&server->lock);
    status_answer(&server->subject, &notes, reply);
    return true;
}

struct status_server *status_open(const struct config *config, const struct health *health, struct error *err)
{
    static const struct control_request requests[] = {{STATUS_REQUEST, serve_status}};
    auto_free struct status_server *server = allocate(sizeof *server, err);
    if (!server)
        return NULL;
    server->subject = (struct status_subject){config, health, .started_ns = clock_monotonic_ns()};
    pthread_mutex_init(&server->lock, NULL);
    auto_free char *path = control_prepare_place(config->control.path, err);
    if (!path || !(server->control = control_open(path, requests, COUNT_OF(requests), server, err))) {
        error_suffix(err, "set \"control\" to another path, or to false");
        return NULL;
    }
    problems_keep();
    log_info("answering `sensor status` at %s", path);
    return steal(server);
}

void status_close(struct status_server *server)
{
    if (server)
        control_close(server->control);
    free(server);
}

void status_begin_run(struct status_server *server, const struct outputs *outputs, const struct schema *schema)
{
    if (!server)
        return;
    server->subject.outputs = outputs;
    server->subject.schema = schema;
    lock_scope(&server->lock);
    server->notes.fault_count = 0;
    memset(server->notes.faults, 0, sizeof server->notes.faults);
}

void status_note_tick(struct status_server *server, const struct tick *tick)
{
    if (!server)
        return;
    struct basis basis = basis_of_tick(tick);
    lock_scope(&server->lock);
    basis_add(&server->notes.whole, &basis);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        if (basis.domains[d].methods)
            server->notes.latest.domains[d] = basis.domains[d];
}

/* Its meter's own place, or a new one, or that of a fault which is over. NULL if every place tells of a failure. */
static struct noted_fault *place_of(struct status_notes *notes, const struct noted_fault *fault)
{
    struct noted_fault *over = NULL;
    for (struct noted_fault *each = notes->faults; each < notes->faults + notes->fault_count; each++) {
        if (each->socket == fault->socket && strcmp(each->domain, fault->domain) == 0 &&
            strcmp(each->source, fault->source) == 0)
            return each;
        if (!each->ongoing)
            over = each;
    }
    return notes->fault_count < MAX_NOTED_FAULTS ? &notes->faults[notes->fault_count++] : over;
}

static void note_fault(struct status_server *server, json_object *fields)
{
    const char *cause = json_text(fields, "cause");
    struct noted_fault fault = {
        .socket = (unsigned)json_object_get_int(json_object_object_get(fields, "socket")),
        .ongoing = json_object_get_boolean(json_object_object_get(fields, "ongoing")),
        /* A late reading still brings its energy, and a sleeping machine has none to measure. */
        .harmless = strcmp(cause, FAULT_LATE) == 0 || strcmp(cause, FAULT_SUSPEND) == 0,
        .noted_ns = clock_monotonic_ns(),
    };
    snprintf(fault.domain, sizeof fault.domain, "%s", json_text(fields, "domain"));
    snprintf(fault.source, sizeof fault.source, "%s", json_text(fields, "source"));
    snprintf(fault.message, sizeof fault.message, "%s", json_text(fields, "message"));
    lock_scope(&server->lock);
    struct noted_fault *place = place_of(&server->notes, &fault);
    if (place && place->ongoing && fault.ongoing)
        fault.noted_ns = place->noted_ns;
    if (place)
        *place = fault;
}

void status_note_record(struct status_server *server, const char *type, json_object *fields)
{
    if (server && strcmp(type, "meter_fault") == 0) {
        note_fault(server, fields);
    } else if (server && strcmp(type, "drop") == 0) {
        lock_scope(&server->lock);
        server->notes.lost_tick_ns = clock_monotonic_ns();
    }
}

int status_fd(const struct status_server *server)
{
    return server ? control_fd(server->control) : -1;
}

void status_serve(struct status_server *server)
{
    if (server)
        control_serve(server->control);
}
