/* The meter of a VM: the energy that its host gives it, in a shared folder that is laid out like powercap. */
#include "meter_type.h"
#include "sources/rapl/rapl.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/parse.h>
#include <sensor/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define ZONE "intel-rapl:0"
#define SECOND_ZONE "intel-rapl:1"

enum {
    MAX_FILE_BYTES = 256,
    ATTEMPTS = 20,
    ATTEMPT_US = 2000,
};

struct folder {
    char *counter;
    uint64_t range_uj; /* 0 if the host does not say */
    uint64_t last_uj;
    struct timespec written;
};

static void close_folder(void *state)
{
    free(((struct folder *)state)->counter);
    free(state);
}

static char *read_file(const char *folder, const char *name)
{
    struct error err;
    auto_free char *path = text_format("%s/%s", folder, name);
    return path ? file_read(AT_FDCWD, path, MAX_FILE_BYTES, NULL, &err) : NULL;
}

/* Without a path it means the machine's own powercap, which RAPL's meter then reads. */
static bool prefer_powercap(const struct meter_search *search, struct error *err)
{
    struct rapl *rapl = search->plan->rapl;
    rapl->perf_domains = 0;
    if (rapl->powercap_domains & DIVIDED_DOMAINS)
        return true;
    if (rapl->denied_domains)
        return rapl_explain(rapl, search->host, RAPL_ALL_DOMAINS, err);
    return error_set(err, STATUS_UNSUPPORTED,
                     "%s/" POWERCAP_DIRECTORY
                     " has no RAPL; in a virtual machine, set \"path\" to the folder that the host shares",
                     search->host->root);
}

/* Scaphandre's host writes only the counter, so the other files may be missing. */
static bool find_meter(struct meter_search *search, struct error *err)
{
    const char *path = search->config->path;
    if (!path)
        return prefer_powercap(search, err);
    auto_free char *counter = text_format("%s/" ZONE "/energy_uj", path);
    if (!counter)
        return error_no_memory(err);
    if (faccessat(AT_FDCWD, counter, R_OK, AT_EACCESS) < 0) {
        error_format_errno(err, STATUS_UNSUPPORTED, "cannot read %s", counter);
        return error_advise(err,
                            "give the host's sensor a vm_energy output, and mount this VM's folder of it at \"path\"");
    }
    auto_free char *name = read_file(path, ZONE "/name");
    auto_free char *second = read_file(path, SECOND_ZONE "/name");
    if ((name && strncmp(name, "package", strlen("package")) != 0) ||
        (second && strncmp(second, "package", strlen("package")) == 0))
        return error_set(
            err, STATUS_UNSUPPORTED,
            "%s does not hold one package, as a VM's folder does; to read a machine's own powercap elsewhere, "
            "set \"sysfs_root\"",
            path);
    struct folder *folder = allocate(sizeof *folder, err);
    if (!folder)
        return false;
    folder->counter = steal(counter);
    auto_free char *range = read_file(path, ZONE "/max_energy_range_uj");
    if (range && !parse_u64(range, &folder->range_uj, err))
        folder->range_uj = 0;
    struct found_meter meter = {DOMAIN_PKG, search->host->cpus[0].socket, METER_COUNTER, .relayed = true,
                                .state = folder};
    snprintf(meter.name, sizeof meter.name, "%s", path);
    return meter_search_add(search, meter, err);
}

/* It is opened anew each time: the host may have replaced it, and 9p and virtiofs look for changes on opening. */
static bool read_counter(struct folder *folder, struct meter_value *value, struct error *err)
{
    char text[32] = "";
    struct stat status;
    auto_close int fd = open(folder->counter, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, text, sizeof text - 1) < 0 || fstat(fd, &status) < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot read %s", folder->counter);
    value->renewed |= memcmp(&status.st_mtim, &folder->written, sizeof folder->written) != 0;
    folder->written = status.st_mtim;
    return parse_u64(text, &value->value, err) ||
           error_set(err, STATUS_FAILED, "cannot read %s: it holds no number", folder->counter);
}

/* A file that is being rewritten is empty or cut short for a moment, so a step back is believed only if it lasts. */
static bool read_meter(void *state, struct meter_value *value, struct error *err)
{
    struct folder *folder = state;
    bool read = read_counter(folder, value, err);
    for (int attempt = 1; attempt < ATTEMPTS && (!read || value->value < folder->last_uj); attempt++) {
        usleep(ATTEMPT_US);
        read = read_counter(folder, value, err);
    }
    if (read)
        folder->last_uj = value->value;
    value->range = folder->range_uj;
    return read;
}

const struct meter_type shared_folder_meter = {find_meter, read_meter, close_folder};
