/* What is measured: one cgroup, or the whole machine. */
#pragma once

#include <sensor/data/metadata.h>

#include <stdatomic.h>
#include <stdint.h>

#define TARGET_ALL "all"

enum {
    TARGET_MAX_DEPTH = 100 /* directories below the base path */
};

/* In the order in which a budget admits them. */
enum target_kind {
    TARGET_MACHINE,
    TARGET_CONTAINER,
    TARGET_VM,
    TARGET_JOB,
    TARGET_UNIT,
    TARGET_CGROUP,
};

/* What discovery knows of a target. */
struct target_spec {
    uint64_t id;        /* one stay of one cgroup among the targets: never reused; updates keep it; 0 for no target */
    uint64_t cgroup_id; /* the directory's inode number; 0 if it was gone before it could be looked at */
    const char *path;   /* the raw bytes below the base path, with a leading slash; "/" is the rest of the machine */
    const char *name;   /* what reports call it; NULL for the path */
    enum target_kind kind;
    bool fallback;    /* no rule knows it, so it is reported only from its first non-zero reading */
    bool encloses;    /* it gave way, and is reported less the targets inside it */
    bool provisional; /* selection awaits its first look-up: it is counted, and its reports wait */
    bool existed;     /* a reload or a budget let it in late: what its cgroup did before is not its own */
    bool born;        /* it has been a target since its cgroup was made, which discovery saw */
};

/* Immutable and shared between threads: a change of name or metadata makes a new one with the same id. */
struct target {
    atomic_uint references;
    struct target_spec spec; /* owns its strings; `spec.name` is printable text and never NULL */
    struct metadata metadata;
    /* Escaped once, for the encoders. */
    char *name_json; /* with its quotes */
    char *name_csv;
    char *metadata_json; /* an object; "{}" when empty */
};

/* Copies its arguments, and returns one reference or NULL. `metadata` may be NULL. */
struct target *target_new(const struct target_spec *spec, const struct metadata *metadata);
struct target *target_ref(struct target *target);
/* Accepts NULL. */
void target_unref(struct target *target);

/* "container", "vm", "job", "unit", "cgroup" or "machine". */
const char *target_kind_name(enum target_kind kind);

enum target_change_kind {
    TARGET_ADDED,
    TARGET_UPDATED,   /* same id, and the counters stay open */
    TARGET_REMOVED,   /* its cgroup is gone: read a last time and reported */
    TARGET_DISMISSED, /* the same, but its cgroup lives on */
    TARGET_EXCLUDED,  /* closed, and what it counted since its last report is not reported */
    /* The others are about a directory that is no target, and of which only the path and the cgroup id are given. */
    TARGET_COVERED, /* it is part of a target above it */
    TARGET_SEALED,  /* likewise, and so is whatever is made inside it, which will not be announced */
    TARGET_VACANT,  /* it gives way and has no process; with one, it is likely to become a target */
};

struct target_change {
    enum target_change_kind kind;
    struct target *target;
};
