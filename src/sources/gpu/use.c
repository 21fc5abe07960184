/* Gathers a GPU's use by cgroup. */
#include "use.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_SHARES = 4096
};

void gpu_use_clear(struct gpu_use *use)
{
    for (size_t i = 0; i < use->share_count; i++)
        free(use->shares[i].cgroup);
    free(use->shares);
    *use = (struct gpu_use){0};
}

static void add_share(struct gpu_use *use, const char *cgroup, uint64_t busy_ns)
{
    for (size_t i = 0; i < use->share_count; i++) {
        if (strcmp(use->shares[i].cgroup, cgroup) == 0) {
            use->shares[i].busy_ns += busy_ns;
            return;
        }
    }
    struct use_share *shares =
        use->share_count < MAX_SHARES ? reallocarray(use->shares, use->share_count + 1, sizeof *shares) : NULL;
    if (!shares)
        return;
    use->shares = shares;
    shares[use->share_count] = (struct use_share){strdup(cgroup), busy_ns};
    use->share_count += shares[use->share_count].cgroup != NULL;
}

void gpu_use_add(struct gpu_use *use, const char *cgroup, uint64_t busy_ns)
{
    use->busy_ns += busy_ns;
    if (cgroup && busy_ns)
        add_share(use, cgroup, busy_ns);
}

void gpu_use_append(struct gpu_use *use, const struct gpu_use *later)
{
    use->elapsed_ns += later->elapsed_ns;
    use->cause = later->cause;
    use->problem = later->problem;
    if (!later->known_ns)
        return;
    use->known_ns += later->known_ns;
    use->busy_ns += later->busy_ns;
    for (size_t i = 0; i < later->share_count; i++)
        add_share(use, later->shares[i].cgroup, later->shares[i].busy_ns);
}
