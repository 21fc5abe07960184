/* The workload that a pod belongs to. */
#pragma once

#include <sensor/data/metadata.h>

#include <json-c/json_object.h>

/* Sets owner_kind and owner_name from a pod's `metadata` member, unless it has no owner. False when memory ran out. */
bool pod_set_owner(struct metadata *found, json_object *metadata);
