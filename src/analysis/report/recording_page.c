/* The page of a recording. Its figures are those of a summary; a second pass adds their course over time. */
#include <sensor/analysis/report.h>

#include "methods.h"
#include "recording_tables.h"
#include "row_chart.h"
#include "time_chart.h"

#include <sensor/base/cleanup.h>

#include <math.h>
#include <sys/param.h>

enum {
    MAX_BARS = 10
};

struct recording_page {
    struct page page;
    struct recording *recording;
    struct overview view;
    struct history *history;
};

static void add_tile(struct page *page, const char *figure)
{
    markup(&page->html, "<div>");
    page_add_words(page, "dt", "");
    markup(&page->html, "<dd>%s</dd></div>\n", figure);
}

/* With what a meter of the whole node has beyond the machine's row. */
static void whole_carbon(const struct overview *view, double *kwh, double *co2e_grams)
{
    struct rows machine = view->scopes[SCOPE_MACHINE];
    machine.count += machine.count ? view->scopes[SCOPE_OTHER].count : 0;
    _Static_assert(SCOPE_OTHER == SCOPE_MACHINE + 1, "their rows lie side by side");
    rows_carbon(machine, kwh, co2e_grams);
}

static void add_energy_tiles(struct page *page, const struct overview *view)
{
    const struct summary_step *step = view->step;
    struct rows machine = view->scopes[SCOPE_MACHINE];
    unsigned domains = 0;
    double watts = 0;
    /* Those that add up; failing that, the first that was measured. */
    for (size_t pass = 0; pass < 2; pass++) {
        for (size_t m = 0; m < step->measure_count && step->measures[m].role == ROLE_ENERGY; m++) {
            enum domain domain = step->measures[m].domain;
            if ((pass ? !domains : energy_domains[domain].in_total) && !isnan(rows_sum(view, machine, m))) {
                watts += rows_watts(view, machine, m);
                domains |= 1U << domain;
            }
        }
    }
    if (!domains)
        return;
    page_say(page, "Measured energy, ");
    domains_add_names(&page->words, domains);
    add_tile(page, human_in(rows_joules(view, machine, domains), "J").text);
    page_say(page, "Mean power");
    add_tile(page, human_in(watts, "W").text);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        double joules = rows_joules(view, machine, 1U << d & ~domains);
        if (energy_domains[d].extent == EXTENT_NODE && !isnan(joules)) {
            page_say(page, "%s", energy_domains[d].description);
            add_tile(page, human_in(joules, "J").text);
        }
    }
    double kwh = NAN;
    double co2e_grams = NAN;
    whole_carbon(view, &kwh, &co2e_grams);
    if (step->request->pue > 0) {
        page_say(page, "Electricity at a PUE of %g", step->request->pue);
        add_tile(page, human_in(kwh * 1e3, "Wh").text);
    }
    if (step->request->carbon) {
        page_say(page, "CO2e");
        add_tile(page, human_in(co2e_grams, "g").text);
    }
}

static void add_alerts(struct page *page, const struct overview *view, const struct run_log *log)
{
    struct rows machine = view->scopes[SCOPE_MACHINE];
    double coverage = rows_coverage(view, machine.count ? machine : view->scopes[SCOPE_WORKLOAD], DOMAIN_NONE);
    bool complete = true;
    for (size_t r = 0; r < view->step->row_count; r++)
        complete &= view->all[r]->complete;
    if (coverage < 100)
        page_say(page, "The totals are incomplete: some cover only %s of the %s that the recording spans%s. ",
                 human_percent(coverage).text, human_in((double)view->step->window_ms / 1e3, "s").text,
                 view->node_count > 1 ? ", as a mean over its nodes" : "");
    if (!complete)
        page_say(page, "The notes below the table of workloads say what is missing.");
    page_add_words(page, "p", "alert");
    if (log->turn_count)
        page_say(
            page,
            "\"sensor compare\" ran %zu command%s, of which %zu failed. The totals pool them all, with the warm-ups, "
            "preparations and rests; its own --html tells them apart. ",
            log->turn_count, plural(log->turn_count), log->failed_turn_count);
    if (log->failed_count && (!log->turn_count || log->run_count > 1))
        page_say(page, "The command failed in %zu of %zu run%s. The totals include failed runs.", log->failed_count,
                 log->run_count, plural(log->run_count));
    page_add_words(page, "p", "alert");
}

static void add_head(struct recording_page *report)
{
    struct page *page = &report->page;
    const struct overview *view = &report->view;
    const struct history *history = report->history;
    const struct summary_step *step = view->step;
    const char *subject = step->measure_count && step->measures[0].role == ROLE_ENERGY ? "Energy" : "Activity";
    char title[sizeof(struct short_text) + 32];
    if (view->node_count == 1)
        snprintf(title, sizeof title, "%s of %s", subject, shorten(history->log.nodes->sensor, 80).text);
    else
        snprintf(title, sizeof title, "%s of %zu nodes", subject, view->node_count);
    page_begin(page, title);
    page_say(page, "%s to %s UTC", human_moment(history->start_ms).text, human_moment(history->end_ms).text);
    if (history->log.run_count > 1)
        page_say(page, " · %zu runs", history->log.run_count);
    page_add_words(page, "p", "sub");

    markup(&page->html, "<dl class='tiles'>\n");
    add_energy_tiles(page, view);
    struct rows workloads = view->scopes[SCOPE_WORKLOAD];
    if (!view->ranking_domains && view->activity != NO_MEASURE && workloads.count) {
        const struct summary_measure *activity = &step->measures[view->activity];
        page_say(page, "%s", shorten(measure_title(activity), 40).text);
        add_tile(page, human_in(rows_sum(view, workloads, view->activity), measure_unit(activity)).text);
    }
    page_say(page, "Recorded time");
    add_tile(page, human_in(view->recorded_ns > 0 ? view->recorded_ns / 1e9 : NAN, "s").text);
    page_say(page, "Workloads");
    add_tile(page, human_fixed((double)workloads.count, 0).text);
    markup(&page->html, "</dl>\n");
    add_alerts(page, view, &history->log);
}

static void add_time_chart(struct recording_page *report, const struct track *track)
{
    struct page *page = &report->page;
    const struct overview *view = &report->view;
    const struct summary_measure *measure = &view->step->measures[track->measure];
    char name[64] = "activity";
    char quantity[sizeof(struct short_text) + 32] = "Busy CPUs";
    auto_buffer struct buffer note = {0};
    struct time_chart chart = {view, report->history, track, quantity, NULL, NULL};
    if (measure->role == ROLE_ENERGY) {
        snprintf(name, sizeof name, "power-%s", measure->title);
        snprintf(quantity, sizeof quantity, "%s power", measure->title);
        chart.unit = "W";
        overview_add_basis(view, (unsigned)measure->attributed << measure->domain, &note);
        page_say(page, "%s, as power over time%s.", energy_domains[measure->domain].description,
                 measure->attributed ? ". The top of the stack is measured, and its layers are estimates" : "");
    } else if (measure->role == ROLE_CPU_TIME) {
        page_say(page, "The CPU time of the workloads, in seconds for each second.");
    } else {
        snprintf(quantity, sizeof quantity, "%s per second",
                 measure->role == ROLE_NONE ? "events" : measure_title(measure));
        chart.unit = "";
        buffer_printf(&note, "The event is %s.", shorten(measure->title, 100).text);
        page_say(page, "The rate of %s over time.", shorten(measure->title, 100).text);
    }
    if (view->node_count > 1)
        page_say(page, " It is the sum over the nodes that have readings.");
    double step_ms = time_chart_step_ms(report->history);
    if (step_ms > 0)
        buffer_printf(&note, "%sEach step is the mean of %g s.", note.length ? " " : "", step_ms / 1e3);
    chart.note = buffer_text(&note);
    page->html.failed |= note.failed;
    page_add_figure(page, name, time_chart_paint, &chart);
}

static void add_time_charts(struct recording_page *report, size_t first, size_t end, const char *heading)
{
    if (first >= end || report->history->length_ms <= 0)
        return;
    page_add_heading(&report->page, heading);
    for (size_t t = first; t < end; t++)
        add_time_chart(report, &report->history->tracks[t]);
}

/* That of the first chart which tells workloads apart. */
static enum paint paint_of(const struct history *history, const struct summary_row *row)
{
    const struct track *track = history->tracks;
    while (track + 1 < history->tracks + history->track_count && !track->leaders[0])
        track++;
    for (size_t hue = 0; hue < HUE_COUNT; hue++)
        if (track->leaders[hue] == row)
            return (enum paint)hue;
    return PAINT_OTHERS;
}

static void add_top_chart(struct recording_page *report)
{
    const struct overview *view = &report->view;
    struct rows workloads = view->scopes[SCOPE_WORKLOAD];
    double whole = overview_weight(view, workloads);
    if (!(whole > 0))
        return;
    auto_buffer struct buffer quantity = {0};
    auto_buffer struct buffer note = {0};
    const char *unit = view->ranking_domains ? "J" : measure_unit(&view->step->measures[view->activity]);
    domains_add_names(&quantity, view->ranking_domains);
    buffer_add_text(&quantity,
                    view->ranking_domains ? " energy" : measure_title(&view->step->measures[view->activity]));
    buffer_printf(&note, "Percentages are of the %s of all workloads.", human_in(whole, unit).text);
    overview_add_basis(view, view->ranking_domains, &note);
    double coverage = rows_coverage(view, workloads, DOMAIN_NONE);
    if (!view->ranking_domains && coverage < 100)
        buffer_printf(&note, " Some cover only %s of the time.", human_percent(coverage).text);
    struct chart_row bars[MAX_BARS];
    struct row_chart chart = {buffer_text(&quantity), unit, true, bars, 0, buffer_text(&note)};
    for (size_t r = 0; r < MIN(workloads.count, MAX_BARS); r++) {
        double value = overview_weight(view, (struct rows){&workloads.items[r], 1});
        if (!(value > 0))
            break;
        struct chart_row *bar = &bars[chart.row_count++];
        *bar = (struct chart_row){overview_label(view, workloads.items[r]),
                                  .paint = paint_of(report->history, workloads.items[r]), .value = value, .low = NAN,
                                  .high = NAN};
        snprintf(bar->figure, sizeof bar->figure, "%s · %s", human_in(value, unit).text,
                 human_percent(100 * value / whole).text);
    }
    report->page.html.failed |= !chart.quantity || !chart.note;
    if (report->page.html.failed)
        return;
    page_say(&report->page, "The workloads with the most %s%s.", view->ranking_domains ? "estimated " : "",
             shorten(chart.quantity, 100).text);
    page_add_figure(&report->page, "top-workloads", row_chart_paint, &chart);
}

static void add_setups(struct page *page, const struct run_log *log)
{
    for (const struct logged_setup *setup = log->setups; setup < log->setups + log->setup_count; setup++) {
        if (log->setup_count > 1)
            page_say(page, "%zu run%s, from %s UTC on %s: ", setup->run_count, plural(setup->run_count),
                     human_moment(setup->start_ms).text, shorten(setup->node->sensor, 80).text);
        page_say(page, "%s", setup->text);
        page_add_words(page, "p", "");
    }
    if (log->undescribed_count)
        page_say(page, "%zu more run%s had yet other settings, which the run records hold. ", log->undescribed_count,
                 plural(log->undescribed_count));
    size_t unknown = 0;
    for (const struct logged_node *node = log->nodes; node; node = node->next)
        unknown += !node->started_ms;
    if (unknown && log->setup_count)
        page_say(page, "%zu of the nodes %s no run records.", unknown, unknown == 1 ? "has" : "have");
    else if (unknown)
        methods_describe_run(&page->words, NULL);
    page_add_words(page, "p", "");
}

static void add_own_cost(struct page *page, const struct run_log *log)
{
    if (!log->costed_count)
        return;
    page_say(page, "In %s of sampling", human_in(log->costed_ns / 1e9, "s").text);
    if (log->costed_count < log->run_count)
        page_say(page, ", which were %zu of the %zu runs", log->costed_count, log->run_count);
    else if (log->costed_count > 1)
        page_say(page, ", summed over %zu runs", log->costed_count);
    page_say(page,
             ", the sensor itself used %s of CPU time (%.3f %% of one CPU), and its threads woke %.0f times "
             "(%.1f a second). That leaves out what counting adds to the workloads' context switches.",
             human_in(log->own_cpu_ns / 1e9, "s").text, 100 * log->own_cpu_ns / log->costed_ns, log->own_wakeups,
             1e9 * log->own_wakeups / log->costed_ns);
    page_add_words(page, "p", "");
}

static void add_methods(struct page *page, const struct overview *view, const struct run_log *log)
{
    const struct summary_step *step = view->step;
    page_add_heading(page, "Methods");
    add_setups(page, log);
    add_own_cost(page, log);
    unsigned measured = 0;
    unsigned divided = 0;
    unsigned methods = 0;
    for (const struct summary_measure *m = step->measures; m < step->measures + step->measure_count; m++) {
        if (m->role == ROLE_ENERGY) {
            measured |= 1U << m->domain;
            divided |= (unsigned)m->attributed << m->domain;
            methods |= methods_named(overview_basis(view, m->domain).attribution);
        }
    }
    if (!measured)
        page_say(page, "No energy was measured.");
    else if (!divided && !(measured & DIVIDED_DOMAINS))
        page_say(page, "Energy was measured for the machine, and not divided among workloads.");
    else if (!divided)
        page_say(page, "Energy was measured for the machine, and not divided among workloads; \"sensor attribute\" can "
                       "do that afterwards.");
    else
        page_say(page, "The machine's energy is measured, and a workload's is an estimate.");
    overview_add_basis(view, divided, &page->words);
    methods_explain_attribution(&page->words, methods);
    if (step->request->carbon || step->request->pue > 0) {
        for (enum domain d = 0; d < DOMAIN_COUNT; d++)
            measured &= ~((unsigned)!energy_domains[d].in_total << d);
        page_say(page, " Electricity is the energy of ");
        domains_add_names(&page->words, measured);
        if (view->scopes[SCOPE_OTHER].count)
            page_say(page, "%s", measured ? ", and what the node's meter has beyond that" : "the node");
        page_say(page, ", times a power usage effectiveness of %g.", fmax(step->request->pue, 1));
    }
    double kwh = NAN;
    double co2e_grams = NAN;
    whole_carbon(view, &kwh, &co2e_grams);
    if (step->request->carbon && co2e_grams / kwh >= 0)
        page_say(page, " CO2e weighs each tick by the carbon intensity of its time, which was %.4g g/kWh on average.",
                 co2e_grams / kwh);
    page_add_words(page, "p", "");
}

static bool compose(void *context, const struct summary_step *step, struct error *err)
{
    struct recording_page *report = context;
    struct page *page = &report->page;
    struct overview *view = &report->view;
    struct history *history = report->history = calloc(1, sizeof *history);
    if (!history || !overview_open(view, step))
        return error_no_memory(err);
    if (!history_read(history, view, report->recording, err))
        return false;
    add_head(report);
    bool has_energy = step->measure_count && step->measures[0].role == ROLE_ENERGY;
    size_t leading = MIN(history->track_count, 1);
    add_time_charts(report, 0, leading, has_energy ? "Power over time" : "Activity over time");
    add_domain_table(page, view);
    page_add_heading(page, "Workloads");
    add_top_chart(report);
    add_workload_tables(page, view);
    add_phase_table(page, view, history);
    add_time_charts(report, leading, history->track_count, "More over time");
    add_run_table(page, &history->log);
    add_incident_table(page, &history->log);
    add_methods(page, view, &history->log);
    return true;
}

bool report_recordings(const struct summary_request *request, const char *path, const char *figures, struct error *err)
{
    struct summary_request whole = *request;
    whole.by = "target";
    whole.pools_failed_runs = true;
    struct recording_page report = {{.figures = figures, .err = err},
                                    .recording = recording_open(&whole.recording, err)};
    bool done = report.recording && summary_play(&whole, report.recording, compose, &report, err) &&
                (report.history || error_set(err, STATUS_FAILED, "the recording has no readings yet")) &&
                page_save(&report.page, path);
    history_free(report.history);
    overview_close(&report.view);
    page_clear(&report.page);
    recording_close(report.recording);
    return done;
}
