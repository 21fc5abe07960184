/*
 * Keeps inner targets' work out of outer ones where the kernel counts a cgroup with its descendants.
 *
 * No two counters open, close or are read at the same moment. So what is subtracted always covers a longer span than
 * what it is subtracted from, and an outer target is suspended while a target inside it is not counted. It can thus
 * fall short, but is never over. These calls do nothing on a back end that gives each count to one target.
 */
#pragma once

#include "supervisor.h"

/* For a new monitor: if it has been running, the target around it has counted that. */
void handover_after_arrival(struct supervisor *supervisor, const struct monitor *monitor);
/* For a monitor that has started, or has come to enclose others. False when memory ran out. */
bool handover_after_start(struct supervisor *supervisor, struct monitor *monitor);
/* For each monitor of a batch, while it is still stopping and all of them count. Overwrites the table's scratch. */
void handover_before_stop(struct supervisor *supervisor, struct monitor *monitor);
void handover_after_stop(struct supervisor *supervisor, struct monitor *monitor);
/* For a monitor that could not be opened or read: the target around it must not get its work. */
void handover_after_failure(struct supervisor *supervisor, const struct monitor *monitor);
/* Once nothing is left to start or stop: resumes the outer monitors whose inner targets are all counted. */
void handover_finish(struct supervisor *supervisor);

/* Whether a monitor is about to start inside this one or around it, and so take over work; with NULL, anywhere. */
bool handover_is_pending(const struct monitor_table *table, const struct monitor *monitor);

/* Logs the failure of the actor's last message, and says whether there was one. */
bool supervisor_log_failure(struct supervisor *supervisor, struct actor *actor);
