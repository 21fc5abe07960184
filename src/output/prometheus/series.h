/* Cumulative sums of ticks, by target, by namespace and for the machine. */
#pragma once

#include <sensor/config/config.h>
#include <sensor/data/basis.h>
#include <sensor/data/sum.h>

#include <czmq.h>

enum scope {
    SCOPE_TARGET,
    SCOPE_NAMESPACE,
    SCOPE_MACHINE,
    SCOPE_COUNT,
};

/* The series of one target or namespace. */
struct series_set {
    char *key;
    char *labels;          /* as exposed, with a comma after each */
    struct target *target; /* that the labels were made from */
    bool in_namespace;     /* its sums so far have been added to its namespace's */
    int64_t seen_ns;
    struct sum sum;
};

/* A set keeps its place for as long as it lives, so a scrape can walk them while ticks come in. */
struct series_table {
    zhashx_t *by_key;
    struct series_set **places; /* NULL where free */
    size_t place_count;         /* that have ever been used */
    size_t capacity;
    size_t first_free;   /* no place before it is */
    int64_t all_live_ns; /* the last tick in which none was found that could give way */
};

struct series {
    const struct schema *schema;
    struct series_table scopes[SCOPE_COUNT];
    struct basis basis; /* of all ticks */
    struct basis latest_basis;
    int64_t tick_ms; /* of the last tick */
    int64_t keep_ended_ns;
    size_t omitted_targets; /* of the last tick, for want of room */
    size_t evicted;         /* in the last tick: sets that gave way before their time */
};

/* Starts zeroed, and is cleared by the caller. It holds at most `most` targets and namespaces together. */
bool series_init(struct series *series, const struct schema *schema, size_t most, uint64_t keep_ended_ms);
void series_clear(struct series *series);
void series_add(struct series *series, const struct tick *tick, int64_t now_ns);
