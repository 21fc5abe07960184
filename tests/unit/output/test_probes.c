/* What /healthz and /readyz answer in states that a running sensor cannot be made to hold. */
#include "unit.h"

#ifdef SENSOR_WITH_HTTP

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/output/outputs.h>

#include <arpa/inet.h>
#include <string.h>

static struct sockaddr_in address = {.sin_family = AF_INET};

static long status_of(const char *path)
{
    auto_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    dprintf(fd, "GET %s HTTP/1.0\r\n\r\n", path);
    char line[sizeof "HTTP/1.1 200"] = "";
    assert_int_equal(recv(fd, line, sizeof line - 1, MSG_WAITALL), sizeof line - 1);
    return strtol(line + strlen("HTTP/1.1 "), NULL, 10);
}

#define expect(healthz, readyz)                                                                                        \
    (assert_int_equal(status_of("/healthz"), healthz), assert_int_equal(status_of("/readyz"), readyz))

TEST(probes_follow_the_state_of_sampling)
{
    /* Bound but not listening, it keeps the port from others and still lets the server have it. */
    auto_close int reserved = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    assert_int_equal(setsockopt(reserved, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    assert_int_equal(bind(reserved, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(getsockname(reserved, (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);

    struct config config = {.period_ms = 1000,
                            .http = {.enabled = true, .address = (char *)"127.0.0.1", .port = ntohs(address.sin_port)}};
    struct health health = {0};
    struct schema *schema = schema_new("test");
    struct error err;
    struct outputs *outputs = outputs_new(&(struct outputs_setup){&config, schema, &health, 4096}, &err);
    assert_true(outputs && outputs_add_configured(outputs, &err));

    expect(200, 503);
    health.started_ns = clock_monotonic_ns() - 9 * NS_PER_S;
    expect(503, 503);
    health.last_tick_ns = clock_monotonic_ns();
    expect(200, 200);
    health.failing_targets = 1;
    expect(200, 503);
    health.targets = 1;
    expect(200, 200);
    health.last_tick_ns = clock_monotonic_ns() - 8 * NS_PER_S;
    expect(503, 503);

    assert_true(outputs_stop(outputs, &err));
    schema_unref(schema);
}

#else

TEST(probes_follow_the_state_of_sampling)
{
    skip();
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(probes_follow_the_state_of_sampling)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
