/* Notices RAPL that appears after the start, as when its driver is loaded late in the boot. */
#pragma once

#include "sources/plan.h"

/* Starts zeroed. */
struct rapl_watch {
    size_t seen;     /* how many zones and events could be read at the last look */
    size_t detected; /* and at the last detection */
};

/* As counters_count_rapl_files() and counters_rapl_appeared(). They read nothing of the plan's host but its root. */
bool rapl_watch_count(const struct plan *plan, size_t *count);
bool rapl_watch_look(struct rapl_watch *watch, const struct plan *plan);
