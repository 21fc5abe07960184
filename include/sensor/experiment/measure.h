/* `sensor -- COMMAND`. */
#pragma once

#include <sensor/config/config.h>

/* Returns the command's exit status. The totals go to `totals_file` as JSON, with "-" for standard output, or without
 * one to standard error. */
int measure_command(const struct invocation *invocation, const char *totals_file);
