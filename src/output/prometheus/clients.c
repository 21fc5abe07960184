/* Closes an old connection for each new one at the limit. A time-out would not do: slow clients can come back. */
#include "clients.h"

#include <netdb.h>
#include <poll.h>
#include <string.h>

static void forget(struct clients *clients, size_t index)
{
    memmove(&clients->each[index], &clients->each[index + 1], (--clients->count - index) * sizeof clients->each[0]);
}

/* The oldest connection of the address that has the most, so that a crowd pushes out its own before a scrape. */
static void make_room(struct clients *clients)
{
    size_t chosen = 0;
    size_t most = 0;
    for (size_t i = 0; i < clients->count; i++) {
        size_t held = 0;
        for (size_t j = i; j < clients->count; j++)
            held += strcmp(clients->each[i].address, clients->each[j].address) == 0;
        if (held > most) {
            most = held;
            chosen = i;
        }
    }
    const struct client *client = &clients->each[chosen];
    log_limited(&clients->log, 1, LOG_LEVEL_WARNING, "all %d HTTP connections are in use; closed one from %s",
                MAX_CONNECTIONS, client->address);
    shutdown(MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, SHUT_RDWR);
    forget(clients, chosen);
}

void client_address(struct MHD_Connection *connection, char address[INET6_ADDRSTRLEN])
{
    const struct sockaddr *peer = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    getnameinfo(peer, peer->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6), address,
                INET6_ADDRSTRLEN, NULL, 0, NI_NUMERICHOST);
}

bool client_has_hung_up(struct MHD_Connection *connection)
{
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    return poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) > 0;
}

void clients_notice(void *context, struct MHD_Connection *connection, void **own,
                    enum MHD_ConnectionNotificationCode event)
{
    (void)own;
    struct clients *clients = context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        for (size_t i = 0; i < clients->count; i++)
            if (clients->each[i].connection == connection)
                forget(clients, i);
        return;
    }
    struct client *client = &clients->each[clients->count++];
    *client = (struct client){.connection = connection};
    client_address(connection, client->address);
    if (clients->count == MAX_CONNECTIONS)
        make_room(clients);
}
