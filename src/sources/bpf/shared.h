/* The data that the BPF program and user space exchange. */
#pragma once

#include <linux/types.h>

enum {
    CHARGE_MAX_EVENTS = 64,                     /* over all groups; masks have a bit for each */
    CHARGE_MAX_COLUMNS = 3 * CHARGE_MAX_EVENTS, /* a group adds its two times */
    CHARGE_NAME_SIZE = 256,
    SHEET_BITS = 8,
    SHEET_ROWS = 1 << SHEET_BITS,
    ROOT_CGROUP_ID = 1, /* in every hierarchy; the idle tasks are in it */
};

/* Fixed before loading, so the verifier treats them as constants. */
struct charge_settings {
    __u64 leaders; /* the events that start a group */
    __u32 event_count;
    __u32 column_count;
    __u32 cgroup_version;
    __u32 pinned; /* the kernel gives no times, so the groups run all the time or fail */
};

/*
 * There are two ledgers: the CPUs write to one while user space empties the other, so no sum needs a lock. A ledger is
 * a sheet of rows for each CPU, in shared memory, and a hash map for what finds no row there.
 */
struct sheet_row {
    __u64 cgroup_id; /* 0 in a free row, whose sums are 0 too */
    __u64 sums[];    /* `column_count` of them: for each group, enabled and running time and then its events */
};

static inline __u32 sheet_start(__u32 cpu, __u32 ledger)
{
    return (cpu * 2 + ledger) * SHEET_ROWS;
}

/*
 * What a CPU shares with user space, which may turn the ledger of a CPU that rests without waking it. That needs a full
 * barrier between a CPU's charges and its changes of `resting`, and the scheduler has one on each side of a switch.
 */
struct cpu_board {
    __u64 used[2][SHEET_ROWS / 64]; /* by ledger, a bit for each row */
    __u32 spilled[2];               /* by ledger: the hash map has rows of this CPU */
    __u32 ledger;                   /* the one that it writes to */
    __u32 resting;                  /* it is idle, and has charged all but the root cgroup */
    __u32 trouble;                  /* the next flush's result */
} __attribute__((aligned(128)));

/* The key of a ledger's hash map, whose value is a row's sums. */
struct charge_key {
    __u64 cgroup_id;
    __u64 cpu;
};

/* The arguments of a flush. */
struct flush_request {
    __u64 ledger; /* 0 or 1: where this CPU writes from now on */
    __u64 events; /* those that it reads from now on */
};

/* The result of a flush: what went wrong on that CPU since the last one. */
enum {
    FLUSH_LOST_CHARGES = (1 << 28) - 1, /* a count of those that found the ledger full */
    FLUSH_LOST_NOTICES = 1 << 28,
    FLUSH_FAILED_READ = 1 << 29,
    FLUSH_BUSY = 1 << 30, /* alone: it interrupted a charge, did nothing, and must be run again */
};

/* A cgroup was made or removed. The record ends with the name's NUL, and a removal has no name. */
struct cgroup_notice {
    __u64 id;
    __u64 parent_id; /* 0 for a removal */
    char name[CHARGE_NAME_SIZE];
};
