/* Fills the tables of a recording's page from its summary and its run records. */
#include "recording_tables.h"

#include <sensor/base/cleanup.h>
#include <sensor/data/basis.h>

#include <ctype.h>
#include <math.h>
#include <sys/param.h>

enum {
    MAX_WORKLOADS = 20,
    MAX_NODES = 50,
    MAX_NOTES = 31,
};

/* Which columns the tables of workloads and nodes have. */
struct sheet {
    const struct overview *view;
    size_t lead;     /* the first domain's measure; or NO_MEASURE */
    bool own_basis;  /* the rows differ in it */
    bool incomplete; /* some row is */
    bool noted;
    size_t note_count;
    const char *notes[MAX_NOTES + 1];
};

static bool is_energy(const struct summary_step *step, size_t measure)
{
    return measure < step->measure_count && step->measures[measure].role == ROLE_ENERGY;
}

static void add_titles(struct table *table, const char *const *titles, size_t count, bool numeric)
{
    for (size_t i = 0; i < count; i++)
        table_add_column(table, titles[i], numeric);
}

void add_domain_table(struct page *page, const struct overview *view)
{
    static const char *const measured[] = {"measured", "mean power", "covers"};
    static const char *const parts[] = {"workloads", "unattributed", "idle", "attribution", "baseline", "model error"};
    static const enum summary_scope scopes[] = {SCOPE_WORKLOAD, SCOPE_UNATTRIBUTED, SCOPE_IDLE};
    const struct summary_step *step = view->step;
    struct rows machine = view->scopes[SCOPE_MACHINE];
    bool divided = false;
    for (size_t m = 0; is_energy(step, m); m++)
        divided |= step->measures[m].attributed;
    auto_table struct table table = {0};
    table_add_column(&table, "domain", false);
    add_titles(&table, measured, COUNT_OF(measured), true);
    add_titles(&table, parts, divided ? COUNT_OF(parts) : 0, true);
    for (size_t m = 0; is_energy(step, m); m++) {
        enum domain domain = step->measures[m].domain;
        table_add(&table, step->measures[m].title);
        table_add(&table, human_in(rows_sum(view, machine, m), "J").text);
        table_add(&table, human_in(rows_watts(view, machine, m), "W").text);
        table_add(&table, human_percent(rows_coverage(view, machine, domain)).text);
        if (!divided)
            continue;
        for (size_t i = 0; i < COUNT_OF(scopes); i++)
            table_add(&table, human_in(rows_sum(view, view->scopes[scopes[i]], m), "J").text);
        struct summary_domain basis = overview_basis(view, domain);
        table_add(&table, *basis.attribution ? basis.attribution : "–");
        table_add(&table, human_in(basis.baseline_watts, "W").text);
        table_add(&table, human_percent(basis.error_percent).text);
    }
    if (!table.cells.length)
        return;
    page_say(page, "The energy of each domain%s.", divided ? ", as measured, and its estimated parts" : "");
    for (size_t m = 0; is_energy(step, m); m++) {
        const struct domain_info *domain = &energy_domains[step->measures[m].domain];
        page_say(page, " %s is the %c%s%s.", domain->name, tolower(*domain->description), domain->description + 1,
                 domain->in_total ? "" : ", which overlaps other domains");
    }
    page_add_table(page, &table);
}

void add_measure_title(struct table *table, const struct summary_measure *measure, const char *what)
{
    char title[64];
    snprintf(title, sizeof title, "%s %s", measure->title, what);
    table_add_column(table, title, true);
}

static bool has_kwh(const struct summary_step *step)
{
    return step->request->carbon || step->request->pue > 0;
}

static void begin_sheet(struct table *table, const struct sheet *sheet, const char *subject)
{
    const struct summary_step *step = sheet->view->step;
    table_add_column(table, subject, false);
    table_add_column(table, "time", true);
    for (size_t m = 0; is_energy(step, m); m++) {
        add_measure_title(table, &step->measures[m], "energy");
        if (m == sheet->lead)
            add_measure_title(table, &step->measures[m], "power");
    }
    if (sheet->view->activity != NO_MEASURE)
        table_add_column(table, measure_title(&step->measures[sheet->view->activity]), true);
    if (has_kwh(step))
        table_add_column(table, "electricity", true);
    if (step->request->carbon)
        table_add_column(table, "CO2e", true);
    if (sheet->own_basis)
        add_measure_title(table, &step->measures[sheet->lead], "attribution, baseline, error");
    if (sheet->incomplete)
        table_add_column(table, "covers", true);
    if (sheet->noted)
        table_add_column(table, "note", true);
}

/* Rows with the same notes share a number. */
static void add_note_numbers(struct table *table, struct sheet *sheet, struct rows rows)
{
    uint32_t numbers = 0;
    for (size_t r = 0; r < rows.count; r++) {
        const char *notes = rows.items[r]->notes;
        size_t n = 0;
        while (n < MIN(sheet->note_count, MAX_NOTES) && strcmp(sheet->notes[n], notes) != 0)
            n++;
        if (*notes && n == sheet->note_count)
            sheet->notes[sheet->note_count++] = n < MAX_NOTES ? notes : "\"sensor summary\" prints its notes";
        numbers |= (uint32_t)(*notes != '\0') << n;
    }
    auto_buffer struct buffer text = {0};
    for (size_t n = 0, shown = 0; n <= MAX_NOTES && shown <= 3; n++)
        if (numbers >> n & 1)
            buffer_printf(&text, shown++ < 3 ? "[%zu]" : "…", n + 1);
    table_add(table, text.length && buffer_text(&text) ? text.data : "–");
}

static void add_own_basis(struct table *table, const struct sheet *sheet, struct rows rows)
{
    const struct summary_domain *basis = &rows.items[0]->domains[sheet->view->step->measures[sheet->lead].domain];
    if (rows.count > 1 || !basis->attribution)
        table_add(table, "–");
    else
        table_addf(table, isnan(basis->error_percent) ? "%s, %s" : "%s, %s, %s", basis->attribution,
                   human_in(basis->baseline_watts, "W").text, human_percent(basis->error_percent).text);
}

static void add_rows(struct table *table, struct sheet *sheet, const char *label, struct rows rows)
{
    const struct overview *view = sheet->view;
    const struct summary_step *step = view->step;
    bool of_workloads = rows.items[0]->scope == SCOPE_WORKLOAD;
    bool has_time = rows.count == 1 || !of_workloads;
    table_add(table, label);
    table_add(table, human_in(has_time ? rows_seconds(view, rows) : NAN, "s").text);
    for (size_t m = 0; is_energy(step, m); m++) {
        table_add(table, human_in(rows_sum(view, rows, m), "J").text);
        if (m == sheet->lead)
            table_add(table, human_in(has_time ? rows_watts(view, rows, m) : NAN, "W").text);
    }
    if (view->activity != NO_MEASURE) {
        const struct summary_measure *activity = &step->measures[view->activity];
        /* The machine's CPU time includes idle time. */
        bool shown = of_workloads || activity->role != ROLE_CPU_TIME;
        table_add(table, human_in(shown ? rows_sum(view, rows, view->activity) : NAN, measure_unit(activity)).text);
    }
    double kwh = NAN;
    double co2e_grams = NAN;
    rows_carbon(rows, &kwh, &co2e_grams);
    if (has_kwh(step))
        table_add(table, human_in(kwh * 1e3, "Wh").text);
    if (step->request->carbon)
        table_add(table, human_in(co2e_grams, "g").text);
    if (sheet->own_basis)
        add_own_basis(table, sheet, rows);
    if (sheet->incomplete)
        table_add(table, human_percent(rows_coverage(view, rows, DOMAIN_NONE)).text);
    if (sheet->noted)
        add_note_numbers(table, sheet, rows);
}

static void add_top_rows(struct table *table, struct sheet *sheet, struct rows rows, size_t most)
{
    const struct overview *view = sheet->view;
    size_t count = rows.count == most + 1 ? rows.count : MIN(rows.count, most);
    for (size_t r = 0; r < count; r++) {
        const struct summary_row *row = rows.items[r];
        add_rows(table, sheet,
                 row->scope == SCOPE_WORKLOAD ? overview_label(view, row).text : row->keys[view->node_key],
                 (struct rows){&row, 1});
    }
    char label[48];
    snprintf(label, sizeof label, "%zu others", rows.count - count);
    if (rows.count > count)
        add_rows(table, sheet, label, (struct rows){rows.items + count, rows.count - count});
}

static struct sheet lay_out(const struct overview *view)
{
    const struct summary_step *step = view->step;
    struct sheet sheet = {view, is_energy(step, 0) ? 0 : NO_MEASURE,
                          .incomplete = rows_coverage(view, view->scopes[SCOPE_MACHINE], DOMAIN_NONE) < 100};
    if (sheet.lead != NO_MEASURE && step->measures[0].attributed)
        sheet.own_basis = view->node_count > 1 ||
                          strcmp(overview_basis(view, step->measures[0].domain).attribution, METHOD_MIXED_NAME) == 0;
    for (size_t r = 0; r < step->row_count; r++) {
        sheet.incomplete |= !step->rows[r]->complete;
        sheet.noted |= *step->rows[r]->notes != '\0';
    }
    return sheet;
}

void add_workload_tables(struct page *page, const struct overview *view)
{
    struct sheet sheet = lay_out(view);
    auto_table struct table workloads = {0};
    begin_sheet(&workloads, &sheet, "workload");
    add_top_rows(&workloads, &sheet, view->scopes[SCOPE_WORKLOAD], MAX_WORKLOADS);
    for (enum summary_scope scope = SCOPE_WORKLOAD + 1; scope < SCOPE_COUNT; scope++) {
        char label[48];
        snprintf(label, sizeof label, "(%s)", summary_scopes[scope].name);
        if (view->scopes[scope].count)
            add_rows(&workloads, &sheet, label, view->scopes[scope]);
    }
    page_say(page, "The totals of the top workloads%s.",
             view->scopes[SCOPE_MACHINE].count ? ", and of the whole machine, which includes the rows above it" : "");
    if (view->scopes[SCOPE_OTHER].count)
        page_say(page, " The last row is what the meter of the whole node has beyond the meters inside it.");
    if (sheet.lead != NO_MEASURE)
        page_say(page, " Power is the mean over the row's own time.");
    const struct summary_measure *activity =
        view->activity == NO_MEASURE ? NULL : &view->step->measures[view->activity];
    if (activity && strcmp(measure_title(activity), activity->title) != 0)
        page_say(page, " The event for %s is %s.", measure_title(activity), shorten(activity->title, 100).text);
    overview_add_basis(view, view->divided_domains, &page->words);
    page_add_table(page, &workloads);

    if (view->node_count > 1 && view->scopes[SCOPE_MACHINE].count) {
        auto_table struct table nodes = {0};
        sheet.own_basis = false;
        begin_sheet(&nodes, &sheet, "node");
        add_top_rows(&nodes, &sheet, view->scopes[SCOPE_MACHINE], MAX_NODES);
        page_say(page, "What was measured on each node.");
        page_add_table(page, &nodes);
    }
    for (size_t n = 0; n < sheet.note_count; n++) {
        page_say(page, "[%zu] %s.", n + 1, shorten(sheet.notes[n], 900).text);
        page_add_words(page, "p", "note");
    }
}

void add_run_table(struct page *page, const struct run_log *log)
{
    static const char *const titles[] = {"start (UTC)", "node", "program", "end"};
    if (log->run_count < 2 && !log->runs[0].exited)
        return;
    auto_table struct table table = {0};
    add_titles(&table, titles, COUNT_OF(titles), false);
    table_add_column(&table, "time", true);
    for (const struct logged_run *run = log->runs; run < log->runs + MIN(log->run_count, MAX_RUNS); run++) {
        table_add(&table, human_moment(run->start_ms).text);
        table_add(&table, run->node->sensor);
        table_add(&table, *run->program.text ? run->program.text : "–");
        if (run->exited)
            table_addf(&table, run->exit_status ? "failed with status %d" : "succeeded", run->exit_status);
        else
            table_add(&table, run->stopped ? "stopped" : "not recorded");
        double seconds = run->exited ? run->elapsed_ns / 1e9 : (double)(run->end_ms - run->start_ms) / 1e3;
        table_add(&table, human_in(seconds, "s").text);
    }
    page_add_heading(page, "Runs");
    page_say(page, "The runs of the sensor, all of which are in the totals.");
    if (log->run_count > MAX_RUNS)
        page_say(page, " These are the first %d of %zu.", MAX_RUNS, log->run_count);
    page_add_table(page, &table);
}

void add_incident_table(struct page *page, const struct run_log *log)
{
    static const char *const titles[] = {"from (UTC)", "node", "what happened"};
    if (!log->incident_count && !log->overrun_count)
        return;
    page_add_heading(page, "Gaps and faults");
    auto_table struct table table = {0};
    add_titles(&table, titles, COUNT_OF(titles), false);
    table_add_column(&table, "for", true);
    for (size_t i = 0; i < MIN(log->incident_count, MAX_INCIDENTS); i++) {
        const struct incident *incident = &log->incidents[i];
        table_add(&table, human_moment(incident->start_ms).text);
        table_add(&table, incident->node->sensor);
        table_add(&table, incident->text);
        double seconds = (double)(incident->end_ms - incident->start_ms) / 1e3;
        table_add(&table, human_in(seconds > 0 ? seconds : NAN, "s").text);
    }
    if (log->incident_count) {
        page_say(page, "Gaps, and what the run records report.");
        if (log->incident_count > MAX_INCIDENTS)
            page_say(page, " These are the first %d of %zu entries.", MAX_INCIDENTS, log->incident_count);
        page_add_table(page, &table);
    }
    if (log->overrun_count)
        page_say(page, "%zu tick%s longer or shorter than the period. Nothing is lost by that.", log->overrun_count,
                 log->overrun_count == 1 ? " was" : "s were");
    page_add_words(page, "p", "");
}
