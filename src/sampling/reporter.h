/* Decides which readings go into a tick, and under which name. */
#pragma once

#include "packer.h"
#include "supervisor.h"

/* Starts zeroed. */
struct reporter {
    struct packer packer;
    struct health *health;
    struct harvest harvest;
    size_t capacity;
    struct log_limit *multiplexing_logs; /* one for each group */
};

/* Completes the schema. Cleared by the caller, also after a failure. */
bool reporter_init(struct reporter *reporter, const struct sampler_setup *setup, struct error *err);
void reporter_clear(struct reporter *reporter);

/* Takes the readings out of the actors. NULL when memory ran out: they are then lost. */
struct tick *reporter_report(struct reporter *reporter, struct supervisor *supervisor, uint64_t interval_ns);
/* Throws the readings away, at the first boundary. Outer members count again after the supervisor's next steps. */
void reporter_discard(struct reporter *reporter, struct supervisor *supervisor);
