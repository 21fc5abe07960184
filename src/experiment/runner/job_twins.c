/* Makes, fills and removes a command's cgroups in the sibling hierarchies. */
#include "job_twins.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/sources/cgroup_siblings.h>

#include <string.h>
#include <sys/stat.h>

static bool make_twin(struct job *twin, const char *parent, const char *name)
{
    snprintf(twin->directory, sizeof twin->directory, "%s%s", parent, name);
    twin->path = twin->directory;
    return mkdir(twin->directory, 0755) == 0;
}

void job_twins_make(struct job_twins *twins, const struct config *config, const struct hierarchy *hierarchy,
                    const char *path)
{
    auto_buffer struct buffer parents = {0};
    cgroup_siblings_list(config, hierarchy, &parents);
    size_t count = 0;
    for (size_t at = 0; at < parents.length; at++)
        count += !parents.data[at];
    twins->each = count ? calloc(count, sizeof *twins->each) : NULL;
    for (const char *parent = parents.data; count--; parent += strlen(parent) + 1) {
        if (twins->each && make_twin(&twins->each[twins->count], parent, strrchr(path, '/')))
            twins->count++;
        else
            log_warning("cannot make a cgroup for the command in %s: %m; run as root to have its files", parent);
    }
}

bool job_twins_admit(const struct job_twins *twins, pid_t pid)
{
    for (size_t i = 0; i < twins->count; i++)
        if (!job_admit(&twins->each[i], pid))
            return false;
    return true;
}

void job_twins_empty(struct job_twins *twins)
{
    for (size_t i = 0; i < twins->count; i++)
        job_empty(&twins->each[i]);
}

void job_twins_remove(struct job_twins *twins)
{
    while (twins->count)
        job_remove(&twins->each[--twins->count]);
    free(steal(twins->each));
}
