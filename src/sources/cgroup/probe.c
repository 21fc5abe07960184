/* Finds an event's file in the v2 hierarchy or a v1 one, and parses it. */
#include "probe.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/files.h>
#include <sensor/base/text.h>
#include <sensor/host/own_limits.h>

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define US_PER_SECOND 1000000U

enum {
    MAX_TRIAL_BYTES = 1 << 16
};

/* The number after `word` and `separator`, where the word starts the line or follows a space. */
static bool number_after(const char *line, const char *end, const char *word, char separator, uint64_t *value)
{
    size_t length = strlen(word);
    for (const char *at = line; (at = memmem(at, (size_t)(end - at), word, length)); at++) {
        if ((at == line || at[-1] == ' ') && at[length] == separator && isdigit((unsigned char)at[length + 1])) {
            *value = strtoull(at + length + 1, NULL, 10);
            return true;
        }
    }
    return false;
}

static bool parse_line(const struct probe *probe, const char *line, const char *end, uint64_t *value)
{
    switch (probe->layout) {
    case LAYOUT_NUMBER:
        *value = strtoull(line, NULL, 10);
        return isdigit((unsigned char)*line);
    case LAYOUT_PRESSURE:
        return strncmp(line, probe->key, strlen(probe->key)) == 0 && number_after(line, end, "total", '=', value);
    default:
        return number_after(line, end, probe->key, probe->layout == LAYOUT_DEVICES ? '=' : ' ', value);
    }
}

bool probe_parse(const struct probe *probe, const char *text, uint64_t *value)
{
    /* A device is listed only once it has been used. */
    bool by_device = probe->layout == LAYOUT_DEVICES || probe->layout == LAYOUT_DEVICE_LINES;
    bool found = false;
    uint64_t total = 0;
    for (const char *line = text; *line && (by_device || !found);) {
        const char *end = strchrnul(line, '\n');
        uint64_t part = 0;
        if (parse_line(probe, line, end, &part)) {
            total += part;
            found = true;
        }
        line = end + (*end != '\0');
    }
    *value = (uint64_t)((__uint128_t)total * probe->multiplier / probe->divisor);
    return found || by_device;
}

static void take_name(struct probe *probe, const char *name)
{
    size_t length = strcspn(name, ":");
    snprintf(probe->file, sizeof probe->file, "%.*s", (int)length, name);
    snprintf(probe->controller, sizeof probe->controller, "%.*s", (int)strcspn(name, "."), name);
    probe->key = name + length + (name[length] != '\0');
    probe->layout = !*probe->key                              ? LAYOUT_NUMBER
                    : strstr(name, ".pressure:")              ? LAYOUT_PRESSURE
                    : strcmp(probe->controller, "io") == 0    ? LAYOUT_DEVICES
                    : strcmp(probe->controller, "blkio") == 0 ? LAYOUT_DEVICE_LINES
                                                              : LAYOUT_KEYS;
}

static char *read_trial(const char *directory, const char *file)
{
    struct error ignored;
    auto_free char *path = text_format("%s/%s", directory, file);
    return path ? file_read(AT_FDCWD, path, MAX_TRIAL_BYTES, NULL, &ignored) : NULL;
}

static bool offers_controller(const char *top, const char *controller)
{
    auto_free char *list = read_trial(top, "cgroup.controllers");
    for (char *rest = list; rest;)
        if (strcmp(strsep(&rest, " \n"), controller) == 0)
            return true;
    return false;
}

static bool place_on_v2(struct probe *probe, const struct hierarchy *hierarchy, char *base, char *top,
                        struct error *err)
{
    const char *v1_controller = strcmp(probe->controller, "io") == 0 ? "blkio" : probe->controller;
    bool mounted = hierarchy_find_sibling(hierarchy, NULL, base, top);
    if (mounted && (!*probe->controller || offers_controller(top, probe->controller)))
        return true;
    if (!probe->event->v1_name && (!mounted || hierarchy_find_sibling(hierarchy, v1_controller, base, top)))
        return error_set(err, STATUS_UNSUPPORTED,
                         "cgroup v1 has no such figure; leave it out, or boot with systemd.unified_cgroup_hierarchy=1");
    return error_set(err, STATUS_UNSUPPORTED,
                     "no mounted cgroup hierarchy has the %s controller; in a container mount the host's "
                     "/sys/fs/cgroup, and on a host see cgroup_disable and cgroup_enable on the kernel's command line",
                     *probe->controller ? v1_controller : "cpuacct");
}

static bool place_on_v1(struct probe *probe, const struct hierarchy *hierarchy, char *base, char *top)
{
    const struct cgroup_event *event = probe->event;
    struct probe old = *probe;
    take_name(&old, event->v1_name);
    if (!hierarchy_find_sibling(hierarchy, old.controller, base, top))
        return false;
    *probe = old;
    probe->on_v1 = true;
    probe->multiplier = event->v1_unit == V1_CLOCK_TICKS ? US_PER_SECOND : 1;
    probe->divisor = event->v1_unit == V1_CLOCK_TICKS   ? (uint64_t)sysconf(_SC_CLK_TCK)
                     : event->v1_unit == V1_NANOSECONDS ? NS_PER_US
                                                        : 1;
    return true;
}

/* The top of a hierarchy lacks some files, and on v2 the keys of cpu.stat that a controller adds. */
static bool is_in_kernel(const struct probe *probe, struct error *err)
{
    bool pressure = probe->layout == LAYOUT_PRESSURE;
    char resource[16];
    snprintf(resource, sizeof resource, "%.*s", (int)strcspn(probe->file, "."), probe->file);
    auto_free char *text = pressure ? read_trial("/proc/pressure", resource) : read_trial(probe->top, probe->file);
    uint64_t value = 0;
    if (pressure && !text)
        return error_set(err, STATUS_UNSUPPORTED, "this kernel keeps no %s pressure; it needs %s", resource,
                         strcmp(resource, "irq") == 0 ? "CONFIG_IRQ_TIME_ACCOUNTING, and Linux 6.1"
                                                      : "CONFIG_PSI, and may need psi=1 on its command line");
    if (!text || probe_parse(probe, text, &value) || (!probe->on_v1 && strcmp(probe->controller, "cpu") == 0))
        return true;
    return error_set(err, STATUS_UNSUPPORTED, "this kernel's %s has no %s; see `sensor events cgroup`", probe->file,
                     probe->key);
}

bool probe_init(struct probe *probe, const struct cgroup_event *event, const struct hierarchy *hierarchy,
                struct error *err)
{
    *probe = (struct probe){event, !cgroup_event_column(event, "").adds_over_time, .multiplier = 1, .divisor = 1};
    take_name(probe, event->name);
    /* Every v2 cgroup has its pressure and its CPU time. */
    if (probe->layout == LAYOUT_PRESSURE || (strcmp(probe->controller, "cpu") == 0 && event->adds_over_cgroups))
        probe->controller[0] = '\0';
    char base[PATH_MAX];
    char top[PATH_MAX];
    bool may_be_on_v1 = event->v1_name && (*probe->controller || hierarchy->version == 1);
    if (!(may_be_on_v1 && place_on_v1(probe, hierarchy, base, top)) && !place_on_v2(probe, hierarchy, base, top, err))
        return false;
    probe->in_sibling = probe->on_v1 || hierarchy->version == 1;
    probe->base = strdup(base);
    probe->top = strdup(top);
    return probe->base && probe->top ? is_in_kernel(probe, err) : error_no_memory(err);
}

void probe_clear(struct probe *probe)
{
    free(steal(probe->base));
    free(steal(probe->top));
}

char *probe_own_directory(const struct probe *probe)
{
    auto_free char *own =
        probe->in_sibling ? own_cgroup_below(probe->top, probe->on_v1 ? probe->controller : "") : NULL;
    return own ? text_format("%s%s", probe->top, strcmp(own, "/") == 0 ? "" : own) : NULL;
}

void probe_explain(const struct probe *probe, const struct target *target, int cause, struct error *err)
{
    bool machine = target->spec.kind == TARGET_MACHINE;
    const char *base = machine ? probe->top : probe->base;
    const char *path = strcmp(target->spec.path, "/") == 0 ? "" : target->spec.path;
    char directory[2 * PATH_MAX];
    snprintf(directory, sizeof directory, "%s%s", base, path);
    errno = cause;
    if (cause == ERANGE)
        error_format(err, STATUS_FAILED, "it stepped back, as when a device goes or a controller is enabled anew");
    else if (cause != ENOENT)
        error_format_errno(err, STATUS_FAILED, "cannot read %s/%s", directory, probe->file);
    else if (access(directory, F_OK) != 0)
        error_format(err, STATUS_FAILED, "there is no cgroup %s; have its runtime make one there too", directory);
    else if (strcmp(directory, probe->top) == 0)
        error_format(err, STATUS_FAILED, "the top of the hierarchy has none; give that event a group of its own");
    else if (*probe->controller && !probe->on_v1 && !offers_controller(directory, probe->controller))
        error_format(err, STATUS_FAILED,
                     "the %s controller is not enabled for it; write +%s to cgroup.subtree_control in each cgroup "
                     "above it%s",
                     probe->controller, probe->controller,
                     target->spec.kind == TARGET_JOB
                         ? ", or for a command set cgroup_basepath to a cgroup that has it there"
                         : "");
    else
        error_format(err, STATUS_FAILED, "%s/%s does not hold it; see the kernel's configuration%s", directory,
                     probe->file, probe->layout == LAYOUT_PRESSURE ? ", and cgroup.pressure beside that file" : "");
    error_prefix(err, "%s", probe->event->name);
}

bool cgroup_event_resolve(const struct cgroup_event *known, struct event *event, struct error *err)
{
    struct hierarchy hierarchy;
    struct probe probe = {0};
    bool found = hierarchy_find(NULL, &hierarchy, err) && probe_init(&probe, known, &hierarchy, err);
    probe_clear(&probe);
    event->role = ROLE_CGROUP_FILE;
    event->scope = SCOPE_FILE;
    event->core_types = ~0U;
    event->resolver = probe.on_v1 ? "cgroup v1" : "cgroup v2";
    event->scale = 1;
    memcpy(event->unit, cgroup_event_column(known, "").unit, sizeof event->unit);
    return found;
}

bool cgroup_event_explain_unknown(const char *name, struct error *err)
{
    size_t length = strcspn(name, ":");
    for (const struct cgroup_event *event = cgroup_events; event->name; event++) {
        if (strncasecmp(name, event->name, length) != 0 || strcspn(event->name, ":") != length)
            continue;
        error_format(err, STATUS_UNSUPPORTED, "%s, as in \"%s\"",
                     !event->name[length] ? "that file takes no key"
                     : name[length]       ? "that file needs a key that the sensor knows"
                                          : "that file needs a key",
                     event->name);
        err->cause = ENOENT;
        return true;
    }
    return false;
}
