/* Where attribution finds its meters and its activity in a schema. */
#pragma once

#include <sensor/data/tick.h>
#include <sensor/power/model.h>

/* Columns of one group, or -1. */
struct group_inputs {
    int terms[TERM_COUNT];
    int meters[DOMAIN_COUNT];
    unsigned has_terms;
};

/* Starts zeroed; the owner frees `groups`. */
struct power_inputs {
    struct group_inputs *groups;
    unsigned domains; /* that have a meter */
    unsigned terms;   /* that cgroups count */
    bool relayed;     /* as in struct column, of the meter */
};

/* Takes the columns that are marked as inputs or, where none is, those with the right roles. False without memory. */
bool inputs_find(struct power_inputs *inputs, const struct schema *schema);
/* The activity by which the proportional method divides the domain; TERM_COUNT if there is none. */
enum term inputs_basis(const struct power_inputs *inputs, enum domain domain);
/* The terms that a model is learnt from. */
unsigned inputs_model_terms(const struct power_inputs *inputs);
