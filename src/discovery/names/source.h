/* The reader of one runtime's files. A new one is one file and one row in names_files.c. */
#pragma once

#include "files.h"
#include "json.h"

#include <sys/types.h>

#define NAMES_ANY_OWNER ((uid_t)UINT32_MAX)

/* A directory that exists and may hold one source's records. */
struct names_place {
    const struct names_source *source;
    char *path;
    uid_t owner;        /* the user whose files these must be, or NAMES_ANY_OWNER for the system's */
    bool denied;        /* something here could not be read for lack of permission */
    json_object *index; /* for the source to keep what serves many containers */
};

/* Lists end in NULL, and any component of a path in them may be a glob. */
struct names_source {
    const char *name;
    size_t config_offset;           /* of its list in struct names_config, which replaces `usual` */
    const char *const *usual;       /* "~/" is the home, and "%/" the runtime directory, of each user logged in */
    const char *settings_file;      /* a JSON file that may name one more, or NULL */
    const char *settings_key;       /* its member that does */
    const char *const *directories; /* the places below each of those */
    /* Adds what the place knows, and returns whether it had the workload's own record. A source has one of these. */
    bool (*find)(struct names_place *place, const struct names_query *query, struct metadata *found);
    bool (*find_domain)(struct names_place *place, const struct names_domain *domain, struct metadata *found);
};

extern const struct names_source names_docker;
extern const struct names_source names_containers;
extern const struct names_source names_containerd;
extern const struct names_source names_libvirt;
extern const struct names_source names_kubelet;

/* Opens PLACE/DIRECTORY/FILE without waiting, if it is a regular file of the place's owner and no link. Else -1. */
int names_place_open(struct names_place *place, const char *directory, const char *file, size_t *size);
/* The text of such a file if its size is within bounds, for the caller to free. Else NULL. */
char *names_place_read_text(struct names_place *place, const char *directory, const char *file);
/* Parses such a file if its size is within bounds, for the caller to own. Else NULL. */
json_object *names_place_read(struct names_place *place, const char *directory, const char *file);
