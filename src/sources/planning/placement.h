/* Gives each group its places and slots, and follows the CPUs as they go offline and return. */
#pragma once

#include "sources/plan.h"

struct placement;

/* Fills the groups' places. The plan outlives it. */
struct placement *placement_open(struct plan *plan, struct error *err);
/* Accepts NULL. */
void placement_close(struct placement *placement);

const struct layout *placement_layout(const struct placement *placement, bool system);
/* Notices hotplug, also a CPU that left and came back since the last call. True when stamps may have changed. */
bool placement_update(struct placement *placement);
/* How many descriptors it holds itself. */
size_t placement_descriptors(const struct placement *placement);
