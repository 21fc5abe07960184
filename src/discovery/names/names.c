/* Schedules look-ups and their retries, and queues the answers. */
#include "names.h"

#include "discovery/kubernetes/pods.h"
#include "files.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/id_table.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>

#include <sys/eventfd.h>

#define NEVER INT64_MAX
#define FIRST_RETRY_NS (8 * NS_PER_MS)
#define LAST_RETRY_NS (30 * NS_PER_S)
/* How long a first answer waits to be whole, since selection acts on it. */
#define FILES_GRACE_NS (100 * NS_PER_MS)
#define POD_GRACE_NS (1 * NS_PER_S)
#define POD_LIST_GRACE_NS (5 * NS_PER_S)
#define STOP_TIMEOUT_NS (2 * NS_PER_S)

enum {
    RETRY_AGE_DIVISOR = 4,   /* a late name is late by at most a further quarter */
    RETRY_COST_FACTOR = 100, /* a look-up that is slow to fail is repeated the less */
};

struct workload {
    uint64_t id;
    struct metadata from_rules; /* the keys that a look-up goes by */
    struct names_query query;   /* points into the above */
    int64_t asked_ns;
    int64_t due_ns; /* of the next look in the files; NEVER once they have told all */
    struct metadata from_files;
    struct metadata from_pod; /* kept when the pod is deleted, as its containers outlive it */
    uint64_t pod_revision;
    bool answered;
    void *in_work; /* its handles in the two queues, or NULL */
    void *in_answers;
};

struct names {
    struct config *config;
    struct names_files *files; /* the thread's own */
    struct pods *pods;         /* NULL without the watch */
    int fd;
    pthread_t thread;
    bool running;

    pthread_mutex_t lock; /* guards what follows, and is never held over file or network access */
    pthread_cond_t wake;
    pthread_cond_t progress;
    zhashx_t *workloads; /* by id */
    zlistx_t *work;      /* first looks, then retries */
    zlistx_t *answers;
    size_t unanswered;
    int64_t review_ns; /* when a retry or the end of a grace is next due */
    bool pods_changed;
    bool pods_listed;
    bool stopping;
};

static void workload_free(void **item)
{
    struct workload *workload = *item;
    metadata_clear(&workload->from_rules);
    metadata_clear(&workload->from_files);
    metadata_clear(&workload->from_pod);
    free(workload);
    *item = NULL;
}

static void queue_answer(struct names *names, struct workload *workload)
{
    if (!workload->answered && --names->unanswered == 0)
        pthread_cond_broadcast(&names->progress);
    workload->answered = true;
    if (workload->in_answers)
        return;
    workload->in_answers = zlistx_add_end(names->answers, workload);
    if (zlistx_size(names->answers) == 1)
        eventfd_write(names->fd, 1);
}

static void unqueue_answer(struct names *names, struct workload *workload)
{
    eventfd_t ignored = 0;
    zlistx_delete(names->answers, steal(workload->in_answers));
    if (!zlistx_size(names->answers))
        eventfd_read(names->fd, &ignored);
}

static int64_t first_answer_ns(const struct names *names, const struct workload *workload)
{
    if (names->pods && workload->query.pod_uid && !workload->pod_revision)
        return workload->asked_ns + (names->pods_listed ? POD_GRACE_NS : POD_LIST_GRACE_NS);
    if (workload->due_ns == workload->asked_ns)
        return NEVER; /* the first look is still to come */
    return workload->asked_ns + (workload->due_ns == NEVER ? 0 : FILES_GRACE_NS);
}

static void review_by(struct names *names, int64_t deadline_ns)
{
    if (deadline_ns < names->review_ns)
        names->review_ns = deadline_ns;
}

static void answer_if_due(struct names *names, struct workload *workload, bool changed, int64_t now_ns)
{
    if (workload->answered ? changed : first_answer_ns(names, workload) <= now_ns)
        queue_answer(names, workload);
    else if (!workload->answered)
        review_by(names, first_answer_ns(names, workload));
}

static bool update_from_pod(struct names *names, struct workload *workload)
{
    return names->pods && workload->query.pod_uid &&
           pods_find(names->pods, &workload->query, &workload->pod_revision, &workload->from_pod);
}

/* Rounded to a grid, so that retries come in batches which share one listing and one wake-up. */
static int64_t next_retry_ns(int64_t now_ns, int64_t age_ns, int64_t cost_ns)
{
    int64_t grid_ns = FIRST_RETRY_NS;
    while (2 * grid_ns <= age_ns / RETRY_AGE_DIVISOR && grid_ns < LAST_RETRY_NS)
        grid_ns *= 2;
    return ((now_ns + cost_ns * RETRY_COST_FACTOR) / grid_ns + 1) * grid_ns;
}

static struct names_query query_of(const struct metadata *from_rules)
{
    return (struct names_query){metadata_get(from_rules, "container_id"), metadata_get(from_rules, "pod_uid")};
}

static bool has_question(const struct metadata *from_rules)
{
    struct names_query query = query_of(from_rules);
    return query.container_id || query.pod_uid || metadata_get(from_rules, "libvirt_id");
}

static bool find_in_files(struct names_files *files, const struct metadata *from_rules, int64_t asked_ns,
                          struct metadata *found)
{
    struct names_query query = query_of(from_rules);
    if (query.container_id || query.pod_uid)
        return names_files_find(files, &query, asked_ns, found);
    const char *vm_name = metadata_get(from_rules, "vm_name");
    struct names_domain domain = {
        .id = metadata_get(from_rules, "libvirt_id"),
        .short_name = vm_name ? vm_name : metadata_get(from_rules, "container_name"),
        .container = !vm_name,
    };
    return !domain.short_name || names_files_find_domain(files, &domain, asked_ns, found);
}

/* Drops the lock meanwhile, so the workload may be gone afterwards. */
static void look_up(struct names *names, struct workload *workload)
{
    uint64_t id = workload->id;
    int64_t due_ns = workload->due_ns;
    auto_metadata struct metadata from_rules = {0};
    bool copied = metadata_merge(&from_rules, &workload->from_rules);
    auto_metadata struct metadata found = {0};

    pthread_mutex_unlock(&names->lock);
    int64_t cpu_ns = clock_thread_cpu_ns();
    bool whole = !names->config->names.enabled || (copied && find_in_files(names->files, &from_rules, due_ns, &found));
    cpu_ns = clock_thread_cpu_ns() - cpu_ns;
    pthread_mutex_lock(&names->lock);

    workload = zhashx_lookup(names->workloads, &id);
    if (!workload || workload->due_ns != due_ns)
        return;
    int64_t now_ns = clock_monotonic_ns();
    workload->due_ns = whole ? NEVER : next_retry_ns(now_ns, now_ns - workload->asked_ns, cpu_ns);
    review_by(names, workload->due_ns);
    /* Files go away with their container; what they said stays. */
    auto_metadata struct metadata before = {0};
    metadata_merge(&before, &workload->from_files);
    metadata_merge(&workload->from_files, &found);
    bool changed = update_from_pod(names, workload);
    answer_if_due(names, workload, changed || !metadata_equal(&before, &workload->from_files), now_ns);
}

static void review(struct names *names, int64_t now_ns)
{
    bool pods_changed = names->pods_changed;
    names->pods_changed = false;
    names->review_ns = NEVER;
    if (pods_changed && names->pods && pods_listed(names->pods)) {
        names->pods_listed = true;
        pthread_cond_broadcast(&names->progress);
    }
    for (struct workload *workload = zhashx_first(names->workloads); workload;
         workload = zhashx_next(names->workloads)) {
        answer_if_due(names, workload, pods_changed && update_from_pod(names, workload), now_ns);
        if (workload->due_ns > now_ns)
            review_by(names, workload->due_ns);
        else if (!workload->in_work)
            workload->in_work = zlistx_add_end(names->work, workload);
    }
}

static void *run(void *argument)
{
    struct names *names = argument;
    pthread_mutex_lock(&names->lock);
    while (!names->stopping) {
        int64_t now_ns = clock_monotonic_ns();
        if (names->pods_changed || names->review_ns <= now_ns)
            review(names, now_ns);
        struct workload *workload = zlistx_first(names->work);
        if (workload) {
            zlistx_delete(names->work, steal(workload->in_work));
            look_up(names, workload);
        } else {
            names_files_rest(names->files);
            condition_wait_until(&names->wake, &names->lock, names->review_ns);
        }
    }
    names->running = false;
    pthread_cond_broadcast(&names->progress);
    pthread_mutex_unlock(&names->lock);
    return NULL;
}

static void on_pods_changed(void *context)
{
    struct names *names = context;
    lock_scope(&names->lock);
    names->pods_changed = true;
    pthread_cond_signal(&names->wake);
}

static bool start_threads(struct names *names, struct error *err)
{
    if (!names->files || !names->work || !names->answers)
        return error_no_memory(err);
    names->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (names->fd < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot start to look up names");
    const struct kubernetes_config *kubernetes = &names->config->kubernetes;
    if (kubernetes->watch_pods && !(names->pods = pods_start(kubernetes, on_pods_changed, names, err)))
        return error_wrap(err, "cannot watch pods");
    names->running = true;
    if (thread_start(&names->thread, "names", run, names, err))
        return true;
    names->running = false;
    return false;
}

struct names *names_start(struct config *config, struct error *err)
{
    struct names *names = allocate(sizeof *names, err);
    if (!names)
        return NULL;
    *names = (struct names){
        .config = config_ref(config),
        .files = names_files_new(&config->names),
        .fd = -1,
        .workloads = id_table_new(workload_free),
        .work = zlistx_new(),
        .answers = zlistx_new(),
        .review_ns = NEVER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
        .progress = PTHREAD_COND_INITIALIZER,
    };
    if (!start_threads(names, err)) {
        names_stop(names);
        return NULL;
    }
    return names;
}

/* False if the thread is stuck in a file system, such as a home on a server that is down. */
static bool stop_threads(struct names *names)
{
    pthread_mutex_lock(&names->lock);
    bool started = names->running;
    struct pods *pods = steal(names->pods);
    names->stopping = true;
    pthread_cond_signal(&names->wake);
    int64_t deadline_ns = clock_monotonic_ns() + STOP_TIMEOUT_NS;
    while (names->running && clock_monotonic_ns() < deadline_ns)
        condition_wait_until(&names->progress, &names->lock, deadline_ns);
    bool stuck = names->running;
    pthread_mutex_unlock(&names->lock);
    pods_stop(pods);
    if (stuck)
        pthread_detach(names->thread);
    else if (started)
        pthread_join(names->thread, NULL);
    return !stuck;
}

void names_stop(struct names *names)
{
    if (!names)
        return;
    if (!stop_threads(names)) {
        log_warning("a look-up of names is stuck in a file system, and is abandoned");
        return;
    }
    zlistx_destroy(&names->work);
    zlistx_destroy(&names->answers);
    zhashx_destroy(&names->workloads);
    names_files_free(names->files);
    cleanup_close(&names->fd);
    config_unref(names->config);
    free(names);
}

static void forget(struct names *names, uint64_t id)
{
    struct workload *workload = zhashx_lookup(names->workloads, &id);
    if (!workload)
        return;
    if (!workload->answered && --names->unanswered == 0)
        pthread_cond_broadcast(&names->progress);
    if (workload->in_work)
        zlistx_delete(names->work, workload->in_work);
    if (workload->in_answers)
        unqueue_answer(names, workload);
    zhashx_delete(names->workloads, &id);
}

bool names_subject(const struct metadata *from_rules, char **subject)
{
    struct names_query query = query_of(from_rules);
    const char *domain = metadata_get(from_rules, "libvirt_id");
    *subject = NULL;
    return !has_question(from_rules) || asprintf(subject, "%s/%s/%s", query.container_id ? query.container_id : "",
                                                 query.pod_uid ? query.pod_uid : "", domain ? domain : "") >= 0;
}

static bool copy_question(struct metadata *question, const struct metadata *from_rules)
{
    static const char *const keys[] = {"container_id", "pod_uid", "libvirt_id", "vm_name", "container_name"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *value = metadata_get(from_rules, keys[i]);
        if (value && !metadata_set(question, keys[i], value))
            return false;
    }
    return true;
}

void names_watch(struct names *names, uint64_t id, const struct metadata *from_rules)
{
    struct workload *workload = calloc(1, sizeof *workload);
    if (!workload || !copy_question(&workload->from_rules, from_rules)) {
        log_error("cannot look up a target's names: out of memory");
        if (workload)
            workload_free((void **)&workload);
        return;
    }
    workload->id = id;
    workload->query = query_of(&workload->from_rules);
    workload->asked_ns = workload->due_ns = clock_monotonic_ns();

    lock_scope(&names->lock);
    forget(names, id);
    zhashx_insert(names->workloads, &workload->id, workload);
    names->unanswered++;
    if (has_question(from_rules)) {
        workload->in_work = zlistx_add_start(names->work, workload);
        pthread_cond_signal(&names->wake);
    } else {
        workload->due_ns = NEVER;
        queue_answer(names, workload);
    }
}

void names_forget(struct names *names, uint64_t id)
{
    lock_scope(&names->lock);
    forget(names, id);
}

int names_fd(const struct names *names)
{
    return names->fd;
}

bool names_take(struct names *names, uint64_t *id, struct metadata *found)
{
    pthread_mutex_lock(&names->lock);
    struct workload *workload = zlistx_first(names->answers);
    if (workload) {
        unqueue_answer(names, workload);
        *id = workload->id;
        *found = (struct metadata){0};
        /* Where both have an image, the pod's spelling wins: it is what users wrote. */
        if (!metadata_merge(found, &workload->from_files) || !metadata_merge(found, &workload->from_pod))
            log_error("cannot pass on a target's names: out of memory");
        /* Only a pod's can change once the files have told all. */
        if (workload->due_ns == NEVER && !(names->pods && workload->query.pod_uid))
            forget(names, *id);
    }
    pthread_mutex_unlock(&names->lock);
    return workload != NULL;
}

void names_settle(struct names *names, int timeout_ms)
{
    int64_t deadline_ns = clock_monotonic_ns() + timeout_ms * NS_PER_MS;
    lock_scope(&names->lock);
    while ((names->unanswered || (names->pods && !names->pods_listed)) && clock_monotonic_ns() < deadline_ns)
        condition_wait_until(&names->progress, &names->lock, deadline_ns);
}
