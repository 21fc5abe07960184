/* The output that gives each virtual machine its joules, as a powercap zone in a folder that the host shares. */
#include <sensor/output/sinks.h>

#include <sensor/base/buffer.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/log.h>
#include <sensor/base/parse.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define ZONE "intel-rapl:0"
/* No VM's folder starts with a dot, and no guest sees this file. */
#define NEXT_FILE ".next"
/* A kilowatt reaches it in 31 years. */
#define RANGE_UJ UINT64_C(1000000000000000000)

enum {
    MAX_FOLDERS = 10000,
    LINES_PER_MINUTE = 6,
};

/* The counters are in the files alone, which is how they outlive the sensor. */
struct vm_energy {
    const char *path;
    int directory;   /* holds the lock */
    int64_t tick_ms; /* of the tick under way, which may come again */
    size_t done;     /* how many of its reports have been added */
    struct error refusal;
    struct log_limit log;
};

static bool open_directory(struct vm_energy *vms, struct error *err)
{
    struct stat status;
    if (vms->directory >= 0 && fstat(vms->directory, &status) == 0 && status.st_nlink)
        return true;
    cleanup_close(&vms->directory);
    if (!directory_make(vms->path, err))
        return false;
    auto_close int directory = open(vms->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || faccessat(directory, ".", W_OK, AT_EACCESS) < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot write to %s", vms->path);
    if (flock(directory, LOCK_EX | LOCK_NB) < 0)
        return error_set(err, STATUS_FAILED, "another sensor writes to %s, and joules would count twice", vms->path);
    vms->directory = fcntl(directory, F_DUPFD_CLOEXEC, 0);
    return vms->directory >= 0 || error_set_errno(err, STATUS_FAILED, "cannot open %s", vms->path);
}

static void close_sink(void *sink)
{
    cleanup_close(&((struct vm_energy *)sink)->directory);
    free(sink);
}

static void *open_sink(const struct sink_setup *setup, struct error *err)
{
    struct vm_energy *vms = allocate(sizeof *vms, err);
    if (!vms)
        return NULL;
    *vms = (struct vm_energy){.path = setup->output->path, .directory = -1};
    if (schema_find_column(setup->schema, false, ROLE_ENERGY, DOMAIN_PKG).group < 0)
        log_warning("output %s: no VM gets joules until this machine has a meter of its processors; see `sensor check`",
                    setup->output->label);
    if (open_directory(vms, err))
        return vms;
    close_sink(vms);
    return NULL;
}

/* One component of a path, and another for every other name. */
static void add_folder_name(struct buffer *out, const char *name)
{
    for (const char *at = name; *at; at++) {
        if (*at == '/' || *at == '%' || (*at == '.' && at == name))
            buffer_printf(out, "%%%02X", (unsigned)*at);
        else
            buffer_add_char(out, *at);
    }
}

static bool has_room(const struct vm_energy *vms)
{
    DIR *list = opendir(vms->path);
    size_t count = 0;
    while (list && count <= MAX_FOLDERS && readdir(list))
        count++;
    if (list)
        closedir(list);
    return count <= MAX_FOLDERS;
}

/* A guest may be able to write to its folder, so no link is followed. Returns -1 with errno set. */
static int enter(int parent, const char *name)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int folder = openat(parent, name, flags);
    return folder < 0 && errno == ENOENT && mkdirat(parent, name, 0755) == 0 ? openat(parent, name, flags) : folder;
}

/* A reader gets the old text or the new, and never a part. */
static bool replace(const struct vm_energy *vms, int zone, const char *name, const char *text, struct error *err)
{
    auto_close int file =
        openat(vms->directory, NEXT_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
    return (file >= 0 && file_write_all(file, text, strlen(text)) &&
            renameat(vms->directory, NEXT_FILE, zone, name) == 0) ||
           error_set_errno(err, STATUS_FAILED, "cannot write %s", name);
}

static bool replace_number(const struct vm_energy *vms, int zone, const char *name, uint64_t value, struct error *err)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64 "\n", value);
    return replace(vms, zone, name, text, err);
}

/* A zone that is new, or whose counter is no number, is written whole and counts from 0. */
static bool read_counter(struct vm_energy *vms, int zone, const char *vm, uint64_t *total_uj, struct error *err)
{
    auto_close int file = openat(zone, "energy_uj", O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 && errno != ENOENT && errno != ELOOP)
        return error_set_errno(err, STATUS_FAILED, "cannot read energy_uj");
    bool is_new = file < 0 && errno == ENOENT;
    char text[32] = "";
    struct error ignored;
    if (file >= 0 && pread(file, text, sizeof text - 1, 0) > 0 && parse_u64(text, total_uj, &ignored) &&
        *total_uj < RANGE_UJ)
        return true;
    if (!is_new)
        log_limited(&vms->log, LINES_PER_MINUTE, LOG_LEVEL_WARNING,
                    "the energy_uj of VM \"%s\" is damaged, and counts from 0 again; share its folder read-only", vm);
    *total_uj = 0;
    return replace(vms, zone, "name", "package-0\n", err) &&
           replace_number(vms, zone, "max_energy_range_uj", RANGE_UJ, err);
}

static bool add_energy(struct vm_energy *vms, const char *vm, uint64_t energy_uj, struct error *err)
{
    auto_buffer struct buffer name = {0};
    add_folder_name(&name, vm);
    if (!buffer_text(&name))
        return error_no_memory(err);
    if (faccessat(vms->directory, name.data, F_OK, AT_EACCESS) < 0 && errno == ENOENT && !has_room(vms))
        return error_set(err, STATUS_FAILED, "there are %d folders; remove those of VMs that are gone", MAX_FOLDERS);
    auto_close int folder = enter(vms->directory, name.data);
    auto_close int zone = folder < 0 ? -1 : enter(folder, ZONE);
    if (zone < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot open its folder");
    uint64_t total_uj = 0;
    return read_counter(vms, zone, vm, &total_uj, err) &&
           replace_number(vms, zone, "energy_uj", (total_uj + energy_uj) % RANGE_UJ, err);
}

static bool add_report(struct vm_energy *vms, const struct tick *tick, const struct report *report,
                       struct column_ref pkg, struct error *err)
{
    uint64_t energy_uj = 0;
    report_for_each_row (tick->schema, report, row)
        energy_uj += row->group == pkg.group ? row->values[pkg.column] : 0;
    const char *name = metadata_get(&report->target->metadata, "vm_name");
    if (!name || !*name)
        name = report->target->spec.name;
    return add_energy(vms, name, energy_uj, err) || error_wrap(err, "VM \"%s\"", name);
}

/* What is wrong with the disk is waited out. What is wrong with one VM's folder must not hold up the others. */
static enum sink_result write_tick(void *sink, const struct tick *tick, struct error *err)
{
    struct vm_energy *vms = sink;
    if (vms->tick_ms != tick->timestamp_ms) {
        vms->tick_ms = tick->timestamp_ms;
        vms->done = 0;
        vms->refusal.status = STATUS_OK;
    }
    struct column_ref pkg = schema_find_column(tick->schema, false, ROLE_ENERGY, DOMAIN_PKG);
    bool usable = open_directory(vms, err);
    while (usable && pkg.group >= 0 && vms->done < tick->report_count) {
        const struct report *report = &tick->reports[vms->done];
        if (report->target->spec.kind == TARGET_VM && !add_report(vms, tick, report, pkg, err)) {
            usable = err->cause != ENOSPC && err->cause != EDQUOT && err->cause != EMFILE && err->cause != ENOMEM;
            if (usable)
                vms->refusal = *err;
        }
        vms->done += usable;
    }
    if (!usable)
        return vms->done ? SINK_UNSURE : SINK_RETRY;
    *err = vms->refusal;
    return vms->refusal.status ? SINK_DROP : SINK_DONE;
}

static const struct sink_ops ops = {.open = open_sink, .write_tick = write_tick, .close = close_sink};
const struct sink_type vm_energy_sink_type = {.ops = &ops};
