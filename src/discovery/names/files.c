/* Asks each source in turn, the system's places before any user's. */
#include "places.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/host/privileges.h>

#include <string.h>

/* The kubelet knows least, so it comes last. */
static const struct names_source *const sources[] = {
    &names_docker, &names_containers, &names_containerd, &names_libvirt, &names_kubelet,
};

struct names_files {
    const struct names_config *config;
    struct names_places places;
    int64_t listed_ns; /* 0 when there is no listing */
    bool users_listed;
    bool warned[COUNT_OF(sources)];
};

struct names_files *names_files_new(const struct names_config *config)
{
    struct names_files *files = calloc(1, sizeof *files);
    if (files)
        files->config = config;
    return files;
}

void names_files_free(struct names_files *files)
{
    if (files)
        names_places_clear(&files->places);
    free(files);
}

void names_files_rest(struct names_files *files)
{
    names_places_reset(&files->places);
    files->listed_ns = 0;
    files->users_listed = false;
}

static bool find_in(struct names_files *files, bool of_users, const struct names_query *query, struct metadata *found)
{
    for (size_t i = 0; i < files->places.count; i++) {
        struct names_place *place = &files->places.items[i];
        if ((place->owner != NAMES_ANY_OWNER) == of_users && place->source->find &&
            place->source->find(place, query, found))
            return true;
    }
    return false;
}

static void warn_of_denials(struct names_files *files, bool of_domains)
{
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        for (size_t j = 0; j < files->places.count && !files->warned[i]; j++) {
            const struct names_place *place = &files->places.items[j];
            files->warned[i] = place->source == sources[i] && place->denied && of_domains == !sources[i]->find;
            if (files->warned[i])
                log_warning("cannot read the names that %s keeps in %s: permission denied; %s, or set "
                            "names.enabled to false",
                            sources[i]->name, place->path, privileges_remedy("grant CAP_DAC_READ_SEARCH"));
        }
    }
}

/* A user's rule may capture anything as container_id, and it becomes part of a path. */
static bool is_file_name(const char *id)
{
    return id && *id && *id != '.' && !strchr(id, '/');
}

static void list_system_places(struct names_files *files, int64_t asked_ns)
{
    if (!files->listed_ns || files->listed_ns < asked_ns) {
        names_files_rest(files);
        files->listed_ns = clock_monotonic_ns();
        names_places_add(&files->places, files->config, sources, COUNT_OF(sources), false);
    }
}

bool names_files_find(struct names_files *files, const struct names_query *query, int64_t asked_ns,
                      struct metadata *found)
{
    struct names_query checked = {is_file_name(query->container_id) ? query->container_id : NULL, query->pod_uid};
    if (!checked.container_id && !checked.pod_uid)
        return true;
    list_system_places(files, asked_ns);
    if (find_in(files, false, &checked, found))
        return true;
    /* No user gets to name a pod, or what the system knows in part. */
    if (!checked.pod_uid && !found->count) {
        if (!files->users_listed)
            names_places_add(&files->places, files->config, sources, COUNT_OF(sources), true);
        files->users_listed = true;
        if (find_in(files, true, &checked, found))
            return true;
    }
    if (!found->count)
        warn_of_denials(files, false);
    return false;
}

bool names_files_find_domain(struct names_files *files, const struct names_domain *domain, int64_t asked_ns,
                             struct metadata *found)
{
    list_system_places(files, asked_ns);
    for (size_t i = 0; i < files->places.count; i++) {
        struct names_place *place = &files->places.items[i];
        if (place->source->find_domain && place->source->find_domain(place, domain, found))
            return true;
    }
    warn_of_denials(files, true);
    return false;
}
