/* Finds a workload's names in the files that runtimes and the kubelet keep on the node. One thread only. */
#pragma once

#include <sensor/config/config.h>

/* Either may be NULL. */
struct names_query {
    const char *container_id;
    const char *pod_uid;
};

/* A domain of libvirt, as its cgroup names it. */
struct names_domain {
    const char *id;
    const char *short_name;
    bool container; /* and not a VM */
};

struct names_files;

/* Borrows the config. NULL when memory ran out. */
struct names_files *names_files_new(const struct names_config *config);
/* Accepts NULL. */
void names_files_free(struct names_files *files);

/*
 * Adds what the files say to `found`, and returns whether that is all there will be. Listings are shared between calls,
 * and made anew when they are older than `asked_ns` (monotonic).
 */
bool names_files_find(struct names_files *files, const struct names_query *query, int64_t asked_ns,
                      struct metadata *found);
/* The same for a domain's real name. */
bool names_files_find_domain(struct names_files *files, const struct names_domain *domain, int64_t asked_ns,
                             struct metadata *found);
/* Frees the listings. */
void names_files_rest(struct names_files *files);
