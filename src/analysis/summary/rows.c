/* Keeps, sorts and hands on the rows of a summary. */
#include "rows.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/prefetch.h>

#include <sys/param.h>

const struct summary_scope_info summary_scopes[SCOPE_COUNT] = {
    [SCOPE_WORKLOAD] = {"workload", ROLE_ENERGY}, [SCOPE_UNATTRIBUTED] = {"unattributed", ROLE_UNATTRIBUTED_ENERGY},
    [SCOPE_IDLE] = {"idle", ROLE_IDLE_ENERGY},    [SCOPE_MACHINE] = {"machine", ROLE_ENERGY},
    [SCOPE_OTHER] = {"other", ROLE_ENERGY},
};

double summary_watts(const struct summary_row *row, size_t measure)
{
    return (double)row->values[measure].sum * row->values[measure].scale * NS_PER_US / (double)row->covered_ns;
}

struct open_row {
    struct summary_row row;
    struct node_sum *nodes;
    int64_t covered_until_ms;
    const struct node_sum *covered_by;
    struct tick_cover cover; /* of the tick that ends then */
    uint64_t room_ns;        /* how much more of it may count */
    int exit_status;
    bool time_unknown;
    bool active;
    struct open_row *next_active;
};

static void free_row(void **pointer)
{
    struct open_row *row = steal(*pointer);
    for (size_t k = 0; k < SUMMARY_MAX_KEYS; k++)
        free(row->row.keys[k]);
    for (struct node_sum *node = row->nodes, *next = NULL; node; node = next) {
        next = node->next;
        sum_clear(&node->sum);
        free(node);
    }
    buffer_free(&row->cover.parts);
    free(row->row.notes);
    free(row);
}

bool row_table_init(struct row_table *table, const struct summary_request *request, struct error *err)
{
    *table = (struct row_table){request, .nodes.every_ms = (int64_t)request->every_ms,
                                .nodes.every_tick = request->every_tick, .by_identity = zhashx_new()};
    zhashx_set_destructor(table->by_identity, free_row);
    return summary_keys_parse(&table->keys, request->by, err) && summary_filter_parse(&table->filter, request, err);
}

void row_table_rewind(struct row_table *table)
{
    zhashx_purge(table->by_identity);
    table->active = NULL;
    nodes_rewind(&table->nodes);
}

void row_table_clear(struct row_table *table)
{
    zhashx_destroy(&table->by_identity);
    nodes_clear(&table->nodes);
    summary_keys_clear(&table->keys);
    summary_filter_clear(&table->filter);
    measures_clear(&table->measures);
}

static struct node_sum **place_of_node(struct open_row *row, const struct summary_node *of)
{
    struct node_sum **node = &row->nodes;
    while (*node && (*node)->node != of)
        node = &(*node)->next;
    return node;
}

struct node_sum *row_table_find(struct row_table *table, enum summary_scope scope, struct summary_node *node,
                                const struct key_subject *subject)
{
    auto_buffer struct buffer identity = {0};
    buffer_add_char(&identity, (char)('0' + scope));
    summary_keys_identify(&table->keys, subject, &identity);
    if (!buffer_text(&identity))
        return NULL;
    struct open_row *row = zhashx_lookup(table->by_identity, identity.data);
    if (!row) {
        if (!(row = calloc(1, sizeof *row)))
            return NULL;
        row->row.scope = scope;
        row->exit_status = subject->exit_status;
        zhashx_insert(table->by_identity, identity.data, row);
    }
    struct node_sum **sum = place_of_node(row, node);
    if (!*sum && (*sum = malloc(sizeof **sum)))
        **sum = (struct node_sum){.node = node, .row = row};
    return summary_keys_describe(&table->keys, subject, &row->row) ? *sum : NULL;
}

void row_table_prefetch(const struct node_sum *node)
{
    prefetch(&node->row->row.covered_ns, 1);
    prefetch(&node->row->nodes, sizeof *node->row - offsetof(struct open_row, nodes));
}

/* A row's time is the union of its targets' ticks, so that two containers of a pod do not halve its power. */
void row_table_cover(struct row_table *table, const struct node_sum *node, const struct tick *tick,
                     const struct report *report)
{
    struct open_row *row = node->row;
    if (!row->active) {
        row->active = true;
        row->next_active = table->active;
        table->active = row;
    }
    row->time_unknown |= !tick->interval_ns;
    if (tick->interval_ns && tick->timestamp_ms != row->covered_until_ms) {
        /* One node's ticks never overlap: a late one is longer than its step, and the next is shorter. */
        wide_sum step_ns = (wide_sum)(tick->timestamp_ms - row->covered_until_ms) * NS_PER_MS;
        bool overlaps = node != row->covered_by && tick->interval_ns > step_ns + NS_PER_MS;
        row->room_ns = overlaps ? (uint64_t)step_ns : tick->interval_ns;
        row->covered_until_ms = tick->timestamp_ms;
        row->covered_by = node;
        tick_cover_reset(&row->cover);
    }
    uint64_t added_ns = row->room_ns ? tick_cover_add(&row->cover, tick, report) : 0;
    added_ns = MIN(added_ns, row->room_ns);
    row->row.covered_ns += added_ns;
    row->room_ns -= added_ns;
}

void row_table_discount_frozen(struct row_table *table, const struct summary_node *node, const struct tick *tick)
{
    bool any = false;
    for (size_t i = 0; i < tick->gap_count; i++)
        any |= tick->gaps[i].frozen_since_ms != 0;
    for (struct open_row *row = table->active; any && row; row = row->next_active) {
        struct node_sum *sum = *place_of_node(row, node);
        if (sum)
            sum_discount_frozen(&sum->sum, tick);
    }
}

static int compare_rows(const void *a, const void *b, void *context)
{
    const struct summary_step *step = context;
    const struct summary_row *first = *(struct summary_row *const *)a;
    const struct summary_row *second = *(struct summary_row *const *)b;
    if (first->scope != second->scope)
        return first->scope < second->scope ? -1 : 1;
    for (size_t m = 0; m < step->measure_count; m++)
        if (first->values[m].sum != second->values[m].sum)
            return first->values[m].sum > second->values[m].sum ? -1 : 1;
    int order = 0;
    for (size_t k = 0; !order && k < step->key_count; k++)
        order = strcmp(first->keys[k], second->keys[k]);
    return order;
}

/* Leaves of a domain only what the node has beyond the meters inside it. */
static void keep_beyond(struct summary_value *value, enum domain domain, const struct node_sum *nodes)
{
    double inner_uj = 0;
    for (const struct node_sum *node = nodes; node; node = node->next)
        inner_uj += node->inner_uj;
    value->sum -= MIN(value->sum, (wide_sum)(inner_uj + 0.5));
    if (domain != DOMAIN_NODE)
        *value = (struct summary_value){0};
}

/* Moves the row's sums into `values`. A domain that no meter covered has none, though the energy groups hold 0. */
static bool close_row(struct row_table *table, struct open_row *row, struct summary_value *values,
                      uint64_t uncovered_ns[DOMAIN_COUNT])
{
    struct measures *measures = &table->measures;
    for (size_t m = 0; m < measures->count && measures->items[m].domain != DOMAIN_NONE; m++) {
        enum domain domain = measures->items[m].domain;
        struct energy_sum sum = {0};
        for (const struct node_sum *node = row->nodes; node; node = node->next)
            sum_of_domain(&node->sum, domain, &sum);
        values[m] = (struct summary_value){sum.measured, sum.energy ? sum.weighted / (double)sum.energy : 1,
                                           (sum.energy + ENERGY_SUM_PER_UJ / 2) / ENERGY_SUM_PER_UJ};
        if (row->row.scope == SCOPE_OTHER)
            keep_beyond(&values[m], domain, row->nodes);
        if (row->row.scope == SCOPE_MACHINE)
            uncovered_ns[domain] = MAX(uncovered_ns[domain], sum.uncovered_ns);
    }
    size_t node_count = 0;
    for (const struct node_sum *node = row->nodes; node; node = node->next)
        node_count += node->sum.path_hash != 0;
    struct node_share share = {node_count > 1, row->time_unknown ? 0 : row->row.covered_ns};
    for (struct node_sum *node = row->nodes; node; node = node->next)
        measures_add_counters(measures, &node->sum, &share, values);
    row->row.values = values;
    if (row->time_unknown)
        row->row.covered_ns = 0;
    row->active = row->time_unknown = false;
    if (table->request->every_tick)
        row->covered_until_ms = 0;
    struct row_subject subject = {
        table->request,  measures, &table->nodes, row->nodes, summary_keys_fix_node(&table->keys, &row->row),
        row->exit_status};
    bool explained = summary_row_explain(&row->row, &subject);
    for (struct node_sum *node = row->nodes; node; node = node->next)
        node_sum_reset(node);
    return explained;
}

bool row_table_flush(struct row_table *table, int64_t end_ms, summary_visitor *visit, void *context, struct error *err)
{
    struct measures *measures = &table->measures;
    for (struct summary_node *node = table->nodes.first; table->filter.count && node; node = node->next)
        node->excluded = !summary_filter_admits_node(&table->filter, node->sensor);
    if (!table->active) {
        nodes_begin_step(&table->nodes);
        return true;
    }
    if (!measures->items && !measures_lay_out(measures))
        return error_no_memory(err);
    nodes_close_step(&table->nodes, end_ms);
    struct summary_step step = {
        .request = table->request,
        .end_ms = end_ms,
        .window_ms = table->nodes.window_ms,
        /* A series cannot know what its later steps will lack. */
        .explained = summary_is_series(table->request) || measures->has_machine_energy,
        .fitted = table->nodes.any_fitted,
        .key_count = table->keys.count,
        .measure_count = measures->count,
        .measures = measures->items,
    };
    for (size_t k = 0; k < step.key_count; k++) {
        step.key_titles[k] = table->keys.items[k].title;
        step.numeric_keys |= (unsigned)(strcmp(step.key_titles[k], KEY_EXIT_STATUS) == 0) << k;
    }
    size_t count = 0;
    for (const struct open_row *row = table->active; row; row = row->next_active)
        count++;
    auto_free struct summary_row **rows = calloc(count, sizeof(struct summary_row *));
    auto_free struct summary_value *values = calloc(count * measures->count + 1, sizeof *values);
    if (!rows || !values)
        return error_no_memory(err);
    uint64_t uncovered_ns[DOMAIN_COUNT] = {0};
    for (struct open_row *row = steal(table->active); row; row = row->next_active) {
        if (!close_row(table, row, values + --count * measures->count, uncovered_ns))
            return error_no_memory(err);
        table->scopes_met |= 1U << row->row.scope;
        if (table->request->scopes && !(table->request->scopes >> row->row.scope & 1)) {
            row->row.covered_ns = 0;
            continue;
        }
        table->showed_failure |= row->exit_status > 0;
        step.explained |= *row->row.notes != '\0';
        rows[step.row_count++] = &row->row;
    }
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        table->uncovered_ns[d] += uncovered_ns[d];
    nodes_begin_step(&table->nodes);
    step.rows = rows;
    qsort_r(rows, step.row_count, sizeof(struct summary_row *), compare_rows, &step);
    bool visited = !step.row_count || visit(context, &step, err);
    for (size_t r = 0; r < step.row_count; r++)
        rows[r]->covered_ns = 0;
    return visited;
}
