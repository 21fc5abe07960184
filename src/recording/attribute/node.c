/* Keeps a node's models, and opens the steps for each of its runs. */
#include "node.h"

#include "bare_targets.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/power/accel.h>
#include <sensor/power/attribution.h>

#include <sys/param.h>

void node_free(struct node *node)
{
    if (!node)
        return;
    node_writer_close(&node->writer);
    node_close_steps(node);
    while (node->fits) {
        auto_free struct fit *fit = node->fits;
        node->fits = fit->next;
        power_model_clear(&fit->model);
    }
    runs_clear(&node->runs);
    free(node->name);
    free(node);
}

struct power_model *node_model_of(struct node *node, const struct run *run)
{
    unsigned terms = run_terms(run);
    struct fit **link = &node->fits;
    while (*link && (*link)->terms != terms)
        link = &(*link)->next;
    struct fit *fit = *link;
    if (fit)
        *link = fit->next;
    else if (!(fit = calloc(1, sizeof *fit)))
        return NULL;
    fit->terms = terms;
    fit->next = node->fits;
    node->fits = fit;
    snprintf(fit->model.node, sizeof fit->model.node, "%s", node->name);
    if (*run->machine)
        memcpy(fit->model.machine, run->machine, sizeof run->machine);
    return &fit->model;
}

static const struct schema *node_schema(const struct node *node)
{
    if (node->accel.schema)
        return node->accel.schema;
    return node_has_meter(node) ? node->attribution.schema : node->run->schema;
}

bool node_open_steps(struct node *node, const struct run *run, const struct config *config,
                     const struct power_model *model, struct power_model *learn_into, struct error *err)
{
    node_close_steps(node);
    node->run = run;
    node->model = model;
    node->described = bare_targets_table();
    uint16_t sockets[MAX_STORED_SOCKETS];
    struct step_setup setup = {.config = config, .schema = run->schema, .sockets = sockets};
    for (unsigned socket = 0; socket < MAX_STORED_SOCKETS; socket++)
        if (isset(run->sockets, socket))
            sockets[setup.socket_count++] = (uint16_t)socket;
    if (!attribution_open(&node->attribution, &setup, &(struct attribution_options){model, learn_into}, err))
        return error_wrap(err, "node %s", node->name);
    setup.schema = node_schema(node);
    /* The GPUs keep their joules, and the baseline of those, unless there is another. */
    setup.device_count = config->idle[DOMAIN_ACCEL].count ? run->device_count : 0;
    if (!accel_step.open(&node->accel, &setup, err))
        return error_wrap(err, "node %s", node->name);
    setup.schema = node_schema(node);
    return setup.schema == run->schema || reshape_step.open(&node->reshaping, &setup, err);
}

void node_close_steps(struct node *node)
{
    step_close(&attribution_step, &node->attribution);
    step_close(&accel_step, &node->accel);
    step_close(&reshape_step, &node->reshaping);
    zhashx_destroy(&node->described);
    node->run = NULL;
    node->model = NULL;
}

struct tick *node_apply_steps(const struct node *node, struct tick *tick)
{
    if (node->attribution.schema)
        tick = attribution_step.apply(&node->attribution, tick);
    if (tick && node->accel.schema)
        tick = accel_step.apply(&node->accel, tick);
    return tick && node->reshaping.schema ? reshape_step.apply(&node->reshaping, tick) : tick;
}

bool node_has_meter(const struct node *node)
{
    return node->attribution.schema != NULL;
}

void node_describe(const struct node *node, bool fitted, json_object *start)
{
    json_set(start, "columns", schema_describe(node_schema(node)));
    json_set(start, accel_step.key, node->accel.schema ? accel_step.describe(&node->accel) : NULL);
    json_object *energy = node_has_meter(node) ? attribution_step.describe(&node->attribution) : NULL;
    if (fitted)
        json_set(energy, "fitted_to_recording", json_object_new_boolean(true));
    json_set(start, attribution_step.key, energy);
}
