/* Reads this process's limits from the kernel. */
#include <sensor/host/own_limits.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/parse.h>

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#define CGROUP_MOUNTS "/sys/fs/cgroup"
/* cgroup v1 spells "no limit" as a number near 2^63. */
#define NO_LIMIT_BYTES (UINT64_C(1) << 62U)

enum {
    SMALL_FILE_BYTES = 1 << 16
};

static char *read_small_file(const char *path)
{
    struct error ignored;
    return file_read(AT_FDCWD, path, SMALL_FILE_BYTES, NULL, &ignored);
}

uint64_t own_raise_descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

uint64_t own_descriptor_count(void)
{
    uint64_t count = 0;
    auto_closedir DIR *descriptors = opendir("/proc/self/fd");
    for (const struct dirent *entry = NULL; descriptors && (entry = readdir(descriptors));)
        count += entry->d_name[0] != '.';
    return count;
}

static bool lists(char *list, const char *separator, const char *item)
{
    while (list)
        if (strcmp(strsep(&list, separator), item) == 0)
            return true;
    return false;
}

char *own_cgroup(const char *controller)
{
    auto_free char *membership = read_small_file("/proc/self/cgroup");
    for (char *rest = membership; rest;) {
        char *line = strsep(&rest, "\n");
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (line && lists(controllers, ",", controller))
            return strdup(line);
    }
    return NULL;
}

static bool holds_this_process(const char *mount, const char *cgroup)
{
    char path[PATH_MAX];
    char pid[16];
    snprintf(path, sizeof path, "%s%s/cgroup.procs", mount, cgroup);
    snprintf(pid, sizeof pid, "%d", (int)getpid());
    auto_free char *pids = read_small_file(path);
    return lists(pids, "\n", pid);
}

/*
 * Its path below `mount`, to free. The kernel spells the path from the root of the cgroup namespace, while a container
 * may have the host's whole tree mounted, or only its own cgroup. Then the tree is searched.
 */
char *own_cgroup_below(const char *mount, const char *controller)
{
    char *cgroup = own_cgroup(controller);
    if (!cgroup || holds_this_process(mount, cgroup))
        return cgroup;
    FTS *tree = fts_open((char *[]){(char *)mount, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
    if (!tree)
        return cgroup;
    for (const FTSENT *entry = NULL; (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_D && holds_this_process(entry->fts_path, "")) {
            free(cgroup);
            cgroup = strdup(entry->fts_path + strlen(mount));
            break;
        }
    }
    fts_close(tree);
    return cgroup;
}

static const struct memory_files {
    const char *mount;
    const char *controller;
    const char *limit;
    const char *usage;
    const char *cache_keys[2]; /* in memory.stat: what the kernel can take back */
} memory_versions[] = {
    {CGROUP_MOUNTS "/memory",
     "memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"\ntotal_active_file ", "\ntotal_inactive_file "}},
    {CGROUP_MOUNTS, "", "memory.max", "memory.current", {"\nactive_file ", "\ninactive_file "}},
};

static char *read_cgroup_file(const struct memory_files *files, const char *cgroup, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s/%s", files->mount, cgroup, name);
    return read_small_file(path);
}

static uint64_t held_bytes(const struct memory_files *files, const char *cgroup)
{
    auto_free char *usage = read_cgroup_file(files, cgroup, files->usage);
    auto_free char *stat = read_cgroup_file(files, cgroup, "memory.stat");
    uint64_t bytes = usage ? strtoull(usage, NULL, 10) : 0;
    for (size_t i = 0; stat && i < COUNT_OF(files->cache_keys); i++) {
        const char *line = strstr(stat, files->cache_keys[i]);
        uint64_t cache = line ? strtoull(line + strlen(files->cache_keys[i]), NULL, 10) : 0;
        bytes -= MIN(bytes, cache);
    }
    return bytes;
}

static bool has_company(const struct memory_files *files, const char *cgroup)
{
    auto_free char *pids = read_cgroup_file(files, cgroup, "cgroup.procs");
    return pids && strchr(pids, '\n') != strrchr(pids, '\n');
}

static uint64_t tightest_limit(const struct memory_files *files, bool only_spare)
{
    uint64_t tightest = NO_LIMIT_BYTES;
    auto_free char *cgroup = own_cgroup_below(files->mount, files->controller);
    uint64_t sharers = only_spare && cgroup && has_company(files, cgroup) ? 2 : 1;
    for (char *end = cgroup ? strchr(cgroup, '\0') : NULL; end; end = strrchr(cgroup, '/')) {
        *end = '\0';
        auto_free char *text = read_cgroup_file(files, cgroup, files->limit);
        uint64_t limit = 0;
        struct error ignored;
        if (!text || !parse_u64(text, &limit, &ignored) || limit >= NO_LIMIT_BYTES)
            continue;
        uint64_t held = only_spare ? held_bytes(files, cgroup) : 0;
        tightest = MIN(tightest, (limit - MIN(limit, held)) / sharers);
    }
    return tightest;
}

static uint64_t memory_limit(bool only_spare)
{
    uint64_t limit = NO_LIMIT_BYTES;
    for (size_t i = 0; limit == NO_LIMIT_BYTES && i < COUNT_OF(memory_versions); i++)
        limit = tightest_limit(&memory_versions[i], only_spare);
    return limit;
}

uint64_t own_memory_limit_bytes(void)
{
    uint64_t limit = memory_limit(false);
    return limit == NO_LIMIT_BYTES ? 0 : limit;
}

uint64_t own_spare_memory_bytes(void)
{
    uint64_t spare = memory_limit(true);
    return spare == NO_LIMIT_BYTES ? 0 : spare + own_resident_bytes();
}

uint64_t own_resident_bytes(void)
{
    auto_free char *pages = read_small_file("/proc/self/statm");
    const char *resident = pages ? strchr(pages, ' ') : NULL;
    return resident ? strtoull(resident, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}
