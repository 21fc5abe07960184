/* Reads a socket output's address. No message shows it, as it may be another output's URI with a password. */
#include "parts.h"

#include <sensor/base/parse.h>

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>
#include <sys/un.h>

#define HOST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

static char *skip_prefix(char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

/* A zone, as in fe80::1%eth0, may follow. */
static bool is_ipv6(const char *host)
{
    char bare[INET6_ADDRSTRLEN + 1];
    struct in6_addr address;
    size_t length = strcspn(host, "%");
    snprintf(bare, sizeof bare, "%.*s", (int)length, host);
    const char *zone = host[length] ? host + length + 1 : "";
    return inet_pton(AF_INET6, bare, &address) == 1 && !zone[strspn(zone, HOST_CHARACTERS)];
}

/* Cuts "HOST", "HOST:PORT" or "[IPV6]:PORT" apart in place. Returns the host, or NULL. */
static char *split_host(char *text, const char **port)
{
    if (is_ipv6(text))
        return text;
    bool bracketed = *text == '[';
    char *host = text + bracketed;
    char *end = bracketed ? strchr(host, ']') : host + strspn(host, HOST_CHARACTERS);
    if (!end || end == host || end - host > MAX_NAME_BYTES)
        return NULL;
    const char *rest = end + bracketed;
    if (*rest && *rest != ':')
        return NULL;
    *port = *rest ? rest + 1 : NULL;
    *end = '\0';
    return !bracketed || is_ipv6(host) ? host : NULL;
}

static bool finish_tcp(struct output_config *output, struct error *err)
{
    char *text = skip_prefix(skip_prefix(output->uri, "http://"), "tcp://");
    if (*text && text[strlen(text) - 1] == '/')
        text[strlen(text) - 1] = '\0';
    const char *port_text = NULL;
    const char *host = split_host(text, &port_text);
    uint64_t port = output->port;
    if (!host || (port_text && (!parse_u64(port_text, &port, err) || !port || port > MAX_PORT)))
        return error_set(err, STATUS_INVALID,
                         "uri: expected HOST, HOST:PORT, [IPV6]:PORT or unix:PATH; a socket output is plain TCP, "
                         "without TLS or credentials");
    if (!port)
        return error_set(err, STATUS_INVALID, "expected \"port\" (or -P) beside the host");
    if (output->port && output->port != port)
        return error_set(err, STATUS_INVALID, "\"uri\" names port %u but \"port\" is %u; keep one", (unsigned)port,
                         output->port);
    output->port = (unsigned)port;
    memmove(output->uri, host, strlen(host) + 1);
    return true;
}

bool socket_address_finish(struct output_config *output, struct error *err)
{
    if (!output->uri == !output->path)
        return error_set(err, STATUS_INVALID,
                         "expected either \"uri\" (or -U) for a host, or \"path\" for a Unix socket");
    if (output->uri) {
        field_trim(output->uri);
        const char *path = skip_prefix(output->uri, "unix:");
        if (path == output->uri && *path != '/')
            return finish_tcp(output, err);
        if (strncmp(path, "//", 2) == 0)
            path += 2;
        memmove(output->uri, path, strlen(path) + 1);
        output->path = steal(output->uri);
    }
    size_t most = sizeof((struct sockaddr_un){0}).sun_path - 1;
    if (!*output->path || strlen(output->path) > most)
        return error_set(err, STATUS_INVALID, "expected a Unix socket's path of 1 to %zu bytes", most);
    return !output->port || error_set(err, STATUS_INVALID, "a Unix socket has no \"port\"; remove it");
}
