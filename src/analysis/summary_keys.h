/* What rows are told apart by. */
#pragma once

#include <sensor/analysis/summary.h>
#include <sensor/base/buffer.h>
#include <sensor/data/metadata.h>

enum key_role {
    KEY_IDENTIFIES,
    KEY_IDENTIFIES_WITHOUT_UID, /* a pod's names: they may come to be known late, so its UID counts for more */
    KEY_DESCRIBES,
};

/* Starts zeroed. */
struct summary_keys {
    size_t count;
    struct summary_key {
        char *title; /* also the key in the metadata, but for node, target, name and pod */
        enum key_role role;
        bool known; /* some target had a value for it */
    } items[SUMMARY_MAX_KEYS];
};

struct key_subject {
    const char *sensor;
    const char *target;
    const struct metadata *metadata;
};

/* `by` is that of struct summary_request. */
bool summary_keys_parse(struct summary_keys *keys, const char *by, struct error *err);
void summary_keys_clear(struct summary_keys *keys);
/* Adds a text that is the same for two subjects exactly if they share a row. */
void summary_keys_identify(const struct summary_keys *keys, const struct key_subject *subject, struct buffer *identity);
/* Fills in, or brings up to date, a row's cells. False when memory ran out. */
bool summary_keys_describe(struct summary_keys *keys, const struct key_subject *subject, struct summary_row *row);
/* Whether all that could belong to the row is on the nodes that it has. */
bool summary_keys_fix_node(const struct summary_keys *keys, const struct summary_row *row);
/* Warns of each key that no target had. */
void summary_keys_warn(const struct summary_keys *keys);
