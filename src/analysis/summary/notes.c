/* Works out what a row lacks and how its energy was divided, as figures and in words. */
#include "notes.h"

#include <sensor/analysis/table.h>
#include <sensor/base/clock.h>

#include <math.h>
#include <sys/param.h>

#define UJ_PER_KWH 3.6e12

/* The time that some of a row's nodes lack. */
struct lack {
    double ns;
    size_t node_count;
    double most_ns;
    const char *sensor; /* that lacks the most */
};

void node_sum_add_basis(struct node_sum *sum, const struct tick *tick, const struct basis *basis)
{
    if (sum->basis_ms == tick->timestamp_ms)
        return;
    sum->basis_ms = tick->timestamp_ms;
    basis_add(&sum->basis, basis);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        const struct recorded_basis *run = &sum->node->recorded[d];
        struct recorded_sum *own = &sum->recorded[d];
        if ((basis->domains[d].methods >> METHOD_PROPORTIONAL & 1) && run->activity) {
            own->idle_changed |= own->activities && own->idle_uw != run->idle_uw;
            own->activities |= run->activity;
            own->idle_uw = run->idle_uw;
        }
        if ((basis->domains[d].methods >> METHOD_LEARNED & 1) && sum->node->fitted) {
            double ns = isnan(run->error_percent) ? 0 : (double)MAX(tick->interval_ns, 1);
            own->fitted = true;
            own->fit_error_ns += ns > 0 ? run->error_percent * ns : 0;
            own->fit_ns += ns;
        }
    }
}

void node_sum_reset(struct node_sum *sum)
{
    sum_reset(&sum->sum);
    *sum = (struct node_sum){.sum = sum->sum, .node = sum->node, .row = sum->row, .next = sum->next};
}

static struct buffer *next_note(struct buffer *notes)
{
    buffer_add_text(notes, notes->length ? "; " : "");
    return notes;
}

static void add_lack(struct lack *lack, const struct summary_node *node, double ns)
{
    if (ns <= 0)
        return;
    lack->ns += ns;
    lack->node_count++;
    if (ns > lack->most_ns) {
        lack->most_ns = ns;
        lack->sensor = node->sensor;
    }
}

static void note_lack(const struct lack *lack, const char *subject, const char *verb, struct buffer *notes)
{
    if (!lack->node_count)
        return;
    buffer_printf(next_note(notes), "%s %s for %s%s on %s", subject, verb, lack->node_count > 1 ? "up to " : "",
                  human_duration(lack->most_ns / NS_PER_S).text, lack->sensor);
    if (lack->node_count > 1)
        buffer_printf(notes, " and %zu more node%s", lack->node_count - 1, lack->node_count > 2 ? "s" : "");
}

/* The time in which the node was recorded, and the row got none or not all of its energy of the domain. */
static double unmeasured_ns(const struct summary_node *node, enum summary_scope scope, enum domain domain)
{
    uint64_t time_ns = node->bare_ns[scope];
    uint64_t covered_ns = 0;
    if (node->member) {
        time_ns += node->member->sum.reported_ns;
        covered_ns = sum_covered_ns(&node->member->sum, domain);
        covered_ns -= MIN(covered_ns, (uint64_t)node->frozen_ms[domain] * NS_PER_MS);
    }
    return time_ns >= covered_ns + NOTABLE_LACK_NS ? (double)(time_ns - covered_ns) : 0;
}

static double percent_without(double lacking_ns, double whole_ns)
{
    return whole_ns > 0 ? fmax(0, 100 - 100 * lacking_ns / whole_ns) : NAN;
}

/* Machines differ in their domains, so only the package is missed where none of a row's nodes has a meter. */
static bool is_expected(const struct summary_row *row, const struct row_subject *subject, size_t measure)
{
    enum domain domain = subject->measures->items[measure].domain;
    if (row->scope == SCOPE_OTHER)
        return domain == DOMAIN_NODE;
    if (row->scope != SCOPE_MACHINE && !(subject->measures->attributed >> domain & 1))
        return false;
    for (const struct node_sum *sum = subject->sums; sum; sum = sum->next)
        if (sum_has_meter(&sum->sum, domain))
            return true;
    return domain == DOMAIN_PKG;
}

/* Whether the meters of all the row's nodes did, throughout, so that their 0 is no measurement. */
static bool stood_still(const struct row_subject *subject, enum domain domain)
{
    const struct node_sum *sum = subject->sums;
    while (sum && sum->node->frozen_ms[domain] &&
           (uint64_t)sum->node->frozen_ms[domain] * NS_PER_MS + NOTABLE_LACK_NS >= sum->sum.reported_ns)
        sum = sum->next;
    return !sum;
}

static void explain_coverage(struct summary_row *row, const struct row_subject *subject, struct buffer *notes)
{
    for (const struct node_sum *sum = subject->sums; sum; sum = sum->next)
        sum->node->member = sum;
    struct lack unread = {0};
    struct lack unmeasured[DOMAIN_COUNT] = {0};
    double whole_ns = 0;
    for (struct summary_node *node = subject->nodes->first; node; node->member = NULL, node = node->next) {
        if ((subject->of_own_nodes || node->excluded) && !node->member)
            continue;
        whole_ns += (double)subject->nodes->window_ms * NS_PER_MS;
        add_lack(&unread, node, (double)node->lacking_ms * NS_PER_MS);
        for (enum domain d = 0; d < DOMAIN_COUNT; d++)
            if (subject->measures->domains >> d & 1)
                add_lack(&unmeasured[d], node, unmeasured_ns(node, row->scope, d));
    }
    row->coverage_percent = percent_without(unread.ns, whole_ns);
    note_lack(&unread, "readings", "are missing", notes);
    for (size_t m = 0; m < subject->measures->count && subject->measures->items[m].domain != DOMAIN_NONE; m++) {
        enum domain d = subject->measures->items[m].domain;
        bool expected = is_expected(row, subject, m);
        row->values[m].present &= row->values[m].sum || !stood_still(subject, d);
        row->domains[d].coverage_percent =
            row->values[m].present ? percent_without(unread.ns + unmeasured[d].ns, whole_ns) : (expected ? 0 : NAN);
        if (expected)
            note_lack(&unmeasured[d], energy_domains[d].name,
                      row->scope >= SCOPE_MACHINE ? "was not measured" : "was not measured or divided", notes);
    }
    row->complete = !notes->length;
}

/* The machine's joules are whole, but a workload's lack that GPU. */
static void explain_unknown_use(struct summary_row *row, const struct row_subject *subject, struct buffer *notes)
{
    struct lack unknown = {0};
    double whole_ns = 0;
    for (const struct node_sum *sum = subject->sums; sum; sum = sum->next) {
        uint64_t ns = sum->basis.domains[DOMAIN_ACCEL].unknown_ns;
        add_lack(&unknown, sum->node, ns >= NOTABLE_LACK_NS ? (double)ns : 0);
        whole_ns += (double)sum->sum.reported_ns;
    }
    note_lack(&unknown, "a GPU's energy", "is unattributed, as its use was not known,", notes);
    if (!unknown.node_count || row->scope != SCOPE_WORKLOAD)
        return;
    double *coverage = &row->domains[DOMAIN_ACCEL].coverage_percent;
    *coverage = fmin(*coverage, percent_without(unknown.ns, whole_ns));
    row->complete = false;
}

static void explain_other(struct summary_row *row, const struct row_subject *subject, struct buffer *notes)
{
    bool lacks = false;
    bool exceeds = false;
    for (const struct node_sum *sum = subject->sums; sum; sum = sum->next) {
        struct energy_sum node = {0};
        sum_of_domain(&sum->sum, DOMAIN_NODE, &node);
        lacks |= sum->inner_lack_ns >= NOTABLE_LACK_NS;
        exceeds |= sum->inner_uj > (double)node.energy / (double)ENERGY_SUM_PER_UJ + 1;
    }
    if (lacks)
        buffer_add_text(next_note(notes), "it includes energy that a meter inside the node's did not measure");
    if (exceeds)
        buffer_add_text(next_note(notes), "the node's meter read less than the meters inside it");
    row->complete &= !lacks && !exceeds;
}

static void explain_basis(struct summary_row *row, const struct row_subject *subject, enum domain d,
                          struct buffer *notes)
{
    struct basis all = {0};
    unsigned activities = 0;
    bool idle_changed = false;
    bool fitted = false;
    double baseline = 0; /* in watts times nanoseconds */
    double fit_error_ns = 0;
    double fit_ns = 0;
    for (const struct node_sum *sum = subject->sums; sum; sum = sum->next) {
        basis_add(&all, &sum->basis);
        baseline += fmax(basis_baseline_watts(&sum->basis.domains[d]), 0) * (double)sum->sum.reported_ns;
        activities |= sum->recorded[d].activities;
        idle_changed |= sum->recorded[d].idle_changed;
        fitted |= sum->recorded[d].fitted;
        fit_error_ns += sum->recorded[d].fit_error_ns;
        fit_ns += sum->recorded[d].fit_ns;
    }
    const struct domain_basis *basis = &all.domains[d];
    if (!basis->methods)
        return;
    struct summary_domain *domain = &row->domains[d];
    const char *name = energy_domains[d].name;
    domain->attribution = basis_method(basis);
    domain->baseline_watts = row->covered_ns ? baseline / (double)row->covered_ns : NAN;
    domain->error_percent = basis_error_percent(basis);
    domain->fit_error_percent = fit_ns > 0 ? fit_error_ns / fit_ns : NAN;

    size_t before = notes->length;
    if (basis->methods & (basis->methods - 1))
        buffer_printf(next_note(notes), "%s mixes learned and proportional attribution", name);
    else if (idle_changed ||
             (basis->methods == 1U << METHOD_PROPORTIONAL && basis->with_baseline && basis->without_baseline))
        buffer_printf(next_note(notes), "%s mixes different idle powers", name);
    if (activities & (activities - 1))
        buffer_printf(next_note(notes), "%s mixes shares of different events", name);
    if (notes->length > before)
        domain->attribution = METHOD_MIXED_NAME;
    if (fitted)
        buffer_printf(next_note(notes),
                      "the %s model was fitted to these very ticks, so its error is not on unseen ones", name);
    if (fit_ns > 0)
        buffer_printf(notes, " (its record gives %.1f %%)", domain->fit_error_percent);
}

static void add_carbon(struct summary_row *row, const struct row_subject *subject, struct buffer *notes)
{
    double uj = NAN;
    for (size_t m = 0; m < subject->measures->count; m++)
        if ((energy_domains[subject->measures->items[m].domain].in_total || row->scope == SCOPE_OTHER) &&
            row->values[m].present)
            uj = fmax(uj, 0) + (double)row->values[m].sum;
    double carbon_uj = 0;
    for (const struct node_sum *sum = subject->sums; sum; sum = sum->next)
        carbon_uj += sum->carbon_uj;
    double pue = fmax(subject->request->pue, 1);
    row->kwh = uj * pue / UJ_PER_KWH;
    row->co2e_grams = isnan(uj) ? NAN : (carbon_uj < 0 ? 0 : carbon_uj) * pue / UJ_PER_KWH;
    if (!isnan(uj) && isnan(carbon_uj)) {
        row->complete = false;
        buffer_add_text(next_note(notes), "the carbon intensity is not known for all of its time");
    }
}

bool summary_row_explain(struct summary_row *row, const struct row_subject *subject)
{
    struct buffer notes = {0};
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        row->domains[d] = (struct summary_domain){NULL, NAN, NAN, NAN, NAN};
    explain_coverage(row, subject, &notes);
    if (row->scope == SCOPE_WORKLOAD || row->scope == SCOPE_UNATTRIBUTED)
        explain_unknown_use(row, subject, &notes);
    if (row->scope == SCOPE_OTHER)
        explain_other(row, subject, &notes);
    if (subject->exit_status > 0)
        buffer_printf(next_note(&notes), "the command failed, with exit status %d", subject->exit_status);
    add_carbon(row, subject, &notes);
    bool has_baseline = false;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        explain_basis(row, subject, d, &notes);
        has_baseline |= row->domains[d].baseline_watts != 0 && row->domains[d].attribution;
    }
    if (subject->request->share_idle && has_baseline && row->scope == SCOPE_WORKLOAD && !isnan(row->kwh))
        buffer_add_text(next_note(&notes), "its energy includes a share of the baseline");
    free(row->notes);
    return (row->notes = buffer_take_text(&notes)) != NULL;
}
