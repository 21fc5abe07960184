/* The meters in hwmon: ACPI's, the sockets of Grace and Ampere, and the discrete GPUs of AMD and Intel. */
#include "meter_type.h"
#include "sources/planning/planner.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/parse.h>
#include <sensor/base/text.h>
#include <sensor/host/privileges.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#define HWMON_DIRECTORY "class/hwmon"
#define GRACE_SOCKET "Grace Power Socket "

enum {
    MAX_PARTS = 2,
};

/* Its paths lead through the device, so a number that hwmon gives to another chip is never read. */
struct channel {
    char *parts[MAX_PARTS]; /* files whose values add up */
    char *sleep_state;      /* of a device that a read would wake; or NULL */
    bool never_zero;
};

struct chip {
    char *directory; /* the real one, which has its attributes */
    char *device;    /* the real one; or NULL */
    const struct driver *driver;
};

struct scan {
    struct meter_search *search;
    struct buffer chips; /* of struct chip */
    size_t found;
    unsigned socket_meters;
    struct error denial;
};

struct driver {
    const char *name;
    bool (*add)(struct scan *scan, const struct chip *chip, struct error *err);
};

static void close_channel(void *state)
{
    struct channel *channel = state;
    for (size_t i = 0; i < MAX_PARTS; i++)
        free(channel->parts[i]);
    free(channel->sleep_state);
    free(channel);
}

/* Without its newline, for the caller to free; or NULL. */
static char *read_text(const char *directory, const char *name)
{
    struct error err;
    auto_free char *path = text_format("%s/%s", directory, name);
    char *text = path ? file_read(AT_FDCWD, path, PATH_MAX, NULL, &err) : NULL;
    if (text)
        text[strcspn(text, "\n")] = '\0';
    return text;
}

static bool has(const struct chip *chip, const char *name)
{
    auto_free char *path = text_format("%s/%s", chip->directory, name);
    return path && faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) == 0;
}

static bool may_read(struct scan *scan, const char *path)
{
    if (faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) == 0)
        return true;
    if (errno != ENOENT) {
        error_format_errno(&scan->denial, STATUS_UNSUPPORTED, "cannot read %s", path);
        error_suffix(&scan->denial, "%s, or make it readable",
                     privileges_remedy("run as root, grant CAP_DAC_READ_SEARCH"));
    }
    return false;
}

/* `second` may be NULL. A meter whose files are not there is left out. */
static bool add(struct scan *scan, const struct chip *chip, struct found_meter meter, const char *first,
                const char *second, struct error *err)
{
    struct channel *channel = meter.state = allocate(sizeof *channel, err);
    if (!channel)
        return false;
    channel->never_zero = meter.domain != DOMAIN_ACCEL;
    bool made = (channel->parts[0] = text_format("%s/%s", chip->directory, first)) &&
                (!second || (channel->parts[1] = text_format("%s/%s", chip->directory, second))) &&
                (meter.domain != DOMAIN_ACCEL || !chip->device ||
                 (channel->sleep_state = text_format("%s/power", chip->device)));
    if (!made || !may_read(scan, channel->parts[0]) || (second && !may_read(scan, channel->parts[1]))) {
        close_channel(channel);
        return made || error_no_memory(err);
    }
    scan->found++;
    return meter_search_add(scan->search, meter, err);
}

/* Firmware counts sockets from 0, and the kernel's ids on Arm are offsets into a table of ACPI. */
static bool add_socket(struct scan *scan, const struct chip *chip, unsigned long rank, const char *name,
                       const char *first, const char *second, struct error *err)
{
    const struct host *host = scan->search->host;
    struct found_meter meter = {.domain = DOMAIN_PKG, .kind = METER_POWER};
    snprintf(meter.name, sizeof meter.name, "%s", name);
    scan->socket_meters++;
    for (const struct cpu *cpu = host->cpus; cpu < host->cpus + host->cpu_count; cpu++) {
        meter.index = cpu->socket;
        if (host_leads_socket(host, cpu) && !rank--)
            return add(scan, chip, meter, first, second, err);
    }
    plan_note(scan->search->plan, LOG_LEVEL_WARNING, "a meter of %s is not read: its socket has no CPU online",
              chip->driver->name);
    return true;
}

/* Grace has one for each socket, one for the module around that, and several for the rails inside it. */
static bool add_acpi(struct scan *scan, const struct chip *chip, struct error *err)
{
    auto_free char *info = read_text(chip->directory, "power1_oem_info");
    if (info && strncasecmp(info, GRACE_SOCKET, strlen(GRACE_SOCKET)) == 0)
        return add_socket(scan, chip, strtoul(info + strlen(GRACE_SOCKET), NULL, 10), info, "power1_average", NULL,
                          err);
    if (info && strcasestr(info, "socket"))
        return true;
    struct found_meter meter = {.domain = DOMAIN_NODE, .kind = METER_POWER, .interval_ns = NS_PER_S};
    snprintf(meter.name, sizeof meter.name, "power_meter %s", basename(chip->device ? chip->device : chip->directory));
    return add(scan, chip, meter, "power1_average", NULL, err);
}

/* Its two channels are the cores, and the rest of the chip. */
static bool add_ampere(struct scan *scan, const struct chip *chip, struct error *err)
{
    char name[128];
    snprintf(name, sizeof name, "%s %s", chip->driver->name, basename(chip->device ? chip->device : chip->directory));
    return add_socket(scan, chip, scan->socket_meters, name, "power1_input", "power2_input", err);
}

static bool add_gpu(struct scan *scan, const struct chip *chip, enum meter_kind kind, const char *file,
                    struct error *err)
{
    struct found_meter meter = {.domain = DOMAIN_ACCEL, .kind = kind, .index = (unsigned)scan->found};
    /* Only an address tells that two meters are of one device. */
    if (chip->device && strchr(basename(chip->device), ':'))
        snprintf(meter.address, sizeof meter.address, "%s", basename(chip->device));
    snprintf(meter.name, sizeof meter.name, "%s %s", chip->driver->name,
             *meter.address ? meter.address : basename(chip->directory));
    return add(scan, chip, meter, file, NULL, err);
}

/* Only a built-in GPU has the voltage of a northbridge, and its power includes the CPU's. */
static bool add_amd(struct scan *scan, const struct chip *chip, struct error *err)
{
    return has(chip, "in1_input") ||
           add_gpu(scan, chip, METER_POWER, has(chip, "power1_average") ? "power1_average" : "power1_input", err);
}

/* Intel's drivers give only discrete GPUs a chip. The first channel is the card, and the second the package on it. */
static bool add_intel(struct scan *scan, const struct chip *chip, struct error *err)
{
    return add_gpu(scan, chip, METER_COUNTER, has(chip, "energy1_input") ? "energy1_input" : "energy2_input", err);
}

/* The chips of a GPU's tiles, such as i915_gt0, lie inside the GPU's own, and so have no row. */
static const struct driver drivers[] = {
    {"power_meter", add_acpi}, {"apm_xgene", add_ampere}, {"amdgpu", add_amd}, {"i915", add_intel}, {"xe", add_intel},
};

static char *resolve(const struct host *host, const char *entry, const char *below)
{
    auto_free char *path = text_format("%s/" HWMON_DIRECTORY "/%s%s", host->root, entry, below);
    return path ? realpath(path, NULL) : NULL;
}

/* ACPI's driver keeps its attributes, and in most kernels its name too, in the device's directory. */
static bool meet_chip(void *context, const char *entry)
{
    struct scan *scan = context;
    const struct host *host = scan->search->host;
    auto_free char *name = host_read(host, HWMON_DIRECTORY "/%s/name", entry);
    if (!name)
        name = host_read(host, HWMON_DIRECTORY "/%s/device/name", entry);
    struct chip chip = {0};
    for (size_t i = 0; name && i < COUNT_OF(drivers); i++)
        if (strcmp(name, drivers[i].name) == 0)
            chip.driver = &drivers[i];
    if (!chip.driver || !buffer_reserve(&scan->chips, sizeof chip) || !(chip.directory = resolve(host, entry, "")))
        return !scan->chips.failed;
    chip.device = resolve(host, entry, "/device");
    char *moved =
        chip.driver->add == add_acpi && !has(&chip, "power1_average") ? resolve(host, entry, "/device") : NULL;
    if (moved) {
        free(chip.directory);
        chip.directory = moved;
    }
    buffer_add(&scan->chips, &chip, sizeof chip);
    return true;
}

/* The numbers of hwmon follow the order of probing, and those of devices the firmware's. */
static int compare_chips(const void *a, const void *b)
{
    return strverscmp(((const struct chip *)a)->directory, ((const struct chip *)b)->directory);
}

static bool find_meters(struct meter_search *search, struct error *err)
{
    struct scan scan = {.search = search};
    bool sound = host_list(search->host, HWMON_DIRECTORY, meet_chip, &scan) || error_no_memory(err);
    struct chip *chips = (struct chip *)scan.chips.data;
    size_t count = scan.chips.length / sizeof *chips;
    if (count)
        qsort(chips, count, sizeof *chips, compare_chips);
    for (size_t i = 0; i < count; i++) {
        sound = sound && chips[i].driver->add(&scan, &chips[i], err);
        free(chips[i].directory);
        free(chips[i].device);
    }
    buffer_free(&scan.chips);
    if (!sound)
        return false;
    if (!scan.found && scan.denial.status) {
        *err = scan.denial;
        return false;
    }
    if (!scan.found)
        return error_set(err, STATUS_UNSUPPORTED,
                         "%s/" HWMON_DIRECTORY " has no meter of the node, a socket or a discrete GPU; load its driver "
                         "(acpi_power_meter, xgene_hwmon, amdgpu, i915 or xe), or take it out of \"meters\"",
                         search->host->root);
    if (scan.denial.status)
        plan_note(search->plan, LOG_LEVEL_WARNING, "%s", scan.denial.message);
    if (scan.socket_meters && scan.socket_meters < host_socket_count(search->host))
        plan_note(search->plan, LOG_LEVEL_WARNING, "hwmon measures only %u of %zu sockets, so pkg lacks the others",
                  scan.socket_meters, host_socket_count(search->host));
    return true;
}

bool hwmon_has_gpu(const struct host *host)
{
    struct scan scan = {.search = &(struct meter_search){.host = host}};
    host_list(host, HWMON_DIRECTORY, meet_chip, &scan);
    struct chip *chips = (struct chip *)scan.chips.data;
    bool found = false;
    for (size_t i = 0; i < scan.chips.length / sizeof *chips; i++) {
        found |= chips[i].driver->add == add_intel || (chips[i].driver->add == add_amd && !has(&chips[i], "in1_input"));
        free(chips[i].directory);
        free(chips[i].device);
    }
    buffer_free(&scan.chips);
    return found;
}

/* Unlike file_read(), it waits for as long as the answer takes. */
static bool read_number(const char *path, uint64_t *value, struct error *err)
{
    char text[32] = "";
    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, text, sizeof text - 1) < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot read %s", path);
    return (parse_u64(text, value, err) && *value <= INT64_MAX) ||
           error_set(err, STATUS_FAILED, "cannot read %s: it holds no number", path);
}

static bool read_channel(void *state, struct meter_value *value, struct error *err)
{
    const struct channel *channel = state;
    auto_free char *status = channel->sleep_state ? read_text(channel->sleep_state, "runtime_status") : NULL;
    if (status && strcmp(status, "suspended") == 0)
        return error_set(err, STATUS_FAILED, "the device is asleep, and a read would wake it");
    for (size_t i = 0; i < MAX_PARTS && channel->parts[i]; i++) {
        uint64_t part;
        if (!read_number(channel->parts[i], &part, err))
            return false;
        value->value += part;
    }
    /* ACPI's driver gives 0 while the firmware has never answered. */
    return value->value || !channel->never_zero ||
           error_set(err, STATUS_FAILED, "%s reads 0 W, which no running machine draws", channel->parts[0]);
}

const struct meter_type hwmon_meter = {find_meters, read_channel, close_channel};
