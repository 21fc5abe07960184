/* The daemon's side of `sensor status`. All but status_open() accept NULL, and then do nothing. */
#pragma once

#include <sensor/output/outputs.h>

struct status_server;

/* Takes the config's control socket, before the first thread starts. Both arguments outlive it. NULL on failure. */
struct status_server *status_open(const struct config *config, const struct health *health, struct error *err);
/* Once the sampler has stopped. */
void status_close(struct status_server *server);
/* Before a sampler starts. Both stay valid for every status_serve() until the next call. */
void status_begin_run(struct status_server *server, const struct outputs *outputs, const struct schema *schema);

/* For the sampler, which waits here for no more than a copy in memory. Neither keeps its argument. */
void status_note_tick(struct status_server *server, const struct tick *tick);
void status_note_record(struct status_server *server, const char *type, json_object *fields);

/* For the main thread, as control_fd() and control_serve(). The descriptor of NULL is -1. */
int status_fd(const struct status_server *server);
void status_serve(struct status_server *server);
