/* Lists and watches this node's pods, on a thread of its own. */
#pragma once

#include "discovery/names/files.h"

struct pods;

/* Called from that thread, with no lock held, after each list and whenever a pod changed in a way that matters. */
typedef void pods_listener(void *context);

/* Borrows the config. Fails only for what no retry can mend; an unreachable server is logged and retried. */
struct pods *pods_start(const struct kubernetes_config *config, pods_listener *listener, void *context,
                        struct error *err);
/* Prompt, whatever the network does. Accepts NULL. */
void pods_stop(struct pods *pods);
/* Whether the first list is complete. */
bool pods_listed(struct pods *pods);
/*
 * If the pod is known, and at another revision than `*revision` (0 at first), updates that, replaces `found` with its
 * names, labels and annotations, and returns true.
 */
bool pods_find(struct pods *pods, const struct names_query *query, uint64_t *revision, struct metadata *found);
