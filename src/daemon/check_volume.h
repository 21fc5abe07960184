/* What `sensor check` says of each output's bytes a day. */
#pragma once

#include <sensor/daemon/check_report.h>
#include <sensor/daemon/startup.h>
#include <sensor/discovery/discovery.h>

/* `snapshot` is NULL if the config counts no cgroups. */
void check_volume(struct check_report *report, const struct config *config, const struct startup *startup,
                  struct snapshot *snapshot);
