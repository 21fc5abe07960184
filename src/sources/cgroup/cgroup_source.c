/* Cgroup files as a source: reads them at each tick and as a cgroup empties, and tells of what they lack. */
#include "cgroup_source.h"

#include "reader.h"
#include "sources/perf/perf_group.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define CAUSE_MISSING "file_missing"
#define CAUSE_RESET "file_reset"
#define CAUSE_TAIL "tail_missed"

enum {
    WARNINGS_PER_MINUTE = 10,
    EVENTS_PER_CALL = 64,
    KERNEL_BYTES_PER_WATCH = 6144, /* an open file with its buffer, and its place in the epoll set */
};

struct omission {
    struct target *target;
    const char *cause;
};

struct cgroup_files {
    struct hierarchy hierarchy;
    bool beside_counters; /* which may have something to report of a cgroup that is gone */
    int epoll_fd;
    int stop_fd;
    pthread_t thread;
    bool started;

    pthread_mutex_t lock;     /* guards all that follows, and the accounts */
    struct ledger ledgers[2]; /* by `system`, as are the readers */
    struct reader readers[2];
    LIST_HEAD(, account) expected;
    uint64_t tick;
    uint64_t round; /* rises when what has been looked at is no longer fresh */
    struct buffer omissions;
    struct log_limit lacks;
    struct log_limit tails;
};

static struct ledger *ledger_of(struct cgroup_files *source, const struct target *target)
{
    return &source->ledgers[target->spec.kind == TARGET_MACHINE];
}

/* Also takes the notification. */
static bool is_empty(int events_fd)
{
    char text[128] = "";
    return pread(events_fd, text, sizeof text - 1, 0) > 0 && strstr(text, "populated 0");
}

/* Under the lock, so that no account closes between the news of it and the look. */
static void take_notifications(struct cgroup_files *source)
{
    struct epoll_event events[EVENTS_PER_CALL];
    for (int count = EVENTS_PER_CALL; count == EVENTS_PER_CALL;) {
        count = epoll_wait(source->epoll_fd, events, EVENTS_PER_CALL, 0);
        for (int i = 0; i < count; i++) {
            struct account *account = events[i].data.ptr;
            account->empty = is_empty(account->events_fd);
            if (account->empty)
                ledger_look(&source->ledgers[0], account);
            account->empty &= !account->gone;
        }
    }
}

static void *watch(void *context)
{
    struct cgroup_files *source = context;
    struct pollfd ready[] = {{source->stop_fd, POLLIN, 0}, {source->epoll_fd, POLLIN, 0}};
    while (poll(ready, COUNT_OF(ready), -1) < 0 || !ready[0].revents) {
        lock_scope(&source->lock);
        take_notifications(source);
    }
    return NULL;
}

static void omit(struct cgroup_files *source, const struct account *account, const char *cause)
{
    buffer_add(&source->omissions, &(struct omission){account->target, cause}, sizeof(struct omission));
    if (!source->omissions.failed)
        target_ref(account->target);
}

void cgroup_source_take_omissions(void *state, omission_visitor *visit, void *context)
{
    struct cgroup_files *source = state;
    lock_scope(&source->lock);
    struct omission *omissions = (struct omission *)source->omissions.data;
    for (size_t i = 0; i < source->omissions.length / sizeof *omissions; i++) {
        if (visit)
            visit(context, omissions[i].target, omissions[i].cause);
        target_unref(omissions[i].target);
    }
    buffer_free(&source->omissions);
}

static void close_source(void *state)
{
    struct cgroup_files *source = state;
    if (source->started) {
        eventfd_write(source->stop_fd, 1);
        pthread_join(source->thread, NULL);
    }
    for (struct account *next = LIST_FIRST(&source->expected), *each = next; each; each = next) {
        next = LIST_NEXT(each, among_expected);
        ledger_close(&source->ledgers[0], each);
    }
    cgroup_source_take_omissions(source, NULL, NULL);
    for (size_t system = 0; system < 2; system++) {
        struct ledger *ledger = &source->ledgers[system];
        for (size_t p = 0; p < ledger->probe_count; p++)
            probe_clear(&ledger->probes[p]);
        free(ledger->probes);
        free(ledger->spans);
        ledger_clear(ledger);
        reader_clear(&source->readers[system]);
    }
    cleanup_close(&source->epoll_fd);
    cleanup_close(&source->stop_fd);
    pthread_mutex_destroy(&source->lock);
    free(source);
}

static bool plan_ledger(struct cgroup_files *source, const struct plan *plan, bool system, struct error *err)
{
    struct ledger *ledger = &source->ledgers[system];
    size_t most = 1;
    for (size_t g = 0; g < plan->group_count; g++)
        most += plan->groups[g].event_count;
    if (!(ledger->probes = allocate(most * sizeof *ledger->probes, err)) ||
        !(ledger->spans = allocate(most * sizeof *ledger->spans, err)))
        return false;
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count; group++) {
        source->beside_counters |= !group->system && group->source != SOURCE_CGROUP;
        if (group->system != system || group->source != SOURCE_CGROUP)
            continue;
        ledger->spans[ledger->span_count++] = (struct span){group, ledger->probe_count, group->event_count};
        for (const struct event *event = group->events; event < group->events + group->event_count; event++)
            if (!probe_init(&ledger->probes[ledger->probe_count++], cgroup_event_find(event->name), &source->hierarchy,
                            err))
                return error_wrap(err, "group \"%s\": cannot count \"%s\"", group->name, event->name);
    }
    bool io_on_v1 = false;
    for (size_t p = 0; p < ledger->probe_count; p++)
        io_on_v1 |= ledger->probes[p].layout == LAYOUT_DEVICE_LINES;
    if (io_on_v1)
        log_warning(
            "on cgroup v1 some kernels count I/O only where it has a limit; if io.stat stays 0, give the cgroup "
            "a high one in blkio.throttle.read_iops_device");
    struct reader *reader = &source->readers[system];
    *reader = (struct reader){&source->hierarchy, ledger->probes, ledger->probe_count, .system = system};
    ledger->read = reader_read;
    ledger->context = reader;
    return (reader_init(reader) && ledger_init(ledger)) || error_no_memory(err);
}

static bool start(struct cgroup_files *source, const struct plan *plan, struct error *err)
{
    if (plan->hierarchy)
        source->hierarchy = *plan->hierarchy;
    else if (!hierarchy_find(NULL, &source->hierarchy, err))
        return false;
    if (!plan_ledger(source, plan, false, err) || !plan_ledger(source, plan, true, err))
        return false;
    if (source->hierarchy.version == 1 || !source->ledgers[0].span_count)
        return true;
    if ((source->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 || (source->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot watch for cgroups that empty");
    return source->started = thread_start(&source->thread, "sensor-cgroups", watch, source, err);
}

static void *open_source(const struct plan *plan, struct counter_traits *traits, struct error *err)
{
    struct cgroup_files *source = allocate(sizeof *source, err);
    if (!source)
        return NULL;
    source->epoll_fd = source->stop_fd = -1;
    source->round = 1;
    pthread_mutex_init(&source->lock, NULL);
    if (!start(source, plan, err)) {
        close_source(source);
        return NULL;
    }
    const struct ledger *ledger = &source->ledgers[0];
    if (!ledger->span_count)
        return source;
    if (!source->beside_counters)
        *traits = (struct counter_traits){.max_nesting = UINT_MAX};
    traits->descriptors_per_target += source->started;
    traits->bytes_per_target += sizeof(struct account) + ledger->span_count * sizeof(struct span_state) +
                                ledger->probe_count * sizeof(struct tally) +
                                (source->started ? KERNEL_BYTES_PER_WATCH : 0);
    return source;
}

/* One that has had no set for a whole tick was refused or has gone, and its work is then its outer target's. */
static void begin_tick(void *state, UNUSED bool cpus_changed)
{
    struct cgroup_files *source = state;
    lock_scope(&source->lock);
    source->round++;
    for (struct account *next = LIST_FIRST(&source->expected), *each = next; each; each = next) {
        next = LIST_NEXT(each, among_expected);
        if (each->first_tick == source->tick)
            continue;
        LIST_REMOVE(each, among_expected);
        ledger_close(&source->ledgers[0], each);
    }
    source->tick++;
}

static void collect(void *state)
{
    struct cgroup_files *source = state;
    lock_scope(&source->lock);
    source->round++;
}

/* A new target has its account before the one that gives way to it is read for the last time. */
static void note(void *state, const struct target_change *change)
{
    struct cgroup_files *source = state;
    struct ledger *ledger = &source->ledgers[0];
    lock_scope(&source->lock);
    struct account *account = NULL;
    if (change->kind == TARGET_ADDED && ledger->span_count && (account = ledger_open(ledger, change->target))) {
        account->expected = true;
        account->first_tick = source->tick;
        LIST_INSERT_HEAD(&source->expected, account, among_expected);
    }
    while (change->kind == TARGET_REMOVED && (account = ledger_find(ledger, change->target->spec.path)) &&
           account->target->spec.cgroup_id == change->target->spec.cgroup_id)
        ledger_note_gone(ledger, account);
}

static void close_account(struct cgroup_files *source, struct account *account)
{
    if (account->events_fd >= 0)
        epoll_ctl(source->epoll_fd, EPOLL_CTL_DEL, account->events_fd, NULL);
    cleanup_close(&account->events_fd);
    ledger_close(ledger_of(source, account->target), account);
}

/* The root has no cgroup.events, and never goes. */
static bool watch_account(struct cgroup_files *source, struct account *account, struct error *err)
{
    auto_close int directory = cgroup_directory_open(&source->hierarchy, account->target, err);
    if (directory < 0)
        return err->cause == ENOENT;
    if ((account->events_fd = openat(directory, "cgroup.events", O_RDONLY | O_CLOEXEC)) >= 0) {
        account->empty = is_empty(account->events_fd);
        struct epoll_event event = {EPOLLPRI | EPOLLET, {.ptr = account}};
        if (epoll_ctl(source->epoll_fd, EPOLL_CTL_ADD, account->events_fd, &event) == 0)
            return true;
    }
    return errno == ENOENT || errno == ENODEV || error_set_errno(err, STATUS_FAILED, "cannot watch its cgroup.events");
}

static bool start_account(struct cgroup_files *source, struct account *account, struct error *err)
{
    struct ledger *ledger = ledger_of(source, account->target);
    if (source->started && ledger == source->ledgers && !watch_account(source, account, err))
        return false;
    ledger_look(ledger, account);
    account->empty &= !account->gone;
    errno = ENOENT;
    return !account->gone || source->beside_counters || error_set_errno(err, STATUS_FAILED, "cannot read its files");
}

static void *open_set(void *state, const struct target *target, struct error *err)
{
    struct cgroup_files *source = state;
    struct ledger *ledger = ledger_of(source, target);
    lock_scope(&source->lock);
    struct account *account = ledger_find(ledger, target->spec.path);
    if (account && account->expected && account->target->spec.id == target->spec.id) {
        LIST_REMOVE(account, among_expected);
    } else if (!(account = ledger_open(ledger, target))) {
        errno = ENOMEM;
        error_format_errno(err, STATUS_FAILED, "cannot read its files");
        return NULL;
    }
    account->source = source;
    account->expected = false;
    account->first_tick = source->tick;
    account->events_fd = -1;
    if (start_account(source, account, err))
        return account;
    close_account(source, account);
    return NULL;
}

/* A runtime makes a container's cgroups one by one, so a lack counts only once a tick has come. */
static void tell_of_lack(struct cgroup_files *source, struct account *account, size_t s)
{
    const struct ledger *ledger = ledger_of(source, account->target);
    const struct span *span = &ledger->spans[s];
    if (account->gone || account->states[s].lacking || account->first_tick == source->tick)
        return;
    for (size_t p = span->first; p < span->first + span->count; p++) {
        int cause = account->tallies[p].cause;
        if (!cause || cause == EAGAIN)
            continue;
        struct error err;
        probe_explain(&ledger->probes[p], account->target, cause, &err);
        log_limited(&source->lacks, WARNINGS_PER_MINUTE, LOG_LEVEL_WARNING,
                    "%s is reported without the group \"%s\": %s", account->target->spec.name, span->group->name,
                    err.message);
        omit(source, account, cause == ERANGE ? CAUSE_RESET : CAUSE_MISSING);
        account->states[s].lacking = true;
        return;
    }
}

/* A directory that no rule knows, and that has counted nothing, was most likely only on the way to another. */
static void close_out(struct cgroup_files *source, struct account *account)
{
    account->closed_out = true;
    if (account->empty || (account->target->spec.fallback && !account->has_counted && account->events_fd < 0))
        return;
    omit(source, account, CAUSE_TAIL);
    log_limited(&source->tails, WARNINGS_PER_MINUTE, LOG_LEVEL_WARNING,
                "%s was removed before its files could be read a last time, so they may lack up to a tick; %s",
                account->target->spec.name,
                source->started ? "leave a cgroup for 50 ms after its last process, or shorten the period"
                                : "cgroup v1 does not tell when a cgroup empties, so shorten the period");
}

static bool read_set(void *state, struct reading *reading, UNUSED struct error *err)
{
    struct account *account = state;
    struct cgroup_files *source = account->source;
    struct ledger *ledger = ledger_of(source, account->target);
    lock_scope(&source->lock);
    if (account->round != source->round || !LIST_EMPTY(&account->inner))
        ledger_look(ledger, account);
    account->round = 0;
    for (struct account *inner = LIST_FIRST(&account->inner); inner; inner = LIST_NEXT(inner, among_inner))
        inner->round = source->round;
    if (account->gone && source->started)
        take_notifications(source);
    for (size_t s = 0; s < ledger->span_count; s++) {
        const struct place *place = ledger->spans[s].group->places;
        if (!ledger_pay_out(ledger, account, s, reading->values + place->offset)) {
            tell_of_lack(source, account, s);
            continue;
        }
        reading->present[place->index] = true;
        if (account->states[s].lacking)
            log_limited(&source->lacks, WARNINGS_PER_MINUTE, LOG_LEVEL_INFO, "%s has the group \"%s\" from now on",
                        account->target->spec.name, ledger->spans[s].group->name);
        account->states[s].lacking = false;
    }
    if (account->gone && !account->closed_out)
        close_out(source, account);
    return true;
}

static void close_set(void *state)
{
    struct account *account = state;
    struct cgroup_files *source = account->source;
    lock_scope(&source->lock);
    close_account(source, account);
}

bool cgroup_source_try(void *state, const struct target *target, struct error *err)
{
    struct cgroup_files *source = state;
    const struct ledger *ledger = ledger_of(source, target);
    lock_scope(&source->lock);
    if (!ledger->read(ledger->context, target, ledger->figures))
        return true;
    for (const struct span *span = ledger->spans; span < ledger->spans + ledger->span_count; span++) {
        for (size_t p = span->first; p < span->first + span->count; p++) {
            if (!ledger->figures[p].cause)
                continue;
            probe_explain(&ledger->probes[p], target, ledger->figures[p].cause, err);
            return error_wrap(err, "%s lacks the group \"%s\"", target->spec.name, span->group->name);
        }
    }
    return true;
}

const struct source_ops cgroup_source = {
    .name = "cgroup",
    .open = open_source,
    .close = close_source,
    .begin_tick = begin_tick,
    .collect = collect,
    .note = note,
    .set_open = open_set,
    .set_read = read_set,
    .set_close = close_set,
};
