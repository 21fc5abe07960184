/* What the source of cgroup files offers beyond its table of functions. `state` is that of its run. */
#pragma once

#include "sources/source.h"

/* As counters_take_omissions(). */
void cgroup_source_take_omissions(void *state, omission_visitor *visit, void *context);
/* As counters_try_files(). */
bool cgroup_source_try(void *state, const struct target *target, struct error *err);
