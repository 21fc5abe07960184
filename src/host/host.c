/* Finds the CPUs, their sockets and types, and the PMUs. */
#include <sensor/host/host.h>

#include <sensor/base/cleanup.h>

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* The kernel's own numbers for x86 vendors, as the CPU's module alias gives them in hexadecimal. */
enum {
    X86_VENDOR_INTEL = 0,
    X86_VENDOR_AMD = 2,
    X86_VENDOR_HYGON = 9,
};

static void identify(struct host *host)
{
    auto_free char *alias = host_read(host, "devices/system/cpu/modalias");
    if (!alias)
        return;
    if (strstr(alias, "type:aarch64"))
        host->vendor = VENDOR_ARM;
    const char *vendor = strstr(alias, "x86,ven");
    const char *family = strstr(alias, "fam");
    if (!vendor || !family)
        return;
    char digits[sizeof "0000"]; /* cut off, as the "fa" of "fam" would pass for two more */
    snprintf(digits, sizeof digits, "%.4s", vendor + strlen("x86,ven"));
    unsigned long number = strtoul(digits, NULL, 16);
    if (number == X86_VENDOR_INTEL)
        host->vendor = VENDOR_INTEL;
    else if (number == X86_VENDOR_AMD || number == X86_VENDOR_HYGON)
        host->vendor = VENDOR_AMD;
    host->family = (unsigned)strtoul(family + strlen("fam"), NULL, 16);
}

static bool pmu_has_file(const struct host *host, const char *pmu, const char *file)
{
    auto_free char *text = host_read(host, PMU_DIRECTORY "/%s/%s", pmu, file);
    return text != NULL;
}

static bool add_pmu(void *context, const char *name)
{
    struct host *host = context;
    struct pmu pmu = {0};
    uint64_t type;
    if (strlen(name) >= sizeof pmu.name || !host_read_u64(host, &type, PMU_DIRECTORY "/%s/type", name))
        return true;
    snprintf(pmu.name, sizeof pmu.name, "%s", name);
    pmu.type = (uint32_t)type;
    pmu.core = strcmp(name, "cpu") == 0 || pmu_has_file(host, name, "cpus");
    pmu.shared = !pmu.core && pmu_has_file(host, name, "cpumask");
    struct pmu *pmus = reallocarray(host->pmus, host->pmu_count + 1, sizeof *pmus);
    if (!pmus)
        return false;
    host->pmus = pmus;
    pmus[host->pmu_count++] = pmu;
    return true;
}

static bool find_pmus(struct host *host, struct error *err)
{
    if (!host_list(host, PMU_DIRECTORY, add_pmu, host))
        return error_no_memory(err);
    for (size_t i = 0; i < host->pmu_count; i++) {
        if (!host->pmus[i].core)
            continue;
        if (host->core_pmu_count == MAX_CORE_TYPES)
            return error_set(err, STATUS_UNSUPPORTED, "this CPU has more than %d types of core", MAX_CORE_TYPES);
        host->core_pmus[host->core_pmu_count++] = &host->pmus[i];
    }
    return true;
}

static bool read_cpu_list(const struct host *host, const char *name, struct cpu_list *list, struct error *err)
{
    if (host_read_cpus(host, list, "devices/system/cpu/%s", name)) {
        if (cpu_list_count(list))
            return true;
        errno = ENODATA;
    }
    error_set_errno(err, STATUS_UNSUPPORTED, "cannot read %s/devices/system/cpu/%s", host->root, name);
    return error_advise(err, "\"sysfs_root\" must be where sysfs is mounted");
}

static bool find_cpus(struct host *host, struct error *err)
{
    struct cpu_list present;
    if (!read_cpu_list(host, "present", &present, err))
        return false;
    host->cpus = calloc(cpu_list_count(&present), sizeof *host->cpus);
    if (!host->cpus)
        return error_no_memory(err);
    for (unsigned number = 0; number < MAX_CPUS; number++)
        if (cpu_list_has(&present, number))
            host->cpus[host->cpu_count++].number = number;
    return true;
}

/* Fails while the CPU is still on its way online. */
static bool locate(const struct host *host, struct cpu *cpu)
{
    auto_free char *package = host_read(host, "devices/system/cpu/cpu%u/topology/physical_package_id", cpu->number);
    if (!package)
        return false;
    long socket = strtol(package, NULL, 10);
    cpu->socket = socket < 0 ? 0 : (unsigned)socket; /* -1 where the firmware does not say */
    if (host->core_pmu_count < 2)
        return true;
    for (unsigned type = 0; type < host->core_pmu_count; type++) {
        struct cpu_list cpus;
        if (host_read_cpus(host, &cpus, PMU_DIRECTORY "/%s/cpus", host->core_pmus[type]->name) &&
            cpu_list_has(&cpus, cpu->number)) {
            cpu->core_type = type;
            return true;
        }
    }
    return false;
}

bool host_refresh(struct host *host, struct error *err)
{
    struct cpu_list online;
    if (!read_cpu_list(host, "online", &online, err))
        return false;
    host->late_cpu_count = cpu_list_count(&online);
    for (size_t i = 0; i < host->cpu_count; i++) {
        struct cpu *cpu = &host->cpus[i];
        bool listed = cpu_list_has(&online, cpu->number);
        if (listed && !cpu->located)
            cpu->located = locate(host, cpu);
        cpu->online = listed && cpu->located;
        host->late_cpu_count -= listed;
    }
    return true;
}

static bool detect(struct host *host, const char *sysfs_root, struct error *err)
{
    host->root_fd = open(sysfs_root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (host->root_fd < 0) {
        error_set_errno(err, STATUS_UNSUPPORTED, "cannot open %s", sysfs_root);
        return error_advise(err, "\"sysfs_root\" must be where sysfs is mounted");
    }
    host->root = strdup(sysfs_root);
    if (!host->root)
        return error_no_memory(err);
    identify(host);
    if (!find_pmus(host, err) || !find_cpus(host, err) || !host_refresh(host, err))
        return false;
    return host_online_cpu_count(host) ||
           error_set(err, STATUS_UNSUPPORTED, "no CPU below %s/devices/system/cpu has a topology", sysfs_root);
}

struct host *host_open(const char *sysfs_root, struct error *err)
{
    struct host *host = allocate(sizeof *host, err);
    if (!host || detect(host, sysfs_root, err))
        return host;
    host_close(host);
    return NULL;
}

void host_close(struct host *host)
{
    if (!host)
        return;
    cleanup_close(&host->root_fd);
    free(host->root);
    free(host->cpus);
    free(host->pmus);
    free(host);
}

size_t host_online_cpu_count(const struct host *host)
{
    size_t count = 0;
    for (size_t i = 0; i < host->cpu_count; i++)
        count += host->cpus[i].online;
    return count;
}

bool host_leads_socket(const struct host *host, const struct cpu *cpu)
{
    for (const struct cpu *earlier = host->cpus; earlier < cpu; earlier++)
        if (earlier->located && earlier->socket == cpu->socket)
            return false;
    return cpu->located;
}

size_t host_socket_count(const struct host *host)
{
    size_t count = 0;
    for (size_t i = 0; i < host->cpu_count; i++)
        count += host_leads_socket(host, &host->cpus[i]);
    return count;
}

unsigned host_core_type_count(const struct host *host)
{
    return host->core_pmu_count ? (unsigned)host->core_pmu_count : 1;
}

int host_first_cpu(const struct host *host, unsigned core_type)
{
    for (size_t i = 0; i < host->cpu_count; i++)
        if (host->cpus[i].online && host->cpus[i].core_type == core_type)
            return (int)host->cpus[i].number;
    return -1;
}

const struct pmu *host_find_pmu(const struct host *host, const char *name)
{
    for (size_t i = 0; i < host->pmu_count; i++)
        if (strcasecmp(host->pmus[i].name, name) == 0)
            return &host->pmus[i];
    return NULL;
}

const struct pmu *host_pmu_of_type(const struct host *host, uint32_t type)
{
    for (size_t i = 0; i < host->pmu_count; i++)
        if (host->pmus[i].type == type)
            return &host->pmus[i];
    return NULL;
}
