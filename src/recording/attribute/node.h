/* What is known of one node of a recording, and the steps that its present run takes. */
#pragma once

#include "node_writer.h"
#include "runs.h"

#include <sensor/data/step.h>
#include <sensor/power/model.h>

#include <czmq.h>

/* Runs that count the same activity share a model. */
struct fit {
    struct fit *next;
    unsigned terms;
    struct power_model model;
};

/* Starts zeroed, but for its name and number. */
struct node {
    struct node *next;
    char *name;
    size_t number; /* from 1 */
    struct runs runs;
    struct fit *fits;      /* that of the latest run comes first */
    const struct run *run; /* that the steps are open for, or NULL */
    struct step attribution;
    struct step accel;
    struct step reshaping;
    const struct power_model *model; /* that they divide by, or NULL */
    zhashx_t *described;             /* the run's targets that came with no metadata */
    struct node_writer writer;
};

/* Accepts NULL. */
void node_free(struct node *node);
/* The model of the run, which is empty until it is fitted. NULL when memory ran out. */
struct power_model *node_model_of(struct node *node, const struct run *run);

/* Closes the steps, and opens them for this run. Either model may be NULL, as in attribution_options. */
bool node_open_steps(struct node *node, const struct run *run, const struct config *config,
                     const struct power_model *model, struct power_model *learn_into, struct error *err);
void node_close_steps(struct node *node);
/* Takes the only reference, as a step does. */
struct tick *node_apply_steps(const struct node *node, struct tick *tick);
/* Whether the open run has a meter. */
bool node_has_meter(const struct node *node);
/* Sets `columns` and `energy` in a start record. */
void node_describe(const struct node *node, bool fitted, json_object *start);
