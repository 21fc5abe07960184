/* Podman keeps labels only in its database: SQLite since 4.8, BoltDB before. Both are read without taking a lock. */
#pragma once

#include <json-c/json_object.h>

/* Each returns the container's config for the caller to own, or NULL. The file is untrusted, and may be changing. */
json_object *names_podman_from_sqlite(int fd, size_t size, const char *id);
json_object *names_podman_from_bolt(int fd, size_t size, const char *id);
