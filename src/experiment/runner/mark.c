/* Sends and reads a mark, with what it has cost to send. */
#include <sensor/experiment/mark.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/files.h>
#include <sensor/base/json.h>
#include <sensor/daemon/control.h>
#include <sensor/experiment/runner.h>

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

enum {
    MAX_SCHEDSTAT_BYTES = 256
};

bool mark_check_name(const char *name, struct error *err)
{
    if (!*name)
        return error_set(err, STATUS_INVALID, "a phase needs a name");
    return strlen(name) <= RUNNER_MAX_NAME_BYTES ||
           error_set(err, STATUS_INVALID, "the name of the phase is over the limit of %d bytes", RUNNER_MAX_NAME_BYTES);
}

static uint64_t own_waited_ns(void)
{
    struct error ignored;
    auto_free char *text = file_read(AT_FDCWD, "/proc/self/schedstat", MAX_SCHEDSTAT_BYTES, NULL, &ignored);
    const char *second = text ? strchr(text, ' ') : NULL;
    return second ? strtoull(second, NULL, 10) : 0;
}

bool mark_send(const char *name, struct error *err)
{
    const char *path = getenv(CONTROL_VARIABLE);
    if (!path || !*path)
        return true;
    auto_close int fd = control_connect(path, err);
    if (fd < 0)
        return err->cause == ENOENT;
    auto_json json_object *request = json_object_new_object();
    json_set_text(request, "request", MARK_REQUEST);
    json_set(request, "name", json_object_new_string(name));
    /* A fork has no children yet, and a shell that runs its last command without one mostly has. */
    struct rusage children = {0};
    getrusage(RUSAGE_CHILDREN, &children);
    json_set(request, "reused", json_object_new_boolean(children.ru_minflt > 0));
    json_set_u64(request, "waited_ns", own_waited_ns());
    json_set_u64(request, "cpu_ns", (uint64_t)clock_process_cpu_ns());
    json_set_u64(request, "sent_ns", (uint64_t)clock_monotonic_ns());
    auto_json json_object *reply = control_ask(fd, request, err);
    return reply || err->cause == ENOENT;
}

static int64_t time_of(json_object *request, const char *key)
{
    int64_t time_ns = json_object_get_int64(json_object_object_get(request, key));
    return MAX(0, MIN(time_ns, INT64_MAX / 4));
}

bool mark_parse(json_object *request, struct mark *mark, struct error *err)
{
    *mark = (struct mark){json_text(request, "name"), time_of(request, "sent_ns"), time_of(request, "cpu_ns"),
                          time_of(request, "waited_ns"),
                          json_object_get_boolean(json_object_object_get(request, "reused"))};
    return mark_check_name(mark->name, err);
}
