/* Adds up the ticks of a command's run. */
#include <sensor/analysis/totals.h>

#include <sys/param.h>

enum {
    MAX_OTHERS = 100000
};

static void total_free(void **pointer)
{
    struct total *total = *pointer;
    if (total) {
        target_unref(total->target);
        sum_clear(&total->sum);
    }
    free(total);
    *pointer = NULL;
}

void totals_open(struct totals *totals, struct schema *schema, const char *job_path)
{
    *totals = (struct totals){job_path, UINT64_MAX, schema_ref(schema), .columns = usage_columns_find(schema)};
    totals->others = zhashx_new();
    zhashx_set_destructor(totals->others, total_free);
}

static void add(struct totals *totals, struct total **total, const struct tick *tick, const struct report *report)
{
    if (*total || (*total = calloc(1, sizeof **total))) {
        target_unref((*total)->target);
        (*total)->target = target_ref(report->target);
    }
    totals->incomplete |=
        !*total || !sum_add(&(*total)->sum, tick, report) || !sum_add_energy(&(*total)->sum, tick, report, ROLE_ENERGY);
}

/* By path, since a template may rename a container once its name is known. */
static void add_other(struct totals *totals, const struct tick *tick, const struct report *report)
{
    struct total *total = zhashx_lookup(totals->others, report->target->spec.path);
    bool is_new = !total;
    if (is_new && zhashx_size(totals->others) >= MAX_OTHERS) {
        totals->incomplete = true;
        return;
    }
    add(totals, &total, tick, report);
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

void totals_add(struct totals *totals, const struct tick *tick)
{
    totals->sampled_ns += (uint64_t)tick->interval_ns;
    struct basis basis = basis_of_tick(tick);
    basis_add(&totals->basis, &basis);
    if (tick->gap_count)
        add_gaps(totals, tick);
    size_t length = strlen(totals->job_path);
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        const struct target_spec *spec = &report->target->spec;
        bool in_job = strncmp(spec->path, totals->job_path, length) == 0 && strchr("/", spec->path[length]);
        bool is_workload = spec->kind == TARGET_CONTAINER || spec->kind == TARGET_VM || spec->kind == TARGET_JOB;
        if (spec->kind == TARGET_MACHINE)
            add(totals, &totals->machine, tick, report);
        else if (in_job && (!spec->path[length] || !is_workload))
            add(totals, &totals->job, tick, report);
        else if (is_workload && spec->id > totals->last_initial_id)
            add_other(totals, tick, report);
    }
}

void totals_clear(struct totals *totals)
{
    total_free((void **)&totals->job);
    total_free((void **)&totals->machine);
    zhashx_destroy(&totals->others);
    schema_unref(totals->schema);
}
