/* The last warnings and errors of the log, which are kept whether or not standard error takes them. */
#pragma once

#include <json-c/json_object.h>

/* Before the first thread. */
void problems_keep(void);
/* An array for the caller to own, the oldest first. */
json_object *problems_describe(void);
