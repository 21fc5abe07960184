/* Lists where a measured command needs further cgroups, for its files to be read. */
#include <sensor/sources/cgroup_siblings.h>

#include "probe.h"

#include <sensor/base/cleanup.h>

#include <string.h>

static void add_once(struct buffer *directories, const char *directory)
{
    for (size_t at = 0; at < directories->length; at += strlen(directories->data + at) + 1)
        if (strcmp(directories->data + at, directory) == 0)
            return;
    buffer_add(directories, directory, strlen(directory) + 1);
}

void cgroup_siblings_list(const struct config *config, const struct hierarchy *hierarchy, struct buffer *directories)
{
    for (const struct group_config *group = config->groups; group < config->groups + config->group_count; group++) {
        for (size_t e = 0; !group->system && e < group->events.count; e++) {
            const struct cgroup_event *event = cgroup_event_find(group->events.items[e]);
            struct probe probe = {0};
            struct error ignored;
            auto_free char *own =
                event && probe_init(&probe, event, hierarchy, &ignored) ? probe_own_directory(&probe) : NULL;
            if (own)
                add_once(directories, own);
            probe_clear(&probe);
        }
    }
}
