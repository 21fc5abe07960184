/* The other cgroup hierarchies from which a config's events are read, on a host with cgroup v1. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/config/config.h>
#include <sensor/host/hierarchy.h>

/*
 * Adds this process's own directory in each of them, once, as text with its NUL. The files of a job that has no cgroup
 * under its own path there are looked for in these, under its last name. An event that does not resolve adds none.
 */
void cgroup_siblings_list(const struct config *config, const struct hierarchy *hierarchy, struct buffer *directories);
