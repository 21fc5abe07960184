/* sensor explain: what the rules make of a cgroup path. */
#include "commands.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/paths.h>
#include <sensor/base/text.h>
#include <sensor/discovery/discovery.h>

#include <string.h>

static const char help[] =
    "Usage: sensor explain [-c FILE] PATH...\n"
    "\n"
    "Says which target would count a process in each cgroup, by which rule, and with what metadata.\n"
    "PATH is a path below the base path, a directory of the mounted hierarchy, or a line of /proc/PID/cgroup.\n"
    "It need not exist.\n";

static const char *strip_base(const char *typed, const struct hierarchy *hierarchy, struct error *err)
{
    /* NUMBER:CONTROLLERS:PATH, where the path starts at the root of the hierarchy. */
    size_t digits = strspn(typed, "0123456789");
    const char *colon = digits && typed[digits] == ':' ? strstr(typed + digits + 1, ":/") : NULL;
    const char *path = colon ? colon + 1 : typed;
    if (path_below(path, "/..")) {
        error_set(err, STATUS_INVALID,
                  "%s: a path that starts with \"/..\" was read inside a cgroup namespace, such as a container's, and "
                  "names a cgroup outside it without saying where; read /proc/PID/cgroup on the host, or give the "
                  "cgroup's directory",
                  typed);
        return NULL;
    }
    if (!hierarchy)
        return path;
    const char *rest = path_below(path, colon ? hierarchy->place : hierarchy->base);
    if (rest || (!colon && !path_below(path, "/sys/fs/cgroup")))
        return rest ? rest : path;
    error_set(err, STATUS_INVALID, "%s is not below the base path %s", typed, hierarchy->base);
    return NULL;
}

static bool normalize(const char *typed, const struct hierarchy *hierarchy, struct buffer *path, struct error *err)
{
    if (strlen(typed) >= PATH_MAX)
        return error_set(err, STATUS_INVALID, "a path is longer than the limit of %d bytes", PATH_MAX - 1);
    const char *part = strip_base(typed, hierarchy, err);
    if (!part)
        return false;
    for (size_t length = 0; *(part += strspn(part, "/")); part += length) {
        length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return error_set(err, STATUS_INVALID, "%s: a cgroup path cannot hold \"..\"", typed);
        if (length > 1 || *part != '.')
            buffer_printf(path, "/%.*s", (int)length, part);
    }
    if (!path->length)
        buffer_add_char(path, '/');
    return buffer_text(path) || error_no_memory(err);
}

static void format(const char *path, const struct explanation *explanation, struct buffer *out)
{
    const struct target *target = explanation->target;
    text_add_printable(out, path);
    buffer_printf(out, "\n  target: %s\n  reason: ", target ? target->spec.name : "none");
    text_add_printable(out, explanation->reason);
    buffer_add_char(out, '\n');
    for (size_t i = 0; target && i < target->metadata.count; i++)
        buffer_printf(out, "  %s: %s\n", target->metadata.pairs[i].key, target->metadata.pairs[i].value);
}

static bool explain(struct snapshot *snapshot, const struct hierarchy *hierarchy, const char *typed, struct error *err)
{
    auto_buffer struct buffer path = {0};
    auto_buffer struct buffer out = {0};
    __attribute__((cleanup(explanation_clear))) struct explanation explanation = {0};
    if (!normalize(typed, hierarchy, &path, err) || !snapshot_explain(snapshot, path.data, &explanation, err))
        return false;
    format(path.data, &explanation, &out);
    if (!buffer_text(&out))
        return error_no_memory(err);
    return (fputs(out.data, stdout) >= 0 && fflush(stdout) == 0) ||
           error_set_errno(err, STATUS_FAILED, "cannot write to standard output");
}

int command_explain(int argc, char **argv)
{
    const struct command_syntax syntax = {
        .help = help, .takes_operands = true, .common = FLAGS_CONFIG | FLAGS_BASEPATH | FLAGS_LABEL};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_begin(&invocation, argc, argv, &syntax, &status))
        return status;
    const struct arguments *arguments = &invocation.arguments;
    if (!arguments->operand_count) {
        log_error("expected a cgroup path, like /system.slice/cron.service; see --help");
        return STATUS_INVALID;
    }

    /* Rules for another machine can be tried out on this one. */
    struct error err;
    struct hierarchy found;
    const struct hierarchy *hierarchy = &found;
    if (!hierarchy_find(invocation.config->cgroup_basepath, &found, &err)) {
        log_warning("going by the rules alone: %s", err.message);
        hierarchy = NULL;
    }
    struct snapshot *snapshot = snapshot_take(invocation.config, hierarchy, &err);
    bool explained = snapshot;
    for (size_t i = 0; explained && i < arguments->operand_count; i++)
        explained = explain(snapshot, hierarchy, arguments->operands[i], &err);
    snapshot_free(snapshot);
    return explained ? STATUS_OK : log_failure(&err);
}
