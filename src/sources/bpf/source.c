/* The BPF back end as a counter source: collects from the kernel, and shares the accounts with the targets' sets. */
#include "sources/source.h"

#include "accounts.h"
#include "cpus.h"
#include "sources/perf/perf_group.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>
#include <sensor/host/descriptors.h>

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum {
    MIN_LEDGER_ROWS = 1 << 14,
    LEDGER_ROWS_PER_CPU = 512,
    MAX_LEDGER_ROWS = 1 << 20,
    NODE_BYTES = 512, /* a cgroup's node, account, names and table entries */
    DESCRIPTORS = 30, /* programs, maps, links and a scan */
    WARNINGS_PER_MINUTE = 3,
};

/* Sets that open or close in a burst share one collection, at the price of this much of their past. */
#define COLLECTION_REUSE_NS NS_PER_MS

struct source {
    const struct plan *plan;
    pthread_mutex_t lock; /* guards all that follows, and the accounts' sums */
    struct program *program;
    struct cpus cpus;
    struct accounts accounts;
    uint32_t ledger_rows;
    int64_t collected_ns;
    uint64_t logged_lost_charges;
    struct log_limit failures;
    struct log_limit losses;
};

static void warn_of(struct source *source, const struct error *err)
{
    log_limited(&source->failures, WARNINGS_PER_MINUTE, LOG_LEVEL_WARNING, "%s", err->message);
}

static void on_notice(void *context, const struct cgroup_notice *notice)
{
    struct source *source = context;
    struct cgroup_tree *tree = &source->accounts.tree;
    if (!notice->parent_id)
        cgroup_tree_note_removed(tree, notice->id, clock_monotonic_ns());
    else if (!cgroup_tree_note_made(tree, notice->id, notice->parent_id, notice->name, clock_monotonic_ns()))
        source->cpus.lost_notices = true;
}

static void on_charge(void *context, const struct charge_key *key, const uint64_t *sums)
{
    struct source *source = context;
    if (key->cpu < source->cpus.limit)
        accounts_charge(&source->accounts, key->cgroup_id, key->cpu, sums);
}

/* No CPU is whole in this tick, so no target is taken for idle. */
static void lose_counts(struct source *source, const struct error *err)
{
    warn_of(source, err);
    for (unsigned cpu = 0; cpu < source->cpus.limit; cpu++)
        source->cpus.watches[cpu].trouble |= FLUSH_LOST_CHARGES;
}

static bool scan(struct source *source, struct error *err)
{
    bool scanned = cgroup_tree_scan(&source->accounts.tree, source->plan->hierarchy->base, clock_monotonic_ns(), err);
    source->cpus.lost_notices = !scanned && err->cause != ENOENT;
    return scanned;
}

/* The notices come after the flush, so that every cgroup in the ledger is known. */
static void collect(struct source *source, bool with_root)
{
    struct error err;
    struct cpus *cpus = &source->cpus;
    unsigned filled = cpus->ledger;
    if (!cpus_turn_ledger(cpus, source->program, with_root || accounts_want(&source->accounts, ROOT_CGROUP_ID), &err))
        warn_of(source, &err);
    program_read_notices(source->program);
    if (cpus->lost_notices) {
        log_limited(&source->losses, WARNINGS_PER_MINUTE, LOG_LEVEL_WARNING,
                    "cgroups came and went faster than the BPF back end could note them, so it lists them again; "
                    "the counts of those that are gone already are lost");
        if (!scan(source, &err))
            warn_of(source, &err);
    }
    if (!program_drain(source->program, filled, &err))
        lose_counts(source, &err);
    source->collected_ns = clock_monotonic_ns();
}

static void collect_unless_fresh(struct source *source)
{
    if (clock_monotonic_ns() - source->collected_ns > COLLECTION_REUSE_NS)
        collect(source, false);
}

static void log_lost_charges(struct source *source)
{
    uint64_t lost = source->cpus.lost_charges;
    if (lost == source->logged_lost_charges)
        return;
    log_limited(&source->losses, WARNINGS_PER_MINUTE, LOG_LEVEL_WARNING,
                "the BPF map is full at %" PRIu32 " pairs of a cgroup and a CPU: %" PRIu64
                " time slices were not counted in this tick, and %" PRIu64
                " so far; shorten the period, or set limits.targets to the number of cgroups that run",
                source->ledger_rows, lost - source->logged_lost_charges, lost);
    source->logged_lost_charges = lost;
}

/* A comparison for each place is cheap, and also retries what failed to open. */
static void begin_tick(void *state, UNUSED bool cpus_changed)
{
    struct source *source = state;
    struct error err;
    lock_scope(&source->lock);
    collect(source, false);
    accounts_settle(&source->accounts, source->collected_ns);
    if (source->accounts.lost) {
        error_format(&err, STATUS_FAILED, "cannot keep the counts of some cgroups: out of memory");
        lose_counts(source, &err);
        source->accounts.lost = false;
    }
    if (!cpus_end_tick(&source->cpus, &err))
        warn_of(source, &err);
    if (!cpus_follow_plan(&source->cpus, source->program, &err))
        warn_of(source, &err);
    log_lost_charges(source);
}

static void collect_between_ticks(void *state)
{
    struct source *source = state;
    lock_scope(&source->lock);
    collect_unless_fresh(source);
    accounts_settle(&source->accounts, source->collected_ns);
}

static void note(void *state, const struct target_change *change)
{
    struct source *source = state;
    if (change->target->spec.id)
        return;
    lock_scope(&source->lock);
    program_read_notices(source->program);
    accounts_note(&source->accounts, &change->target->spec, change->kind);
}

static void close_source(void *state)
{
    struct source *source = state;
    program_close(source->program);
    accounts_release(&source->accounts);
    cpus_release(&source->cpus);
    pthread_mutex_destroy(&source->lock);
    free(source);
}

/* A CPU runs few cgroups in one tick. A stated number of targets buys room for each of them on every CPU. */
static uint32_t size_ledger(const struct plan *plan)
{
    uint64_t targets = plan->config->limits.targets;
    uint64_t per_cpu = targets > LEDGER_ROWS_PER_CPU ? targets : LEDGER_ROWS_PER_CPU;
    if (per_cpu > MAX_LEDGER_ROWS / plan->host->cpu_count)
        return MAX_LEDGER_ROWS;
    uint64_t rows = per_cpu * plan->host->cpu_count;
    return rows > MIN_LEDGER_ROWS ? (uint32_t)rows : MIN_LEDGER_ROWS;
}

/* The scan comes after attaching, so that no cgroup falls between it and the notices. */
static bool start(struct source *source, struct error *err)
{
    struct cpus *cpus = &source->cpus;
    if (!descriptors_require(DESCRIPTORS, err) || !cpus_init(cpus, source->plan, err))
        return false;
    cpus->settings.pinned = !program_can_read_times();
    accounts_init(&source->accounts, cpus->settings.column_count);
    source->ledger_rows = size_ledger(source->plan);
    struct program_options options = {
        .settings = cpus->settings,
        .cpu_limit = cpus->limit,
        .ledger_capacity = source->ledger_rows,
        .on_notice = on_notice,
        .on_charge = on_charge,
        .context = source,
    };
    source->program = program_open(&options, err);
    if (!source->program || !scan(source, err) || !cpus_follow_plan(cpus, source->program, err))
        return false;
    if (!cpus->settings.pinned)
        return true;
    log_info("this kernel lacks bpf_perf_event_read_value, so the container groups are pinned to the counters");
    return cpus_end_tick(cpus, err) ||
           error_set(err, STATUS_UNSUPPORTED,
                     "the container groups do not fit the counters together, and without bpf_perf_event_read_value "
                     "they cannot be multiplexed; count fewer events, or set \"backend\" to \"perf\"");
}

static void *open_source(const struct plan *plan, struct counter_traits *traits, struct error *err)
{
    struct source *source = allocate(sizeof *source, err);
    if (!source)
        return NULL;
    source->plan = plan;
    pthread_mutex_init(&source->lock, NULL);
    if (!start(source, err)) {
        error_prefix(err, "cannot start the BPF back end");
        close_source(source);
        return NULL;
    }
    *traits = (struct counter_traits){
        .collects_at_tick = true,
        .tells_of_counts = true,
        .max_nesting = UINT_MAX,
        .bytes_per_target =
            NODE_BYTES + sizeof(uint64_t) * source->cpus.limit * (1 + source->cpus.settings.column_count),
    };
    return source;
}

static bool fail_as_gone(const struct target *target, struct error *err)
{
    errno = ENOENT;
    return error_set_errno(err, STATUS_FAILED, "cannot count %s", target->spec.path);
}

/* Lists the tree again for a cgroup that exists although no notice told of it: the base may have been made anew. */
static struct cgroup_node *find_cgroup(struct source *source, const struct target *target, struct error *err)
{
    program_read_notices(source->program);
    struct cgroup_node *node = accounts_find(&source->accounts, &target->spec);
    if (!node && target->spec.cgroup_id) {
        auto_close int directory = cgroup_directory_open(source->plan->hierarchy, target, err);
        if (directory < 0 || !scan(source, err))
            return NULL;
        node = accounts_find(&source->accounts, &target->spec);
    }
    if (!node)
        fail_as_gone(target, err);
    return node;
}

static struct account *open_account(struct source *source, const struct target *target, struct error *err)
{
    struct cgroup_node *node = find_cgroup(source, target, err);
    if (!node)
        return NULL;
    /* Idle CPUs hold the root cgroup's past. */
    if (node->id == ROOT_CGROUP_ID)
        collect(source, true);
    else if (target->spec.existed)
        collect_unless_fresh(source);
    struct account *account = account_open(&source->accounts, node, &target->spec);
    if (!account) {
        errno = ENOMEM;
        error_format_errno(err, STATUS_FAILED, "cannot count %s", target->spec.path);
    }
    return account;
}

/* A set is its target's account. */
static void *open_set(void *state, const struct target *target, struct error *err)
{
    struct source *source = state;
    lock_scope(&source->lock);
    struct account *account = open_account(source, target, err);
    if (account)
        account->reader = source;
    return account;
}

static struct source *source_of(const struct account *account)
{
    return account->reader;
}

static void watch_set(void *state, bool *news)
{
    struct account *account = state;
    lock_scope(&source_of(account)->lock);
    account->news = news;
    *news = account->sums != NULL;
}

static void mark_whole(const struct cpus *cpus, struct reading *reading)
{
    for (size_t i = 0; i < cpus->whole_count; i++)
        memset(reading->present + cpus->whole[i].first, true, cpus->whole[i].count);
}

static void read_quiet(void *state, struct reading *reading)
{
    struct source *source = state;
    lock_scope(&source->lock);
    mark_whole(&source->cpus, reading);
}

static void add_sums(const struct station *station, const uint64_t *sums, struct reading *reading)
{
    const struct place *place = station->place;
    sums += station->first_column;
    if (reading->counted)
        reading->counted[place->index] = true;
    for (size_t column = 0; column < COLUMN_FIRST_EVENT + station->group->event_count; column++) {
        reading->present[place->index] |= sums[column] != 0;
        reading->values[place->offset + column] += sums[column];
    }
}

/* Never fails: a CPU that cannot be read is every target's trouble, and is logged once, at the tick. */
static bool read_set(void *state, struct reading *reading, UNUSED struct error *err)
{
    struct account *account = state;
    const struct cpus *cpus = &source_of(account)->cpus;
    lock_scope(&source_of(account)->lock);
    mark_whole(cpus, reading);
    if (account->news)
        *account->news = false;
    if (!account->sums)
        return true;
    for (size_t i = 0; i < account->sums->count; i++) {
        const uint64_t *entry = tally_entry(account->sums, i, cpus->settings.column_count);
        for (const struct station *station = cpus->watches[*entry].stations; station; station = station->next_on_cpu)
            add_sums(station, entry + 1, reading);
    }
    account->sums->count = 0;
    return true;
}

static void end_set(void *state)
{
    struct account *account = state;
    lock_scope(&source_of(account)->lock);
    account->ending = true;
}

static void close_set(void *state)
{
    struct source *source = source_of(state);
    lock_scope(&source->lock);
    account_close(&source->accounts, state);
}

const struct source_ops bpf_source = {
    .name = "bpf",
    .open = open_source,
    .close = close_source,
    .begin_tick = begin_tick,
    .collect = collect_between_ticks,
    .note = note,
    .set_open = open_set,
    .set_read = read_set,
    .set_end = end_set,
    .set_watch = watch_set,
    .read_quiet = read_quiet,
    .set_close = close_set,
};
