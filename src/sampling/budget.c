/* Shares out descriptors and memory. */
#include <sensor/sampling/budget.h>

#include <inttypes.h>
#include <sys/param.h>

#define MIB (UINT64_C(1) << 20U)

/* For connections, output files, directories being scanned and scrapes. */
#define RESERVED_DESCRIPTORS 96
/* For threads, encoders' buffers, TLS, the pod watch and output that the kernel has yet to write to disk; and for
 * the libraries that are loaded after the plan is made. */
#define RESERVED_BYTES (20 * MIB)
/* Of every target, counted or not: its names and metadata, its watch, and the inode and dentries that it pins. */
#define BYTES_PER_KNOWN_TARGET 8192
/* A reading exists in its actor, in a tick being written and in one being queued; as text it is about twice as big. */
#define COPIES_OF_A_READING 5

/* A minute at 1 Hz of 250 targets on 128 CPUs with four events. */
#define DEFAULT_QUEUE_BYTES (128 * MIB)
/* Default queues together take this part of what a memory limit leaves. */
#define QUEUE_SHARE_DIVISOR 4

static uint64_t less(uint64_t from, uint64_t amount)
{
    return from > amount ? from - amount : 0;
}

static void share_memory(struct budget *budget, const struct config *config)
{
    uint64_t left_bytes = less(budget->limits.memory_bytes, budget->limits.used_memory_bytes + RESERVED_BYTES);
    uint64_t default_queues = 0;
    for (size_t i = 0; i < config->output_count; i++) {
        left_bytes = less(left_bytes, config->outputs[i].queue_size_bytes);
        default_queues += !config->outputs[i].queue_size_bytes;
    }
    uint64_t share_bytes = left_bytes / QUEUE_SHARE_DIVISOR / MAX(1, default_queues);
    budget->default_queue_bytes = MIN(DEFAULT_QUEUE_BYTES, share_bytes);
    budget->target_memory_bytes = left_bytes - default_queues * budget->default_queue_bytes;
}

bool budget_plan(struct budget *budget, const struct budget_limits *limits, const struct config *config,
                 const struct counter_traits *traits, const struct layout *cgroup_layout, struct error *err)
{
    uint64_t reading_bytes = (cgroup_layout->value_count + cgroup_layout->slot_count) * sizeof(uint64_t);
    *budget = (struct budget){
        .limits = *limits,
        .descriptors_per_target = traits->descriptors_per_target,
        .bytes_per_target = traits->bytes_per_target + COPIES_OF_A_READING * reading_bytes,
        .default_queue_bytes = DEFAULT_QUEUE_BYTES,
    };
    if (limits->memory_bytes)
        share_memory(budget, config);

    const char *bound = NULL;
    if (!cgroup_layout->slot_count || budget_capacity(budget, 1, &bound))
        return true;
    return error_set(err, STATUS_UNSUPPORTED,
                     "one target needs %" PRIu64 " descriptors and %" PRIu64 " kB beside the sensor's own %" PRIu64
                     " and %" PRIu64 " MB and its queues, which does not fit %s",
                     budget->descriptors_per_target, budget->bytes_per_target / 1024 + 1,
                     limits->used_descriptors + RESERVED_DESCRIPTORS,
                     (limits->used_memory_bytes + RESERVED_BYTES) / MIB + 1, bound);
}

uint64_t budget_capacity(const struct budget *budget, uint64_t known, const char **bound)
{
    const struct budget_limits *limits = &budget->limits;
    const struct {
        bool applies;
        uint64_t room;
        uint64_t each;
        const char *name;
    } bounds[] = {
        {limits->targets != 0, limits->targets, 1, "limits.targets; raise it, or select fewer targets"},
        {limits->descriptors && budget->descriptors_per_target,
         less(limits->descriptors, limits->used_descriptors + RESERVED_DESCRIPTORS), budget->descriptors_per_target,
         budget->descriptors_per_target > 1 ? "the descriptor limit; raise `ulimit -Hn`, or use \"backend\": \"bpf\""
                                            : "the descriptor limit; raise `ulimit -Hn`"},
        {limits->memory_bytes && budget->bytes_per_target,
         less(budget->target_memory_bytes, known * BYTES_PER_KNOWN_TARGET), budget->bytes_per_target,
         "the memory limit; raise it, or use \"backend\": \"bpf\""},
    };
    uint64_t capacity = UINT64_MAX;
    for (size_t i = 0; i < sizeof bounds / sizeof bounds[0]; i++) {
        if (!bounds[i].applies || bounds[i].room / bounds[i].each >= capacity)
            continue;
        capacity = bounds[i].room / bounds[i].each;
        if (bound)
            *bound = bounds[i].name;
    }
    return capacity;
}
