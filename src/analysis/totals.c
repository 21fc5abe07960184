/* Adds up the ticks of a command's run. */
#include <sensor/analysis/totals.h>

#include <sys/param.h>

enum {
    MAX_OTHERS = 100000
};

static void total_free(void **pointer)
{
    struct total *total = *pointer;
    if (total)
        target_unref(total->target);
    free(total);
    *pointer = NULL;
}

static void *totals_open(const struct sink_setup *setup, struct error *err)
{
    struct totals *totals = setup->context;
    const struct schema *schema = totals->schema = schema_ref(setup->schema);
    totals->columns = usage_columns_find(schema, false);
    totals->others = zhashx_new();
    zhashx_set_destructor(totals->others, total_free);
    totals->first_column = calloc(schema->group_count + 1, sizeof *totals->first_column);
    if (!totals->first_column) {
        error_no_memory(err);
        return NULL;
    }
    for (size_t g = 0; g < schema->group_count; g++)
        totals->first_column[g + 1] = totals->first_column[g] + schema->groups[g].column_count;
    return totals;
}

static void add(struct totals *totals, struct total **total, const struct report *report)
{
    const struct schema *schema = totals->schema;
    if (!*total)
        *total = calloc(1, sizeof **total + totals->first_column[schema->group_count] * sizeof(uint64_t));
    if (!*total) {
        totals->incomplete = true;
        return;
    }
    target_unref((*total)->target);
    (*total)->target = target_ref(report->target);
    usage_add(&(*total)->usage, &totals->columns, schema, report);
    report_for_each_row (schema, report, row) {
        const struct schema_group *group = &schema->groups[row->group];
        for (size_t c = 0; c < group->column_count; c++)
            (*total)->sums[totals->first_column[row->group] + c] += row->values[c];
        totals->multiplexed |= group->columns[0].role == ROLE_TIME_ENABLED &&
                               row->values[COLUMN_TIME_RUNNING] < row->values[COLUMN_TIME_ENABLED];
    }
}

/* By path, since a template may rename a container once its name is known. */
static void add_other(struct totals *totals, const struct report *report)
{
    struct total *total = zhashx_lookup(totals->others, report->target->spec.path);
    bool is_new = !total;
    if (is_new && zhashx_size(totals->others) >= MAX_OTHERS) {
        totals->incomplete = true;
        return;
    }
    add(totals, &total, report);
    if (is_new && total)
        zhashx_insert(totals->others, report->target->spec.path, total);
}

static void add_gaps(struct totals *totals, const struct tick *tick)
{
    uint64_t lacking_ns[DOMAIN_COUNT] = {0};
    for (const struct energy_gap *gap = tick->gaps; gap < tick->gaps + tick->gap_count; gap++) {
        enum domain d = gap->domain;
        totals->faulty_domains |= 1U << d;
        lacking_ns[d] = MAX(lacking_ns[d], tick->interval_ns - MIN(tick->interval_ns, gap->covered_ns));
    }
    for (size_t d = 0; d < DOMAIN_COUNT; d++)
        totals->unmeasured_ns[d] += lacking_ns[d];
}

static enum sink_result totals_write_tick(void *sink, const struct tick *tick, struct error *err)
{
    (void)err;
    struct totals *totals = sink;
    totals->sampled_ns += (uint64_t)tick->interval_ns;
    if (tick->gap_count)
        add_gaps(totals, tick);
    size_t length = strlen(totals->job_path);
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        const struct target_spec *spec = &report->target->spec;
        bool in_job = strncmp(spec->path, totals->job_path, length) == 0 && strchr("/", spec->path[length]);
        bool is_workload = spec->kind == TARGET_CONTAINER || spec->kind == TARGET_VM || spec->kind == TARGET_JOB;
        if (spec->kind == TARGET_MACHINE)
            add(totals, &totals->machine, report);
        else if (in_job && (!spec->path[length] || !is_workload))
            add(totals, &totals->job, report);
        else if (is_workload && spec->id > totals->last_initial_id)
            add_other(totals, report);
    }
    return SINK_DONE;
}

static void totals_close(void *sink)
{
    (void)sink;
}

const struct sink_ops totals_sink = {.open = totals_open, .write_tick = totals_write_tick, .close = totals_close};

void totals_clear(struct totals *totals)
{
    total_free((void **)&totals->job);
    total_free((void **)&totals->machine);
    zhashx_destroy(&totals->others);
    free(totals->first_column);
    schema_unref(totals->schema);
}
