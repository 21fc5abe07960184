/* Turns NVML's samples, which are percentages by PID and come when they will, into busy time by cgroup. */
#include "nvml_use.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <string.h>
#include <sys/param.h>
#include <time.h>

/* The driver samples every 1/6 s to 1 s, by product. */
#define MAX_HOLD_NS (1250 * NS_PER_MS)
/* The reference does not say which clock stamps the samples. One this near the wall clock is taken to be by it. */
#define MAX_CLOCK_DISTANCE_NS (3600 * NS_PER_S)

enum {
    FIRST_ROOM = 128,
    MAX_SAMPLES = 1 << 14,
    MAX_TRIES = 3,
};

/* A PID that was sampled a moment ago. */
struct user {
    uint32_t pid;
    unsigned sample_count; /* in this look */
    unsigned long long timestamp_us;
    double busy; /* 1 is all the time */
    double busy_before;
    int64_t busy_at_ns;
    int64_t started_ns; /* of its process; 0 if it had none */
    bool identified;    /* that was looked up at some time */
    bool alive;         /* at the last look */
    int64_t doubted_until_ns;
};

struct nvml_use {
    struct nvml_gpu *gpu;
    struct nvml_sample *samples;
    unsigned room;
    unsigned long long newest_us;
    int64_t sampled_ns; /* the last look that had samples */
    int64_t gaps_ns[2]; /* between the latest such looks */
    size_t user_count;
    struct user *users;
};

void *nvml_use_new(struct nvml_gpu *gpu, struct error *err)
{
    struct nvml_use *state = allocate(sizeof *state, err);
    if (state)
        *state = (struct nvml_use){nvml_gpu_ref(gpu), .room = FIRST_ROOM, .gaps_ns = {MAX_HOLD_NS, MAX_HOLD_NS}};
    return state;
}

static void close_use(void *context)
{
    struct nvml_use *state = context;
    nvml_gpu_unref(state->gpu);
    free(state->users);
    free(state->samples);
    free(state);
}

static enum nvml_status fetch(struct nvml_use *state, struct nvml_access access, unsigned *count)
{
    /* After the wall clock is set back, no sample would be new. */
    unsigned long long now_us = (unsigned long long)(clock_wall_ns() / NS_PER_US);
    if (state->newest_us > now_us + MAX_HOLD_NS / NS_PER_US)
        state->newest_us = now_us - MAX_HOLD_NS / NS_PER_US;
    enum nvml_status status = NVML_ERROR_INSUFFICIENT_SIZE;
    for (int try = 0; try < MAX_TRIES && status == NVML_ERROR_INSUFFICIENT_SIZE; try++) {
        state->room = try ? MIN(MAX_SAMPLES, MAX(2 * state->room, *count)) : state->room;
        free(state->samples);
        if (!(state->samples = calloc(state->room, sizeof *state->samples)))
            break;
        *count = state->room;
        status = nvml_call(access.library, samples, access.device, state->samples, count, state->newest_us);
    }
    *count = status == NVML_SUCCESS ? MIN(*count, state->room) : 0;
    return status;
}

/* Returns the cause if the driver does not tell the use. */
static const char *ask_driver(struct nvml_use *state, struct nvml_access access, unsigned *count, struct error *err)
{
    enum nvml_status status = fetch(state, access, count);
    unsigned mode = 0;
    unsigned pending = 0;
    if (!*count && nvml_call(access.library, mig_mode, access.device, &mode, &pending) == NVML_SUCCESS &&
        mode == NVML_MIG_ENABLED) {
        error_format(err, STATUS_UNSUPPORTED, "it is in MIG mode, in which NVML does not report the use by process");
        return USE_MIG;
    }
    if (status == NVML_SUCCESS || status == NVML_ERROR_NOT_FOUND)
        return NULL;
    nvml_failed(access.library, status, "NVML does not report the use by process", err);
    if (status == NVML_ERROR_NOT_SUPPORTED || status == NVML_ERROR_FUNCTION_NOT_FOUND)
        return USE_UNSUPPORTED;
    return err->cause ? USE_DENIED : USE_UNREADABLE;
}

/* Adds it if it is new. NULL when memory ran out. */
static struct user *user_of(struct nvml_use *state, uint32_t pid)
{
    for (size_t i = 0; i < state->user_count; i++)
        if (state->users[i].pid == pid)
            return &state->users[i];
    struct user *users = reallocarray(state->users, state->user_count + 1, sizeof *users);
    if (!users)
        return NULL;
    state->users = users;
    users[state->user_count] = (struct user){.pid = pid};
    return &users[state->user_count++];
}

/* Some drivers fill the rest of the array with zeros, or with garbage. */
static bool is_sound(const struct nvml_sample *sample)
{
    return sample->pid && sample->compute <= 100 && sample->encoder <= 100 && sample->decoder <= 100;
}

/* Silence means no sample yet, or no work. So samples hold for as long as the driver has lately taken between two. */
static void take_samples(struct nvml_use *state, unsigned count, int64_t now_ns)
{
    bool fresh = false;
    for (unsigned i = 0; i < count; i++)
        fresh |= is_sound(&state->samples[i]);
    int64_t hold_ns = MIN(MAX_HOLD_NS, MAX(state->gaps_ns[0], state->gaps_ns[1]) * 3 / 2);
    bool holds = !fresh && now_ns - state->sampled_ns < hold_ns;
    for (size_t i = 0; i < state->user_count; i++) {
        struct user *user = &state->users[i];
        user->busy_before = user->busy;
        user->busy = holds ? user->busy : 0;
        user->sample_count = 0;
    }
    if (!fresh)
        return;
    if (now_ns - state->sampled_ns < MAX_HOLD_NS) {
        state->gaps_ns[1] = state->gaps_ns[0];
        state->gaps_ns[0] = now_ns - state->sampled_ns;
    }
    state->sampled_ns = now_ns;
    unsigned rounds = 1;
    for (const struct nvml_sample *sample = state->samples; sample < state->samples + count; sample++) {
        struct user *user = is_sound(sample) ? user_of(state, sample->pid) : NULL;
        if (!user)
            continue;
        user->busy += sample->compute + sample->encoder + sample->decoder;
        user->timestamp_us = sample->timestamp_us;
        user->sample_count++;
        rounds = MAX(rounds, user->sample_count);
        state->newest_us = MAX(state->newest_us, sample->timestamp_us);
    }
    for (size_t i = 0; i < state->user_count; i++)
        state->users[i].busy /= 100 * rounds;
}

static bool began_after_sample(const struct process *process, const struct user *user)
{
    struct timespec boot;
    clock_gettime(CLOCK_BOOTTIME, &boot);
    double age_ns = (double)clock_wall_ns() - (double)user->timestamp_us * NS_PER_US;
    return age_ns < (double)MAX_CLOCK_DISTANCE_NS &&
           age_ns > (double)(boot.tv_sec * NS_PER_S + boot.tv_nsec - process->started_ns);
}

/*
 * Samples lag, so a PID may have ended, or be another process's by now. The last work of one that has ended is no
 * target's: it must fall neither to those that go on, nor to the next run in its own cgroup.
 */
static void charge(struct user *user, const struct process_view *view, int64_t now_ns, struct gpu_use *use)
{
    auto_close int directory = process_open(user->pid);
    struct process process = {0};
    bool exists = directory >= 0 && process_read(view, directory, &process);
    bool reused = exists && user->identified && process.started_ns != user->started_ns;
    if (reused)
        user->doubted_until_ns = now_ns + MAX_HOLD_NS;
    bool alive = exists && now_ns >= user->doubted_until_ns && !began_after_sample(&process, user);
    double elapsed_ns = (double)use->elapsed_ns;
    if (alive)
        gpu_use_add(use, process.cgroup, (uint64_t)(user->busy * elapsed_ns));
    else
        gpu_use_add(use, NULL, (uint64_t)(MAX(user->busy, user->alive ? user->busy_before : 0) * elapsed_ns));
    user->alive = alive;
    user->identified = true;
    user->busy_at_ns = now_ns;
    user->started_ns = process.started_ns;
    free(process.cgroup);
}

static void look(void *context, const struct process_view *view, struct gpu_use *use)
{
    struct nvml_use *state = context;
    struct nvml_access access;
    unsigned count = 0;
    use->cause = USE_UNREADABLE;
    if (nvml_gpu_enter(state->gpu, &access, &use->problem)) {
        use->cause = ask_driver(state, access, &count, &use->problem);
        nvml_gpu_leave(state->gpu);
    }
    int64_t now_ns = clock_monotonic_ns();
    take_samples(state, count, now_ns);
    size_t kept = 0;
    for (size_t i = 0; i < state->user_count; i++) {
        struct user *user = &state->users[i];
        if (user->busy > 0 || user->busy_before > 0)
            charge(user, view, now_ns, use);
        else
            user->alive = false;
        if (now_ns - user->busy_at_ns <= MAX_HOLD_NS)
            state->users[kept++] = *user;
    }
    state->user_count = kept;
}

const struct use_reader nvml_use_reader = {look, close_use};
