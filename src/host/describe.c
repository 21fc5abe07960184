/* Describes the machine for the record of a run. */
#include <sensor/host/host.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/json.h>

#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>

#define POWERCAP "class/powercap/"

static void add_file(json_object *object, const char *key, const struct host *host, const char *path)
{
    auto_free char *text = host_read(host, "devices/system/cpu/%s", path);
    json_set_text(object, key, text);
}

/* From the first processor's paragraph. */
static void add_cpuinfo(json_object *cpu)
{
    static const struct {
        const char *label;
        const char *key;
    } fields[] = {
        {"model name", "name"}, {"vendor_id", "vendor"},       {"cpu family", "family"},
        {"model", "model"},     {"stepping", "stepping"},      {"microcode", "microcode"},
        {"CPU part", "model"},  {"CPU implementer", "vendor"}, {"CPU revision", "stepping"},
    };
    auto_fclose FILE *file = fopen("/proc/cpuinfo", "re");
    auto_free char *line = NULL;
    size_t capacity = 0;
    while (file && getline(&line, &capacity, file) > 1) {
        const char *value = strstr(line, ": ");
        line[strcspn(line, "\n")] = '\0';
        line[strcspn(line, "\t:")] = '\0';
        for (size_t i = 0; value && i < COUNT_OF(fields); i++)
            if (strcmp(line, fields[i].label) == 0)
                json_set_text(cpu, fields[i].key, value + 2);
    }
}

static void add_sockets(json_object *sockets, const struct host *host)
{
    for (size_t first = 0; first < host->cpu_count; first++) {
        if (!host_leads_socket(host, &host->cpus[first]))
            continue;
        struct cpu_list cpus = {0};
        for (size_t i = first; i < host->cpu_count; i++)
            if (host->cpus[i].online && host->cpus[i].socket == host->cpus[first].socket)
                cpu_list_add(&cpus, host->cpus[i].number);
        char key[16];
        snprintf(key, sizeof key, "%u", host->cpus[first].socket);
        json_set(sockets, key, cpu_list_describe(&cpus));
    }
}

static void add_core_pmus(json_object *pmus, const struct host *host)
{
    for (unsigned type = 0; type < host->core_pmu_count; type++) {
        struct cpu_list cpus = {0};
        for (size_t i = 0; i < host->cpu_count; i++)
            if (host->cpus[i].online && host->cpus[i].core_type == type)
                cpu_list_add(&cpus, host->cpus[i].number);
        json_set(pmus, host->core_pmus[type]->name, cpu_list_describe(&cpus));
    }
}

/* Every governor in use, with commas between them. */
static void add_governor(json_object *object, const struct host *host)
{
    auto_buffer struct buffer all = {0};
    for (size_t i = 0; i < host->cpu_count; i++) {
        auto_free char *governor =
            host_read(host, "devices/system/cpu/cpu%u/cpufreq/scaling_governor", host->cpus[i].number);
        if (governor && buffer_text(&all) && !strstr(all.data, governor))
            buffer_printf(&all, "%s%s", all.length ? "," : "", governor);
    }
    if (all.length)
        json_set_text(object, "governor", buffer_text(&all));
}

/* intel_pstate has a switch of its own. The other drivers have one for the machine, or one for each policy. */
static void add_turbo(json_object *object, const struct host *host)
{
    uint64_t value = 0;
    if (host_read_u64(host, &value, "devices/system/cpu/intel_pstate/no_turbo"))
        json_set(object, "turbo", json_object_new_boolean(!value));
    else if (host_read_u64(host, &value, "devices/system/cpu/cpufreq/boost") ||
             host_read_u64(host, &value, "devices/system/cpu/cpufreq/policy0/boost"))
        json_set(object, "turbo", json_object_new_boolean(value != 0));
}

struct limit_search {
    const struct host *host;
    json_object *limits;
};

static bool add_zone_limits(void *context, const char *zone)
{
    const struct limit_search *search = context;
    const struct host *host = search->host;
    auto_free char *zone_name = host_read(host, POWERCAP "%s/name", zone);
    for (unsigned i = 0; zone_name; i++) {
        auto_free char *name = host_read(host, POWERCAP "%s/constraint_%u_name", zone, i);
        uint64_t value = 0;
        if (!name)
            break;
        if (!host_read_u64(host, &value, POWERCAP "%s/constraint_%u_power_limit_uw", zone, i) || !value)
            continue;
        json_object *limit = json_object_new_object();
        json_set_text(limit, "directory", zone);
        json_set_text(limit, "zone", zone_name);
        json_set_text(limit, "constraint", name);
        json_set_u64(limit, "limit_uw", value);
        if (host_read_u64(host, &value, POWERCAP "%s/constraint_%u_time_window_us", zone, i))
            json_set_u64(limit, "window_us", value);
        if (host_read_u64(host, &value, POWERCAP "%s/enabled", zone))
            json_set(limit, "enabled", json_object_new_boolean(value != 0));
        json_append(search->limits, limit);
    }
    return true;
}

static void add_power_limits(json_object *object, const struct host *host)
{
    auto_json json_object *limits = json_object_new_array();
    host_list(host, POWERCAP, add_zone_limits, &(struct limit_search){host, limits});
    if (limits && json_object_array_length(limits))
        json_set(object, "power_limits", steal(limits));
}

json_object *host_describe(const struct host *host)
{
    auto_json json_object *object = json_object_new_object();
    auto_json json_object *cpu = json_object_new_object();
    auto_json json_object *topology = json_object_new_object();
    auto_json json_object *sockets = json_object_new_object();
    auto_json json_object *core_pmus = json_object_new_object();
    struct utsname system;
    if (!object || !cpu || !topology || !sockets || !core_pmus || uname(&system) < 0)
        return NULL;
    json_set_text(cpu, "architecture", system.machine);
    add_cpuinfo(cpu);
    add_sockets(sockets, host);
    add_core_pmus(core_pmus, host);
    add_file(topology, "online", host, "online");
    add_file(topology, "smt", host, "smt/control");
    json_set(topology, "sockets", steal(sockets));
    json_set(topology, "core_pmus", steal(core_pmus));
    json_set(object, "cpu", steal(cpu));
    json_set_text(object, "kernel", system.release);
    json_set(object, "topology", steal(topology));
    add_governor(object, host);
    add_turbo(object, host);
    add_power_limits(object, host);
    json_set_text(object, "sysfs_root", host->root);
    return steal(object);
}

bool host_perf_paranoia(int *level)
{
    struct error err;
    auto_free char *text = file_read(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", 64, NULL, &err);
    if (text)
        *level = (int)strtol(text, NULL, 10);
    return text != NULL;
}
