/* Cumulative sums of ticks: by target, by what targets have in common, and for the machine. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/config/config.h>
#include <sensor/data/basis.h>
#include <sensor/data/sum.h>

#include <czmq.h>

/* The index of a table. Each item of totals_by has one, from SCOPE_TOTAL on. */
enum scope {
    SCOPE_MACHINE,
    SCOPE_DEVICE, /* Kepler's, as the next three are */
    SCOPE_CONTAINER,
    SCOPE_POD,
    SCOPE_VM,
    SCOPE_TARGET,
    SCOPE_NAMESPACE,
    SCOPE_TOTAL,
    SCOPE_COUNT = SCOPE_TOTAL + MAX_TOTALS,
};

/* The series of one target, namespace or the like. */
struct series_set {
    char *key;
    char *labels;          /* as exposed, with a comma after each */
    struct target *target; /* of a target's own: what the labels were made from */
    unsigned shared;       /* of a target's own: a bit for each scope that has been given its sums so far */
    size_t known;          /* of a shared one: how many keys the metadata had that the labels were made from */
    uint64_t born;         /* by `series.changes` */
    uint64_t ended;        /* the same; 0 while it is in the ticks */
    int64_t seen_ns;
    struct sum sum;
    struct sum latest; /* of the last tick alone, if a gauge needs it */
};

/* A set keeps its place for as long as it lives, so a scrape can walk them while ticks come in. */
struct series_table {
    zhashx_t *by_key;
    struct series_set **places; /* NULL where free */
    size_t place_count;         /* that have ever been used */
    size_t capacity;
    size_t first_free;   /* no place before it is */
    int64_t all_live_ns; /* the last tick in which none was found that could give way */
    bool in_use;
};

struct series {
    const struct schema *schema;
    const struct config *config;
    struct series_table scopes[SCOPE_COUNT];
    uint64_t changes; /* rises when a set is born or ends; it outlasts series_clear() */
    bool keeps_latest;
    struct buffer key;
    struct basis basis; /* of all ticks */
    struct basis latest_basis;
    uint64_t faulty_ticks[DOMAIN_COUNT];
    /* Of the last tick. */
    int64_t tick_ns; /* when it came; 0 before the first */
    uint64_t interval_ns;
    unsigned faulty_domains; /* a bit for each that has a meter with no good reading */
    size_t omitted_targets;  /* for want of room */
    size_t omitted_sums;     /* the same: how often a target's counts went into no namespace or total */
    size_t evicted;          /* sets that gave way before their time */
};

/*
 * Starts zeroed, and is cleared by the caller. A set has `each[scope]` series, and all but those of the machine
 * together are at most `room`.
 */
bool series_init(struct series *series, const struct schema *schema, const struct config *config,
                 const size_t each[SCOPE_COUNT], size_t room);
void series_clear(struct series *series);
void series_add(struct series *series, const struct tick *tick, int64_t now_ns);

static inline bool scope_has_state(enum scope scope)
{
    return scope >= SCOPE_CONTAINER && scope <= SCOPE_VM;
}
