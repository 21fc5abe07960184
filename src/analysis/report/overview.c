/* Ranks a summary's workloads, and adds up its rows. */
#include "overview.h"

#include "methods.h"
#include "page.h"

#include <sensor/base/cleanup.h>
#include <sensor/data/basis.h>

#include <math.h>
#include <string.h>

static size_t key_titled(const struct summary_step *step, const char *title)
{
    size_t k = 0;
    while (k + 1 < step->key_count && strcmp(step->key_titles[k], title) != 0)
        k++;
    return k;
}

static size_t find_activity(const struct overview *view)
{
    static const enum role roles[] = {ROLE_CPU_TIME, ROLE_CYCLES, ROLE_INSTRUCTIONS, ROLE_CACHE_MISSES, ROLE_NONE};
    bool of_machine = !view->scopes[SCOPE_WORKLOAD].count;
    struct rows rows = view->scopes[of_machine ? SCOPE_MACHINE : SCOPE_WORKLOAD];
    /* The machine's CPU time includes idle time. */
    for (size_t r = of_machine; r < COUNT_OF(roles); r++)
        for (size_t m = 0; m < view->step->measure_count; m++)
            if (view->step->measures[m].role == roles[r] && !isnan(rows_sum(view, rows, m)))
                return m;
    return NO_MEASURE;
}

static int compare_workloads(const void *a, const void *b, void *context)
{
    const struct overview *view = context;
    const struct summary_row *first = *(const struct summary_row *const *)a;
    const struct summary_row *second = *(const struct summary_row *const *)b;
    double lead = fmax(overview_weight(view, (struct rows){&first, 1}), -1) -
                  fmax(overview_weight(view, (struct rows){&second, 1}), -1);
    int order = (lead < 0) - (lead > 0);
    order = order ? order : strcmp(first->keys[view->node_key], second->keys[view->node_key]);
    return order ? order : strcmp(first->keys[view->target_key], second->keys[view->target_key]);
}

bool overview_open(struct overview *view, const struct summary_step *step)
{
    *view = (struct overview){step, (const struct summary_row **)calloc(step->row_count, sizeof(struct summary_row *)),
                              .node_key = key_titled(step, "node"), .target_key = key_titled(step, "target"),
                              .name_key = key_titled(step, "name")};
    if (!view->all)
        return false;
    for (size_t r = 0; r < step->row_count; r++) {
        view->all[r] = step->rows[r];
        struct rows *rows = &view->scopes[step->rows[r]->scope];
        if (!rows->count++)
            rows->items = &view->all[r];
    }
    struct rows workloads = view->scopes[SCOPE_WORKLOAD];
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        if (!isnan(rows_joules(view, workloads, 1U << d))) {
            view->divided_domains |= 1U << d;
            view->ranking_domains |= (unsigned)energy_domains[d].in_total << d;
        }
    }
    view->activity = find_activity(view);
    if (workloads.count)
        qsort_r((void *)workloads.items, workloads.count, sizeof(struct summary_row *), compare_workloads, view);
    return true;
}

void overview_close(struct overview *view)
{
    free((void *)view->all);
}

const char *measure_unit(const struct summary_measure *measure)
{
    if (measure->role == ROLE_ENERGY)
        return "J";
    return measure->role == ROLE_CPU_TIME ? "s" : "";
}

const char *measure_title(const struct summary_measure *measure)
{
    static const char *const titles[ROLE_COUNT] = {[ROLE_CPU_TIME] = "CPU time",
                                                   [ROLE_CYCLES] = "cycles",
                                                   [ROLE_INSTRUCTIONS] = "instructions",
                                                   [ROLE_CACHE_MISSES] = "cache misses"};
    return titles[measure->role] ? titles[measure->role] : measure->title;
}

void domains_add_names(struct buffer *out, unsigned domains)
{
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        if (domains >> d & 1)
            buffer_printf(out, "%s%s", energy_domains[d].name, domains >> (d + 1) ? " + " : "");
}

/* NAN is nothing. */
static double plus(double a, double b)
{
    return isnan(a) || isnan(b) ? fmax(a, b) : a + b;
}

double rows_sum(const struct overview *view, struct rows rows, size_t measure)
{
    if (measure == NO_MEASURE)
        return NAN;
    double sum = NAN;
    for (size_t r = 0; r < rows.count; r++)
        if (rows.items[r]->values[measure].present)
            sum = plus(sum, (double)rows.items[r]->values[measure].sum);
    enum role role = view->step->measures[measure].role;
    if (role == ROLE_ENERGY)
        return sum / 1e6;
    return role == ROLE_CPU_TIME ? sum / 1e9 : sum;
}

double rows_joules(const struct overview *view, struct rows rows, unsigned domains)
{
    double sum = NAN;
    for (size_t m = 0; m < view->step->measure_count; m++)
        if (view->step->measures[m].role == ROLE_ENERGY && (domains >> view->step->measures[m].domain & 1))
            sum = plus(sum, rows_sum(view, rows, m));
    return sum;
}

double overview_weight(const struct overview *view, struct rows rows)
{
    return view->ranking_domains ? rows_joules(view, rows, view->ranking_domains)
                                 : rows_sum(view, rows, view->activity);
}

double rows_seconds(const struct overview *view, struct rows rows)
{
    double ns = rows.count == 1 ? (double)rows.items[0]->covered_ns : view->recorded_ns;
    return ns > 0 ? ns / 1e9 : NAN;
}

double rows_watts(const struct overview *view, struct rows rows, size_t measure)
{
    double joules = NAN;
    for (size_t r = 0; r < rows.count; r++)
        if (rows.items[r]->values[measure].present && rows.items[r]->covered_ns)
            joules = plus(joules, summary_watts(rows.items[r], measure) * (double)rows.items[r]->covered_ns / 1e9);
    return joules / rows_seconds(view, rows);
}

void rows_carbon(struct rows rows, double *kwh, double *co2e_grams)
{
    *kwh = *co2e_grams = NAN;
    for (size_t r = 0; r < rows.count; r++) {
        if (isnan(rows.items[r]->kwh))
            continue;
        *co2e_grams = (isnan(*kwh) ? 0 : *co2e_grams) + rows.items[r]->co2e_grams;
        *kwh = fmax(*kwh, 0) + rows.items[r]->kwh;
    }
}

double rows_coverage(const struct overview *view, struct rows rows, enum domain domain)
{
    double least = NAN;
    double sum = NAN;
    for (size_t r = 0; r < rows.count; r++) {
        double percent = domain == DOMAIN_NONE ? rows.items[r]->coverage_percent : NAN;
        for (enum domain d = 0; d < DOMAIN_COUNT; d++)
            if (d == domain || domain == DOMAIN_NONE)
                percent = fmin(percent, rows.items[r]->domains[d].coverage_percent);
        least = fmin(least, percent);
        sum = plus(sum, percent);
    }
    bool of_all_nodes =
        rows.count && rows.items[0]->scope != SCOPE_WORKLOAD && rows.count == view->scopes[rows.items[0]->scope].count;
    /* Rounded down, so that only a whole is 100 %. */
    return floor((of_all_nodes ? sum / (double)view->node_count : least) * 10 + 1e-9) / 10;
}

struct summary_domain overview_basis(const struct overview *view, enum domain domain)
{
    struct rows idle = view->scopes[SCOPE_IDLE];
    struct summary_domain all = {"", NAN, NAN, NAN, rows_coverage(view, idle, domain)};
    double judged_seconds = 0;
    for (size_t r = 0; r < idle.count; r++) {
        const struct summary_domain *own = &idle.items[r]->domains[domain];
        if (!own->attribution)
            continue;
        double seconds = (double)idle.items[r]->covered_ns / 1e9;
        bool differs = *all.attribution && strcmp(all.attribution, own->attribution) != 0;
        all.attribution = differs ? METHOD_MIXED_NAME : own->attribution;
        all.baseline_watts = plus(all.baseline_watts, own->baseline_watts * seconds);
        all.error_percent = plus(all.error_percent, own->error_percent * seconds);
        judged_seconds += isnan(own->error_percent) ? 0 : seconds;
    }
    all.baseline_watts /= rows_seconds(view, idle);
    all.error_percent = judged_seconds > 0 ? all.error_percent / judged_seconds : NAN;
    return all;
}

void overview_add_basis(const struct overview *view, unsigned domains, struct buffer *out)
{
    double coverage = NAN;
    bool modelled = false;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        if (!(domains >> d & 1))
            continue;
        struct summary_domain basis = overview_basis(view, d);
        buffer_printf(out, "%sEstimated shares of %s: ", out->length ? " " : "", energy_domains[d].name);
        methods_describe_basis(out, basis.attribution, basis.baseline_watts, basis.error_percent);
        buffer_add_text(out, ".");
        coverage = fmin(coverage, basis.coverage_percent);
        modelled |= !isnan(basis.error_percent);
    }
    if (modelled && view->step->fitted)
        buffer_add_text(out, " The model was fitted to these same data.");
    if (domains && view->step->request->share_idle)
        buffer_add_text(out, " The baseline is shared among the workloads.");
    if (coverage < 100)
        buffer_printf(out, " The estimates cover %s of the time%s.", human_percent(coverage).text,
                      view->node_count > 1 ? " and nodes" : "");
}

struct short_text overview_label(const struct overview *view, const struct summary_row *row)
{
    const char *name = row->keys[view->name_key];
    const char *node = row->keys[view->node_key];
    bool shared = false;
    struct rows workloads = view->scopes[SCOPE_WORKLOAD];
    for (size_t r = 0; *name && r < workloads.count; r++)
        shared |= workloads.items[r] != row && strcmp(workloads.items[r]->keys[view->name_key], name) == 0 &&
                  strcmp(workloads.items[r]->keys[view->node_key], node) == 0;
    auto_buffer struct buffer label = {0};
    buffer_add_text(&label, *name ? name : row->keys[view->target_key]);
    if (shared)
        buffer_printf(&label, " (%s)", row->keys[view->target_key]);
    if (view->node_count > 1)
        buffer_printf(&label, " on %s", node);
    return shorten(buffer_text(&label) ? label.data : "", 200);
}
