/* Looks up names, labels and annotations in the background, in runtimes' files and in the pod watch. */
#pragma once

#include <sensor/config/config.h>

struct names;

/* Starts its threads. It holds a reference to the config, whose `names` and `kubernetes` it uses. */
struct names *names_start(struct config *config, struct error *err);
/* Prompt, whatever the network does. Accepts NULL. */
void names_stop(struct names *names);

/*
 * Sets `subject`, for the caller to free, to a text that is the same whenever the question about a workload is, or to
 * NULL if there is nothing to ask. False when memory ran out.
 */
bool names_subject(const struct metadata *from_rules, char **subject);
/*
 * Asks about the workload that the rules gave this metadata (container_id, pod_uid, runtime and so on). Never waits.
 * A first answer always follows soon, even if it is empty, and another whenever more is found or the pod changes.
 */
void names_watch(struct names *names, uint64_t id, const struct metadata *from_rules);
/* Ends the answers for an id. One that is already due may still be delivered. */
void names_forget(struct names *names, uint64_t id);

/* Readable while answers wait. */
int names_fd(const struct names *names);
/*
 * Takes the next answer, if there is one. `found`, which the caller clears, replaces earlier answers: container_name,
 * vm_name, image, pod_name, namespace, runtime, and every label_KEY and annotation_KEY.
 */
bool names_take(struct names *names, uint64_t *id, struct metadata *found);
/* Waits, for a bounded time, until every id has had its first answer and the pod watch its first list. */
void names_settle(struct names *names, int timeout_ms);
