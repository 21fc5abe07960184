/* The data that the BPF program and user space exchange. */
#pragma once

#include <linux/types.h>

enum {
    CHARGE_MAX_EVENTS = 64,                     /* over all groups; masks have a bit for each */
    CHARGE_MAX_COLUMNS = 3 * CHARGE_MAX_EVENTS, /* a group adds its two times */
    CHARGE_NAME_SIZE = 256,
};

/* Fixed before loading, so the verifier treats them as constants. */
struct charge_settings {
    __u64 leaders; /* the events that start a group */
    __u32 event_count;
    __u32 column_count;
    __u32 cgroup_version;
    __u32 pinned; /* the kernel gives no times, so the groups run all the time or fail */
};

/* A ledger's key. Its value is `column_count` sums: for each group, enabled and running time and then its events. */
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
