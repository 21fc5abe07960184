/* Fills the table of a recording's phases: from their own records, or else from the ticks that they lie in. */
#include "recording_tables.h"

#include <sensor/base/cleanup.h>

#include <math.h>

enum {
    MIN_PHASE_PERIODS = 2
};

struct phase_sheet {
    const struct summary_measure *measure; /* that the ticks were charged with; or NULL */
    bool of_energy;
    bool has_exact;
    bool has_shares;
    bool has_rough;
};

static bool is_exact(const struct logged_phase *phase)
{
    return phase->exact.count == phase->count;
}

static void add_rough(struct table *table, struct phase_sheet *sheet, const struct logged_phase *phase)
{
    bool known = !isnan(phase->amount) && phase->ms > 0 &&
                 phase->ms >= MIN_PHASE_PERIODS * phase->period_ms * (double)phase->count;
    table_addf(table, known ? "≈ %s" : "–", human_in(phase->amount, measure_unit(sheet->measure)).text);
    sheet->has_rough = true;
}

static void add_phase(struct table *table, struct phase_sheet *sheet, const struct logged_phase *phase)
{
    const struct exact_phase *exact = is_exact(phase) ? &phase->exact : NULL;
    table_add(table, phase->name);
    table_addf(table, "%zu", phase->count);
    table_add(table, human_in(exact ? exact->seconds : phase->ms / 1e3, "s").text);
    if (sheet->has_exact)
        table_add(table, human_in(exact ? exact->cpu_seconds : NAN, "s").text);
    if (sheet->has_shares)
        table_add(table, human_in(exact ? exact->joules[sheet->measure->domain] : NAN, "J").text);
    if (sheet->of_energy && exact && !isnan(exact->machine_joules[sheet->measure->domain]))
        table_add(table, human_in(exact->machine_joules[sheet->measure->domain], "J").text);
    else if (sheet->measure)
        add_rough(table, sheet, phase);
}

static struct phase_sheet lay_out(const struct overview *view, const struct history *history)
{
    const struct run_log *log = &history->log;
    struct phase_sheet sheet = {.measure =
                                    history->track_count ? &view->step->measures[history->tracks[0].measure] : NULL};
    sheet.of_energy = sheet.measure && sheet.measure->role == ROLE_ENERGY;
    for (const struct logged_phase *phase = log->phases; phase < log->phases + log->phase_count; phase++) {
        sheet.has_exact |= is_exact(phase);
        sheet.has_shares |= is_exact(phase) && sheet.of_energy && !isnan(phase->exact.joules[sheet.measure->domain]);
    }
    if (sheet.has_exact && !sheet.of_energy)
        sheet.measure = NULL;
    return sheet;
}

static void explain(struct page *page, const struct overview *view, const struct phase_sheet *sheet)
{
    page_say(page, "The phases that \"sensor mark\" began.");
    if (sheet->has_exact)
        page_say(page, " Each mark took a reading, and the command's figures leave out what the marks cost.");
    if (sheet->has_shares && view->step->request->share_idle)
        page_say(page, " A phase's estimate has no share of the baseline.");
    else if (sheet->has_shares)
        overview_add_basis(view, 1U << sheet->measure->domain, &page->words);
    if (sheet->has_rough)
        page_say(page,
                 " A figure with ≈ is approximate, since it divides the recorded ticks by time. There is none for a "
                 "phase that lasts under %d ticks or lacks a reading.",
                 MIN_PHASE_PERIODS);
}

void add_phase_table(struct page *page, const struct overview *view, const struct history *history)
{
    const struct run_log *log = &history->log;
    if (!log->phase_count)
        return;
    struct phase_sheet sheet = lay_out(view, history);
    auto_table struct table table = {0};
    table_add_column(&table, "phase", false);
    table_add_column(&table, "marks", true);
    table_add_column(&table, "time", true);
    if (sheet.has_exact)
        table_add_column(&table, "CPU time", true);
    if (sheet.has_shares)
        add_measure_title(&table, sheet.measure, "energy, estimated");
    if (sheet.of_energy)
        add_measure_title(&table, sheet.measure, "energy of the machine");
    else if (sheet.measure)
        table_add_column(&table, measure_title(sheet.measure), true);
    for (const struct logged_phase *phase = log->phases; phase < log->phases + log->phase_count; phase++)
        add_phase(&table, &sheet, phase);
    page_add_heading(page, "Phases");
    explain(page, view, &sheet);
    if (log->phase_count > MAX_LANES)
        page_say(page, " The charts show the first %d.", MAX_LANES);
    if (log->unlisted_mark_count)
        page_say(page, " Marks of further phases are left out: %zu in all.", log->unlisted_mark_count);
    page_add_table(page, &table);
}
