/*
 * Replaces each file of a part by NAME.zst. That name appears only when its contents are on the disk, and NAME goes
 * only then, so a crash leaves at least one whole copy. Where both are, readers take NAME, and the work is done again.
 */
#include "compressor.h"

#include "rotation.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>
#include <sensor/formats/zstd.h>
#include <sensor/output/file_journal.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum {
    NICENESS = 10
};

struct compressor {
    struct parts *parts;
    pthread_t thread;
    atomic_bool stopping;

    /* The thread's own. */
    struct log_limit failure_log;
    char done[NAME_MAX + 1];   /* the folder of a part that is compressed, as are all before it */
    char newest[NAME_MAX + 1]; /* the first folder of the present round */
    bool failed;               /* in that round */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    int dir_fd; /* of the directory to go through next; or -1 */
};

/* One file, on its way. */
struct job {
    int part_fd;
    const char *name;
    char draft[PATH_MAX];
    char result[PATH_MAX];
    int from_fd;
    int to_fd;
};

/* The cause is ENOENT if there is nothing to do. */
static bool begin(struct parts *parts, struct job *job, struct error *err)
{
    lock_scope(&parts->lock);
    struct stat status;
    job->from_fd = openat(job->part_fd, job->name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK);
    if (job->from_fd < 0 || fstat(job->from_fd, &status) < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot read");
    if (!S_ISREG(status.st_mode))
        return error_set(err, STATUS_FAILED, "it is not a regular file");
    unlinkat(job->part_fd, job->draft, 0);
    job->to_fd = openat(job->part_fd, job->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (job->to_fd < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot write");
    /* Whoever could read the file can read this one. Where the owner cannot be kept, it is private. */
    if (fchown(job->to_fd, status.st_uid, status.st_gid) == 0)
        fchmod(job->to_fd, status.st_mode & 0777U);
    return true;
}

static bool publish(struct parts *parts, const struct job *job)
{
    lock_scope(&parts->lock);
    return renameat(job->part_fd, job->draft, job->part_fd, job->result) == 0;
}

static bool finish(struct parts *parts, const struct job *job, struct error *err)
{
    if (fsync(job->to_fd) < 0 || !publish(parts, job) || (fsync(job->part_fd) < 0 && errno != EINVAL))
        return error_set_errno(err, STATUS_FAILED, "cannot write");
    lock_scope(&parts->lock);
    return unlinkat(job->part_fd, job->name, 0) == 0 || error_set_errno(err, STATUS_FAILED, "cannot delete");
}

static void compress_file(struct compressor *compressor, int part_fd, const char *folder, const char *name)
{
    struct parts *parts = compressor->parts;
    struct job job = {part_fd, name, .from_fd = -1, .to_fd = -1};
    snprintf(job.draft, sizeof job.draft, "%s" DRAFT_SUFFIX, name);
    snprintf(job.result, sizeof job.result, "%s" ZSTD_SUFFIX, name);
    struct error err;
    bool done = begin(parts, &job, &err) && zstd_compress_file(job.from_fd, job.to_fd, &compressor->stopping, &err) &&
                finish(parts, &job, &err);
    if (!done && job.to_fd >= 0)
        unlinkat(part_fd, job.draft, 0);
    bool failed = !done && err.cause != ENOENT && err.cause != ECANCELED;
    compressor->failed |= failed;
    if (failed)
        log_limited(&compressor->failure_log, 2, LOG_LEVEL_WARNING,
                    "cannot compress %s/%s/%s: %s; it is kept as it is, and tried again with the next part",
                    parts->directory, folder, name, err.message);
    cleanup_close(&job.from_fd);
    cleanup_close(&job.to_fd);
}

/* A file that the sensor found, and only added to, is not its own to replace. */
static bool compress_part(void *context, int part_fd, const char *folder)
{
    struct compressor *compressor = context;
    if (!*compressor->newest)
        snprintf(compressor->newest, sizeof compressor->newest, "%s", folder);
    if (strcmp(folder, compressor->done) == 0)
        return true;
    struct journal_contents journal;
    struct error ignored;
    if (!journal_read(part_fd, compressor->parts->journal_name, &journal, &ignored))
        return false;
    bool found = false;
    for (const char *name = NULL; !compressor->stopping && (name = journal_next_entry(&journal, &found));)
        if (!found)
            compress_file(compressor, part_fd, folder, name);
    free(journal.text);
    return compressor->stopping;
}

/* -1 when it is time to stop. */
static int await_directory(struct compressor *compressor)
{
    lock_scope(&compressor->lock);
    while (compressor->dir_fd < 0 && !compressor->stopping)
        pthread_cond_wait(&compressor->changed, &compressor->lock);
    int dir_fd = compressor->stopping ? -1 : compressor->dir_fd;
    if (dir_fd >= 0)
        compressor->dir_fd = -1;
    return dir_fd;
}

static void *run(void *argument)
{
    struct compressor *compressor = argument;
    if (getpriority(PRIO_PROCESS, (id_t)gettid()) < NICENESS)
        setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);
    for (int dir_fd = -1; (dir_fd = await_directory(compressor)) >= 0; close(dir_fd)) {
        *compressor->newest = '\0';
        compressor->failed = false;
        parts_search(compressor->parts, dir_fd, INT64_MIN, compress_part, compressor);
        if (!compressor->failed)
            memcpy(compressor->done, compressor->newest, sizeof compressor->done);
    }
    return NULL;
}

struct compressor *compressor_start(struct parts *parts, struct error *err)
{
    auto_free struct compressor *compressor = allocate(sizeof *compressor, err);
    if (!compressor)
        return NULL;
    *compressor = (struct compressor){
        .parts = parts, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .dir_fd = -1};
    return thread_start(&compressor->thread, "sensor-zstd", run, compressor, err) ? steal(compressor) : NULL;
}

void compressor_wake(struct compressor *compressor, int dir_fd)
{
    lock_scope(&compressor->lock);
    cleanup_close(&compressor->dir_fd);
    compressor->dir_fd = fcntl(dir_fd, F_DUPFD_CLOEXEC, 0);
    pthread_cond_signal(&compressor->changed);
}

void compressor_stop(struct compressor *compressor)
{
    if (!compressor)
        return;
    pthread_mutex_lock(&compressor->lock);
    compressor->stopping = true;
    pthread_cond_signal(&compressor->changed);
    pthread_mutex_unlock(&compressor->lock);
    pthread_join(compressor->thread, NULL);
    cleanup_close(&compressor->dir_fd);
    free(compressor);
}
