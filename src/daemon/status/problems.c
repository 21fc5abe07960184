/* Keeps the log's last problems, with those of one kind as one, so that a flood does not push the others out. */
#include "problems.h"

#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>

#include <stdio.h>
#include <string.h>

enum {
    MAX_PROBLEMS = 10
};

struct problem {
    const struct log_limit *kind; /* only ever compared; NULL if just the same message is of its kind */
    enum log_level level;
    uint64_t count;
    int64_t timestamp_ms;
    char message[1536];
};

struct problems {
    size_t count;
    struct problem each[MAX_PROBLEMS];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct problems kept;

static bool is_alike(const struct problem *a, const struct problem *b)
{
    return a->kind == b->kind && (a->kind || strcmp(a->message, b->message) == 0);
}

static void keep(enum log_level level, const struct log_limit *limit, const char *message)
{
    struct problem problem = {limit, level, .count = 1, .timestamp_ms = clock_wall_ns() / NS_PER_MS};
    snprintf(problem.message, sizeof problem.message, "%s", message);
    lock_scope(&lock);
    size_t old = 0;
    while (old < kept.count && !is_alike(&kept.each[old], &problem))
        old++;
    if (old < kept.count)
        problem.count += kept.each[old].count;
    else if (kept.count < MAX_PROBLEMS)
        kept.count++;
    else
        old = 0;
    memmove(&kept.each[old], &kept.each[old + 1], (kept.count - old - 1) * sizeof problem);
    kept.each[kept.count - 1] = problem;
}

void problems_keep(void)
{
    log_set_listener(keep);
}

json_object *problems_describe(void)
{
    pthread_mutex_lock(&lock);
    struct problems copy = kept;
    pthread_mutex_unlock(&lock);
    json_object *list = json_object_new_array();
    for (const struct problem *problem = copy.each; problem < copy.each + copy.count; problem++) {
        json_object *json = json_object_new_object();
        json_set(json, "timestamp", json_object_new_int64(problem->timestamp_ms));
        json_set_text(json, "level", problem->level == LOG_LEVEL_ERROR ? "error" : "warning");
        json_set_u64(json, "count", problem->count);
        json_set_text(json, "message", problem->message);
        json_append(list, json);
    }
    return list;
}
