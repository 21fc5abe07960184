/* What rows are told apart by. */
#pragma once

#include "runs.h"

#include <sensor/analysis/summary.h>
#include <sensor/base/buffer.h>
#include <sensor/data/metadata.h>

#define KEY_EXIT_STATUS "exit_status"

enum key_role {
    KEY_IDENTIFIES,
    KEY_IDENTIFIES_WITHOUT_UID, /* a pod's names: they may come to be known late, so its UID counts for more */
    KEY_DESCRIBES,
};

/* Starts zeroed. */
struct summary_keys {
    size_t count;
    struct summary_key {
        char *title; /* also the key in the metadata, but for node, target, name, pod and exit_status */
        enum key_role role;
        bool known; /* some target had a value for it */
    } items[SUMMARY_MAX_KEYS];
};

struct key_subject {
    const char *sensor;
    const char *target;
    const struct metadata *metadata;
    int exit_status; /* of its run; or NO_EXIT_STATUS */
};

/* The title of the one column that a word such as label:run or container stands for. The caller frees it. */
char *summary_key_title(char *word, struct error *err);
/* The length of label_ or annotation_ at the start of a title; or 0. */
size_t summary_key_prefix_length(const char *title);
/* Adds nothing if the subject lacks the key. */
void summary_key_add_value(const char *title, const struct key_subject *subject, struct buffer *out);

/* `by` is that of struct summary_request. */
bool summary_keys_parse(struct summary_keys *keys, const char *by, struct error *err);
/* Adds a key that identifies, unless it is there. */
bool summary_keys_add(struct summary_keys *keys, const char *title, struct error *err);
bool summary_keys_have(const struct summary_keys *keys, const char *title);
void summary_keys_clear(struct summary_keys *keys);
/* Adds a text that is the same for two subjects exactly if they share a row. */
void summary_keys_identify(const struct summary_keys *keys, const struct key_subject *subject, struct buffer *identity);
/* Fills in, or brings up to date, a row's cells. False when memory ran out. */
bool summary_keys_describe(struct summary_keys *keys, const struct key_subject *subject, struct summary_row *row);
/* Whether all that could belong to the row is on the nodes that it has. */
bool summary_keys_fix_node(const struct summary_keys *keys, const struct summary_row *row);
/* Warns of each key that no target had. */
void summary_keys_warn(const struct summary_keys *keys);
