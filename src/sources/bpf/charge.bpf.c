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

enum {
    SHEET_PROBES = 16,
    IDLE_EXIT = -1, /* the state that the tracepoint cpu_idle gives on waking */
};

struct cpu_state {
    __u64 events;
    __u64 owner_id; /* remembered, because by the time that a task leaves the CPU it may be in another cgroup */
    __u32 cpu;
    __u32 charging; /* a charge can be interrupted by another */
    struct {
        __u64 last;
        __u64 delta;
    } columns[CHARGE_MAX_COLUMNS];
    __u64 no_sums[CHARGE_MAX_COLUMNS];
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

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct cpu_board));
} boards SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct sheet_row));
} sheets SEC(".maps");

struct spill {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, sizeof(struct charge_key));
    __uint(value_size, sizeof(__u64));
} spill_0 SEC(".maps"), spill_1 SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} notices SEC(".maps");

static __always_inline struct cpu_state *this_cpu(void)
{
    __u32 only = 0;
    return bpf_map_lookup_elem(&cpu_states, &only);
}

static __always_inline struct cpu_board *board_of(__u32 cpu)
{
    return bpf_map_lookup_elem(&boards, &cpu);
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
    __u64 delta = value - state->columns[column].last;
    state->columns[column].last = value;
    state->columns[column].delta = delta;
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
static __always_inline __s64 read_counters(struct cpu_state *state)
{
    __u32 count = settings.event_count;
    __u32 column = 0;
    __s64 any = 0;
    for (__u32 event = 0; event < count; event++)
        any |= read_event(state, state->cpu * count, event, &column);
    return any;
}

/* The CPU then counts nothing until its next flush. */
static __always_inline void fail(struct cpu_state *state, struct cpu_board *board)
{
    board->trouble |= FLUSH_FAILED_READ;
    state->events = 0;
}

static __always_inline void add_deltas(__u64 *sums, const struct cpu_state *state)
{
    for (__u32 column = 0, count = settings.column_count; column < count; column++)
        sums[column] += state->columns[column].delta;
}

/* The owner's sums in this CPU's sheet, or NULL if the rows that it may take are others'. */
static __always_inline __u64 *find_row(const struct cpu_state *state, struct cpu_board *board, __u32 ledger)
{
    __u64 id = state->owner_id;
    __u32 first = id * 0x9e3779b97f4a7c15ULL >> (64 - SHEET_BITS);
    __u32 start = sheet_start(state->cpu, ledger);
#pragma unroll
    for (__u32 probe = 0; probe < SHEET_PROBES; probe++) {
        __u32 at = (first + probe) % SHEET_ROWS;
        __u32 index = start + at;
        struct sheet_row *row = bpf_map_lookup_elem(&sheets, &index);
        if (!row)
            return NULL;
        if (row->cgroup_id == id)
            return row->sums;
        if (!row->cgroup_id) {
            row->cgroup_id = id;
            barrier_var(at);
            board->used[ledger][at % SHEET_ROWS / 64] |= 1ULL << at % 64;
            return row->sums;
        }
    }
    return NULL;
}

static __always_inline __u64 *find_spilled(const struct cpu_state *state, struct cpu_board *board, __u32 ledger)
{
    struct charge_key key = {.cgroup_id = state->owner_id, .cpu = state->cpu};
    void *spill = ledger ? (void *)&spill_1 : (void *)&spill_0;
    board->spilled[ledger] = true;
    __u64 *sums = bpf_map_lookup_elem(spill, &key);
    if (sums)
        return sums;
    bpf_map_update_elem(spill, &key, state->no_sums, BPF_NOEXIST);
    return bpf_map_lookup_elem(spill, &key);
}

static __always_inline void charge_owner(struct cpu_state *state)
{
    __s64 any = state->events ? read_counters(state) : 0;
    struct cpu_board *board = board_of(state->cpu);
    if (!board)
        return;
    board->resting = false; /* in case the kernel skipped the program when the CPU woke */
    if (any < 0)
        fail(state, board);
    if (any <= 0)
        return;
    __u32 ledger = *(volatile __u32 *)&board->ledger & 1;
    __u64 *sums = find_row(state, board, ledger);
    if (sums || (sums = find_spilled(state, board, ledger)))
        add_deltas(sums, state);
    else if (~board->trouble & FLUSH_LOST_CHARGES)
        board->trouble++;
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
    if (!state || id == state->owner_id || state->charging)
        return 0;
    set_charging(state, true);
    charge_owner(state);
    state->owner_id = id;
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

/* The first argument is the idle state that the CPU enters. */
SEC("raw_tp")
int on_idle(__u64 *arguments)
{
    struct cpu_state *state = this_cpu();
    struct cpu_board *board = board_of(bpf_get_smp_processor_id());
    if (state && board)
        board->resting = (__s32)arguments[0] != IDLE_EXIT && state->owner_id == ROOT_CGROUP_ID;
    return 0;
}

/* Not attached: user space runs it on each CPU that does not rest. */
SEC("raw_tp")
int flush(struct flush_request *request)
{
    __u32 cpu = bpf_get_smp_processor_id();
    struct cpu_state *state = this_cpu();
    struct cpu_board *board = board_of(cpu);
    if (!state || !board)
        return FLUSH_FAILED_READ;
    if (state->charging)
        return FLUSH_BUSY;
    set_charging(state, true);
    state->cpu = cpu;
    charge_owner(state);
    if (state->events != request->events) {
        state->events = request->events;
        /* The first reading may go back from the old events' values, but the second must not. */
        read_counters(state);
        if (read_counters(state) < 0)
            fail(state, board);
    }
    state->owner_id = cgroup_of(bpf_get_current_task_btf())->kn->id;
    board->ledger = request->ledger;
    __u32 trouble = board->trouble;
    board->trouble = 0;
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
    struct cpu_board *board = board_of(bpf_get_smp_processor_id());
    if (board)
        board->trouble |= FLUSH_LOST_NOTICES;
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
