/* Resolves the configured events, and opens, reads and closes them for each target. */
#pragma once

#include <sensor/config/config.h>
#include <sensor/data/tick.h>
#include <sensor/host/hierarchy.h>
#include <sensor/host/host.h>

/* The place of one group's entry for one CPU in a reading. */
struct slot {
    uint16_t group;
    uint16_t socket;
    uint32_t cpu;
    uint32_t index;  /* into reading.present; fixed for the run */
    uint32_t offset; /* into reading.values; fixed for the run */
};

/* What a value of a reading is. The source of cgroup files takes inner targets out of its values by itself. */
enum value_kind {
    VALUE_COUNTER,
    VALUE_FILE_TIME,
    VALUE_FILE_COUNT,
    VALUE_FILE_LEVEL, /* a read replaces it */
};

/* Every entry that `all`, or a cgroup, can have. CPUs that are offline now have theirs too. */
struct layout {
    size_t slot_count;
    struct slot *slots; /* sorted by group, socket and CPU; only counters_begin_tick() moves them */
    size_t value_count;
    uint8_t *kinds; /* an enum value_kind for each value; NULL, as counters_layout() has it, for all VALUE_COUNTER */
};

/* Raw deltas, which reads add to until the owner clears them. */
struct reading {
    uint64_t *values; /* layout.value_count */
    bool *present;    /* layout.slot_count; set by a read that succeeded for the whole entry */
    bool *counted;    /* likewise, or NULL; a source that tells of counts sets it for each entry that it adds to */
};

struct counter_traits {
    bool collects_at_tick;       /* counts arrive only in counters_begin_tick(), so a last read has to wait for one */
    bool tells_of_counts;        /* a cgroup's set needs a read only when counter_set_watch() says so */
    bool includes_inner_targets; /* a target's counters include those of the targets inside it */
    unsigned max_nesting;        /* how many targets can count one process with no more multiplexing than one */
    size_t descriptors_per_target;
    size_t bytes_per_target; /* in the kernel and in the counter set */
};

/* The causes of a meter's fault. */
#define FAULT_UNREADABLE "unreadable"
#define FAULT_OFFLINE "offline"
#define FAULT_IMPOSSIBLE "impossible"
#define FAULT_UNWATCHED "unwatched"
#define FAULT_SUSPEND "suspend"
#define FAULT_FROZEN "frozen"
#define FAULT_STALE "stale"
#define FAULT_LATE "late"

/* What was wrong with one meter in one tick. */
struct meter_fault {
    struct energy_gap gap; /* of DOMAIN_NONE for another event of a RAPL group */
    const char *name;      /* of the domain, or of that event */
    const char *source;
    const char *cause;
    int64_t from_ms;  /* the last tick before it */
    bool attributed;  /* the meter is one that energy attribution reads */
    bool begins;      /* no earlier tick has told of this cause */
    bool ongoing;     /* the ticks that follow have no reading either, until one says otherwise */
    bool whole;       /* it is over, and this tick's reading covers just the tick */
    uint64_t skipped; /* if not 0, it tells of no fault, but of this many lines of input that were skipped */
    struct error problem;
};

struct tick_bounds {
    int64_t from_ms; /* the timestamp of the tick before */
    int64_t to_ms;
    bool last; /* of the run */
};

struct counters;
struct counter_set;
struct gpu_uses;

/*
 * Resolves every event and proves that it opens. `hierarchy` is NULL when the config has no container group. With
 * energy on, it adds the internal groups that attribution needs and the configured ones lack. The arguments outlive it.
 */
struct counters *counters_open(const struct config *config, struct host *host, const struct hierarchy *hierarchy,
                               struct error *err);
/* After every set is closed. Accepts NULL. */
void counters_close(struct counters *counters);

/* Borrowed. The columns that attribution reads say so in their `is_input`. */
struct schema *counters_schema(const struct counters *counters);
const struct layout *counters_layout(const struct counters *counters, bool system);
/* Borrowed, as a layout is, and fixed for the run. */
const struct counter_traits *counters_traits(const struct counters *counters);
/* How many GPUs have a meter. */
size_t counters_device_count(const struct counters *counters);
/* Borrowed, for gpu_use_step; or NULL. */
struct gpu_uses *counters_gpu_uses(const struct counters *counters);
/* About how many descriptors the system groups and the run itself take, beside those of the targets. */
size_t counters_own_descriptors(const struct counters *counters);
/* The back end, and each event's source, encoding, unit and substitution, for runs.jsonl. The caller owns it. */
json_object *counters_describe(const struct counters *counters);

/*
 * Called by one thread before each tick's reads: notices CPU hotplug, and collects. Other threads may be opening and
 * closing sets meanwhile, or reading one for the last time.
 */
void counters_begin_tick(struct counters *counters);
/* Before the last tick, after which nothing can come late: gives meters that are read in threads a moment to answer. */
void counters_catch_up(struct counters *counters);

/* Where counts are collected, does so now, for a last read that cannot wait for a tick. */
void counters_collect(struct counters *counters);
/* Takes each change of discovery, before any set is opened or closed for it. */
void counters_note(struct counters *counters, const struct target_change *change);
/* Whether a cgroup is known to have used more than this much CPU time. One that is gone, or on v1, is not. */
bool counters_has_run(const struct counters *counters, const struct target *target, uint64_t time_ns);

/* Visits each target whose files have lacked something since the last call, with the cause for its run record. */
typedef void omission_visitor(void *context, const struct target *target, const char *cause);
void counters_take_omissions(struct counters *counters, omission_visitor *visit, void *context);

/*
 * After a tick's last read of the machine's set. Returns how many meters were at fault in it; `faults` lives until the
 * next call. A meter's fault never fails a read.
 */
size_t counters_end_tick(struct counters *counters, const struct tick_bounds *tick, const struct meter_fault **faults);

/*
 * Starts counting a cgroup, or the system groups for a TARGET_MACHINE. A set is used by one thread at a time, and
 * different sets by several at once. The cause is ENOENT when that very cgroup is gone, and EMFILE, ENFILE or ENOMEM
 * when room ran out; nothing is left open after a failure.
 */
struct counter_set *counter_set_open(struct counters *counters, const struct target *target, struct error *err);
/*
 * Adds what was counted since the last read, or since opening. Allocates nothing. It reopens what a CPU's return from
 * offline has killed. False when an entry failed for another reason; the others are still added, and later reads try
 * that entry again.
 */
bool counter_set_read(struct counter_set *set, struct reading *reading, struct error *err);
/*
 * Where the sources tell of counts: keeps `*news` true while a read of this cgroup's set would add any. It is written
 * only during calls of this header, by whichever thread makes them.
 */
void counter_set_watch(struct counter_set *set, bool *news);
/* There, does to a reading what a read of any set with no news would: it marks the entries that are known to be 0. */
void counters_read_quiet(struct counters *counters, struct reading *reading);
/* No cgroup inside it will become a target any more, so the next tick gives it the counts that were waiting. */
void counter_set_end(struct counter_set *set);
/* A hint that it is read next. Accepts NULL. */
void counter_set_prefetch(const struct counter_set *set);
/* Accepts NULL. */
void counter_set_close(struct counter_set *set);

/*
 * For any one thread, every few seconds: whether the machine has gained a RAPL domain that the config asks for, so that
 * counters opened anew would read more. While nothing changes it only lists two directories.
 */
bool counters_rapl_appeared(struct counters *counters);
/* For any thread: counts the files by which that would show, which is quick. False if no domain is missing. */
bool counters_count_rapl_files(const struct counters *counters, size_t *count);

/* For `sensor check` and `sensor events`. */

/* As counters_end_tick(), after reading the meters until all have advanced, or for a moment. Their set is open. */
size_t counters_try_meters(struct counters *counters, const struct meter_fault **faults);
/* Whether the target has every cgroup file that the config names. One that is gone passes. */
bool counters_try_files(struct counters *counters, const struct target *target, struct error *err);
/* Whether the config counts targets with more than their cgroup files. */
bool counters_need_perf(const struct config *config);
/* Whether one event opens here by itself. The error suggests names. */
bool counters_try_event(const struct host *host, const char *name, struct error *err);
/* Where RAPL would be read: {"source", "domains"}, for the caller to own. NULL, with the remedy, if nowhere. */
json_object *counters_describe_rapl(const struct host *host, struct error *err);
/*
 * The events that open here and whose name or description holds `pattern` (a glob, in any letter case, or NULL): an
 * array of {"name", "source", "description", "by_cgroup"}, for the caller to own.
 */
json_object *counters_list_events(const struct host *host, const char *pattern, struct error *err);
/* Whether this process may count every task on a CPU. */
bool counters_permitted(const struct host *host, struct error *err);
