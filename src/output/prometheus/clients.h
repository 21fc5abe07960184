/* The HTTP server's connections, of which one is always free. */
#pragma once

#include <sensor/base/log.h>

#include <microhttpd.h>
#include <netinet/in.h>

enum {
    MAX_CONNECTIONS = 48
};

/* Starts zeroed. The oldest comes first. */
struct clients {
    struct client {
        struct MHD_Connection *connection;
        char address[INET6_ADDRSTRLEN];
    } each[MAX_CONNECTIONS];
    size_t count;
    struct log_limit log;
};

void client_address(struct MHD_Connection *connection, char address[INET6_ADDRSTRLEN]);
bool client_has_hung_up(struct MHD_Connection *connection);

/* For MHD_OPTION_NOTIFY_CONNECTION, with a `struct clients` as its context. */
void clients_notice(void *context, struct MHD_Connection *connection, void **own,
                    enum MHD_ConnectionNotificationCode event);
