/*
 * The control socket. A client sends one line of JSON, {"request": NAME, ...}, and gets one back, which has "error" if
 * the request failed. Only the sensor's own user and root are served. For one thread, which no client can hold up.
 */
#pragma once

#include <sensor/base/error.h>

#include <json-c/json_object.h>

#define CONTROL_VARIABLE "SENSOR_CONTROL"
#define STATUS_REQUEST "status"

struct control_request {
    const char *name;
    /* Adds its answer to `reply`, which is an object. */
    bool (*serve)(void *context, json_object *request, json_object *reply, struct error *err);
};

struct control;

/* Listens at `path`, where only a socket that nobody listens on is replaced. The table outlives it. NULL on failure. */
struct control *control_open(const char *path, const struct control_request *requests, size_t request_count,
                             void *context, struct error *err);
/* Removes the socket, unless something else has taken its place. Accepts NULL. */
void control_close(struct control *control);
/* Readable when control_serve() has something to do. */
int control_fd(const struct control *control);
/* Does what can be done without waiting. */
void control_serve(struct control *control);

/* Makes the directory for `path`, or with NULL that of this user's usual place. Returns the path to free, or NULL. */
char *control_prepare_place(const char *path, struct error *err);
/* As control_connect(), to this user's own sensor, or failing that to the machine's. The error names the place. */
int control_connect_usual(struct error *err);

/* For a client: a connection for the caller to close, or -1. The cause is ENOENT if no sensor listens there. */
int control_connect(const char *path, struct error *err);
/* Returns the reply for the caller to own. NULL if the sensor refuses, or goes away (ENOENT), or takes over 10 s. */
json_object *control_ask(int fd, json_object *request, struct error *err);
