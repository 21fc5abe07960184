/* Puts what is known of a directory into metadata and words. */
#pragma once

#include "tree.h"

#include <sensor/base/buffer.h>
#include <sensor/config/config.h>

/* What the rules say of a candidate and of the directories above it. False when memory ran out. */
bool describe_metadata(const struct tree *tree, const struct directory *directory, struct metadata *metadata);
/*
 * Adds a look-up's answer to what the rules said: all of it, or what reports carry if there is a `filter`. The rules
 * prevail, but for a container's runtime, at which a path only hints, and for the name of a domain of libvirt.
 */
bool describe_found(const struct directory *directory, const struct metadata *found, const struct config *filter,
                    struct metadata *metadata);
/* Why a directory has its outcome, with a remedy where its work is not counted. */
void describe_outcome(const struct directory *directory, struct buffer *out);
