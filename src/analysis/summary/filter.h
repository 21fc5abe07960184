/* Which readings --where keeps. */
#pragma once

#include "keys.h"

/* Starts zeroed. */
struct summary_filter {
    size_t count;
    struct summary_condition {
        char *title; /* of its key */
        char *pattern;
        bool negated;
        bool met;           /* by some subject */
        struct buffer seen; /* the first few values of its key, in quotes */
    } * conditions;
};

bool summary_filter_parse(struct summary_filter *filter, const struct summary_request *request, struct error *err);
void summary_filter_clear(struct summary_filter *filter);
/* Sets `kept`. False when memory ran out. */
bool summary_filter_judge(struct summary_filter *filter, const struct key_subject *subject, bool *kept);
/* Whether it could keep anything of this node. */
bool summary_filter_admits_node(const struct summary_filter *filter, const char *sensor);
/* A key of its conditions that `later` has in its metadata and `earlier` lacks, other than a label; or NULL. */
const char *summary_filter_late_key(const struct summary_filter *filter, const struct metadata *earlier,
                                    const struct metadata *later);
/* Says why nothing was kept. Returns false. */
bool summary_filter_refuse(struct summary_filter *filter, struct error *err);
