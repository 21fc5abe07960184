/* Runs in the kernel: charges each CPU's counter deltas to the cgroup that ran, and announces cgroups. */
#include "shared.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* The kernel lends its tracing helpers only to programs under a licence that is compatible with its own. */
char licence[] SEC("license") = "Dual BSD/GPL";

/* The members that are used. libbpf finds their offsets in the running kernel's BTF. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node {
    const char *name;
    __u64 id;
};

struct cgroup_root {
    int hierarchy_id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_root *root;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

struct task_struct {
    struct css_set *cgroups;
};
#pragma clang attribute pop

enum cgroup_subsys_id {
    perf_event_cgrp_id
};

/* What a cgroup has counted on one CPU, and the ledger has yet to get. */
struct pending_charge {
    __u64 cgroup_id;
    __u64 slices;
    __u64 sums[CHARGE_MAX_COLUMNS];
};

struct cpu_state {
    __u64 events;
    __u32 owner; /* remembered, because by the time that a task leaves the CPU it may be in another cgroup */
    __u32 ledger;
    __u32 trouble;  /* the next flush's result */
    __u32 charging; /* a charge can be interrupted by another */
    __u64 last[CHARGE_MAX_COLUMNS];
    __u64 deltas[CHARGE_MAX_COLUMNS];
    /* The owner's and the one's before. Most switches go back and forth between two, and so need no look-up. */
    struct pending_charge pending[2];
};

const volatile struct charge_settings settings;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu_state);
} cpu_states SEC(".maps");

/* User space sizes the maps below. This one is indexed by CPU and then by event. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(int));
} counters SEC(".maps");

/* The CPUs write to one while user space empties the other, so no sum needs a lock or an atomic instruction. */
struct ledger {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, sizeof(struct charge_key));
    __uint(value_size, sizeof(__u64));
} ledger_0 SEC(".maps"), ledger_1 SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} notices SEC(".maps");

static __always_inline struct cpu_state *this_cpu(void)
{
    __u32 only = 0;
    return bpf_map_lookup_elem(&cpu_states, &only);
}

static __always_inline struct cgroup *cgroup_of(struct task_struct *task)
{
    struct css_set *set = task->cgroups;
    if (settings.cgroup_version == 2)
        return set->dfl_cgrp;
    return set->subsys[bpf_core_enum_value(enum cgroup_subsys_id, perf_event_cgrp_id)]->cgroup;
}

static __always_inline __s64 advance(struct cpu_state *state, __u32 column, __u64 value)
{
    __u64 delta = value - state->last[column];
    state->last[column] = value;
    state->deltas[column] = delta;
    return (__s64)delta;
}

/*
 * Returns its deltas ORed together, or -1. A function of its own, so that the loop around it has no branch: Linux 6.1
 * refuses some of the shapes that clang gives a loop with branches.
 */
static __noinline __s64 read_event(struct cpu_state *state, __u32 first_index, __u32 event, __u32 *column)
{
    /* Zeros all along for a group that is not counted on this CPU. */
    struct bpf_perf_event_value value = {0};
    bool counted = state->events >> event & 1;
    __s64 any = 0;
    bool leads = settings.leaders >> event & 1;
    if (counted && leads && !settings.pinned) {
        any = bpf_perf_event_read_value(&counters, first_index + event, &value, sizeof value) ? -1 : 0;
    } else if (counted) {
        /* A member's times would cost a look at the clock. An error comes as a negative count. */
        value.counter = bpf_perf_event_read(&counters, first_index + event);
        any = (__s64)value.counter < 0 ? -1 : 0;
        if (leads)
            value.enabled = value.running = bpf_ktime_get_ns();
    }
    if (leads) {
        any |= advance(state, (*column)++, value.enabled);
        any |= advance(state, (*column)++, value.running);
    }
    return any | advance(state, (*column)++, value.counter);
}

/* Fills the deltas. The result is 0 if they all are, and negative after a failure or if a counter went back. */
static __always_inline __s64 read_counters(struct cpu_state *state, __u32 cpu)
{
    __u32 count = settings.event_count;
    __u32 column = 0;
    __s64 any = 0;
    for (__u32 event = 0; event < count; event++)
        any |= read_event(state, cpu * count, event, &column);
    return any;
}

/* The CPU then rests until its next flush. */
static __always_inline void fail(struct cpu_state *state)
{
    state->trouble |= FLUSH_FAILED_READ;
    state->events = 0;
}

static __always_inline struct pending_charge *pending_at(struct cpu_state *state, __u32 index)
{
    return &state->pending[index & 1];
}

static __always_inline void add_columns(__u64 *sums, const __u64 *more)
{
    for (__u32 column = 0, count = settings.column_count; column < count; column++)
        sums[column] += more[column];
}

static __always_inline void charge_owner(struct cpu_state *state)
{
    __s64 any = state->events ? read_counters(state, bpf_get_smp_processor_id()) : 0;
    if (any < 0)
        fail(state);
    if (any <= 0)
        return;
    struct pending_charge *charge = pending_at(state, state->owner);
    add_columns(charge->sums, state->deltas);
    charge->slices++;
}

/* Empties a pending charge into the ledger. */
static __always_inline void post(struct cpu_state *state, struct pending_charge *charge)
{
    if (!charge->slices)
        return;
    struct charge_key key = {.cgroup_id = charge->cgroup_id, .cpu = bpf_get_smp_processor_id()};
    void *ledger = state->ledger ? (void *)&ledger_1 : (void *)&ledger_0;
    __u64 *sums = bpf_map_lookup_elem(ledger, &key);
    if (sums) {
        add_columns(sums, charge->sums);
    } else if (bpf_map_update_elem(ledger, &key, charge->sums, BPF_NOEXIST)) {
        __u32 room = ~state->trouble & FLUSH_LOST_CHARGES;
        state->trouble += charge->slices < room ? (__u32)charge->slices : room;
    }
    for (__u32 column = 0, count = settings.column_count; column < count; column++)
        *(volatile __u64 *)&charge->sums[column] = 0; /* or clang would call memset, which BPF lacks */
    charge->slices = 0;
}

static __always_inline void set_charging(struct cpu_state *state, bool charging)
{
    barrier();
    state->charging = charging;
    barrier();
}

static __always_inline int hand_over(struct task_struct *task)
{
    struct cpu_state *state = this_cpu();
    __u64 id = cgroup_of(task)->kn->id;
    if (!state || id == pending_at(state, state->owner)->cgroup_id || state->charging)
        return 0;
    set_charging(state, true);
    charge_owner(state);
    struct pending_charge *next = pending_at(state, ++state->owner);
    if (next->cgroup_id != id)
        post(state, next);
    next->cgroup_id = id;
    set_charging(state, false);
    return 0;
}

/* The arguments are: preempted, previous task, next task. */
SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
    return hand_over((struct task_struct *)arguments[2]);
}

/* Attached to each tracepoint at which the running task may not be in the owner's cgroup. */
SEC("raw_tp")
int on_move(void *arguments __attribute__((unused)))
{
    return hand_over(bpf_get_current_task_btf());
}

/* Not attached: user space runs it on each CPU in turn. */
SEC("raw_tp")
int flush(struct flush_request *request)
{
    struct cpu_state *state = this_cpu();
    if (!state)
        return FLUSH_FAILED_READ;
    if (state->charging)
        return FLUSH_BUSY;
    set_charging(state, true);
    charge_owner(state);
    post(state, &state->pending[0]);
    post(state, &state->pending[1]);
    if (state->events != request->events) {
        state->events = request->events;
        /* The first reading may go back from the old events' values, but the second must not. */
        read_counters(state, bpf_get_smp_processor_id());
        if (read_counters(state, bpf_get_smp_processor_id()) < 0)
            fail(state);
    }
    pending_at(state, state->owner)->cgroup_id = cgroup_of(bpf_get_current_task_btf())->kn->id;
    state->ledger = request->ledger;
    __u32 trouble = state->trouble;
    state->trouble = 0;
    set_charging(state, false);
    return trouble;
}

/* Each hierarchy numbers its cgroups by itself. */
static __always_inline bool in_our_hierarchy(struct cgroup *cgroup)
{
    return cgroup->root->hierarchy_id == cgroup_of(bpf_get_current_task_btf())->root->hierarchy_id;
}

static __always_inline void announce(struct cgroup_notice *notice, __u64 name_size)
{
    __u64 size = __builtin_offsetof(struct cgroup_notice, name) + name_size;
    if (!bpf_ringbuf_output(&notices, notice, size, BPF_RB_NO_WAKEUP))
        return;
    struct cpu_state *state = this_cpu();
    if (state)
        state->trouble |= FLUSH_LOST_NOTICES;
}

/* Fires before the directory can be seen, and so before anything runs in it. */
SEC("tp_btf/cgroup_mkdir")
int on_mkdir(__u64 *arguments)
{
    struct cgroup *cgroup = (struct cgroup *)arguments[0];
    if (!in_our_hierarchy(cgroup))
        return 0;
    struct cgroup_notice notice = {.id = cgroup->kn->id, .parent_id = cgroup->self.parent->cgroup->kn->id};
    long name_size = bpf_probe_read_kernel_str(notice.name, sizeof notice.name, cgroup->kn->name);
    /* A mask, because an older verifier loses the bounds that a comparison gives. A failure leaves only NULs. */
    announce(&notice, ((name_size - 1) & (CHARGE_NAME_SIZE - 1)) + 1);
    return 0;
}

SEC("tp_btf/cgroup_rmdir")
int on_rmdir(__u64 *arguments)
{
    struct cgroup *cgroup = (struct cgroup *)arguments[0];
    if (!in_our_hierarchy(cgroup))
        return 0;
    struct cgroup_notice notice = {.id = cgroup->kn->id};
    announce(&notice, 0);
    return 0;
}
