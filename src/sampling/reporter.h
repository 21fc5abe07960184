/* Decides which readings go into a tick, and under which name. */
#pragma once

#include "supervisor.h"

struct reporter {
    struct supervisor *supervisor;
    struct log_limit *multiplexing_logs; /* one for each group */
};

/*
 * Takes the readings out of the actors, into a tick that has these `gaps` (of struct energy_gap) and no time yet. NULL
 * when memory ran out: they are then lost.
 */
struct tick *reporter_report(struct reporter *reporter, const struct buffer *gaps);
/* Throws the readings away, at the first boundary. Outer members count again after the supervisor's next steps. */
void reporter_discard(struct supervisor *supervisor);
