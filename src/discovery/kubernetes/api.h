/* Requests to the API server. One thread makes them, and any may interrupt. */
#pragma once

#include <sensor/config/config.h>

struct pods_api;

/* Takes the next bytes of a body with status 200. False ends the request, which then counts as a success. */
typedef bool pods_api_reader(void *context, const char *bytes, size_t size);

struct pods_request {
    const char *parameters; /* of the query, beside the choice of this node */
    const char *cursor_key; /* one more parameter, whose value is escaped; left out if that is NULL */
    const char *cursor;
    long timeout_s;
    pods_api_reader *read;
    void *context;
};

/* Borrows the config. Fails with STATUS_UNSUPPORTED if the server's address, the token or the CA is missing. */
struct pods_api *pods_api_new(const struct kubernetes_config *config, struct error *err);
/* Accepts NULL. */
void pods_api_free(struct pods_api *api);

/* Asks for this node's pods. The cause is ESTALE if the server no longer serves that version or page. */
bool pods_api_get(struct pods_api *api, const struct pods_request *request, struct error *err);
void pods_api_sleep(struct pods_api *api, int64_t duration_ns);
/* Ends the request or sleep under way, and every later one. */
void pods_api_interrupt(struct pods_api *api);
bool pods_api_interrupted(const struct pods_api *api);
