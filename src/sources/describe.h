/* The plan as JSON, for the record of a run. */
#pragma once

#include "plan.h"

/* The caller owns it. NULL when memory ran out. */
json_object *group_describe(const struct plan *plan, const struct group *group, const char *source_name);
