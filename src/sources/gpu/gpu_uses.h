/* The use of every GPU that has a meter. */
#pragma once

#include "sources/plan.h"
#include "use_watch.h"

struct watched_gpu {
    struct use_watch *watch; /* NULL if its use can never be known */
    size_t place;            /* among the devices of that watch, of which the first owns it */
    struct gpu_use use;      /* in the last tick */
    const char *noted_cause; /* what the plan's notes have said */
};

struct gpu_uses {
    bool begun;
    size_t count;
    struct watched_gpu gpus[]; /* by device */
};

size_t gpu_count(const struct plan *plan);

/* Leaves `*uses` NULL without GPUs or targets. A use that is not known is noted in the plan, and is no failure. */
bool gpu_uses_open(struct gpu_uses **uses, struct plan *plan, struct error *err);
/* Sets each `use` to what was seen since the last call. */
void gpu_uses_take(struct gpu_uses *uses);
/* At each boundary; the first drops what went before. Both accept NULL. */
void gpu_uses_begin(struct gpu_uses *uses);
void gpu_uses_close(struct gpu_uses *uses);

#define USE_UNKNOWN_FORMAT "the energy of GPU %zu stays unattributed: %s"
#define USE_DOUBT_FORMAT "the use of GPU %zu may be incomplete: %s"

/* The cause in a record: why the use is not known, or that it is in doubt; or NULL. */
static inline const char *use_remark(const struct gpu_use *use)
{
    return use->cause || !use->problem.status ? use->cause : "incomplete";
}
