/* Prints summaries for people, as a table of rounded figures with notes below it. */
#include <sensor/analysis/summary_print.h>

#include <sensor/analysis/file_figures.h>
#include <sensor/analysis/table.h>
#include <sensor/base/clock.h>
#include <sensor/base/timestamp.h>
#include <sensor/data/basis.h>

#include <czmq.h>
#include <math.h>

/* Which of a step's columns a table shows. */
struct layout {
    bool shown[SUMMARY_MAX_KEYS];
    int target_key; /* -1 without one, as are the rest */
    int name_key;
    int cycles;
    int instructions;
    unsigned divided;  /* a bit for each domain of which a row has a method */
    unsigned modelled; /* and a model's error */
    bool incomplete;
    bool noted;
};

static int key_titled(const struct summary_step *step, const char *title)
{
    for (size_t k = 0; k < step->key_count; k++)
        if (strcmp(step->key_titles[k], title) == 0)
            return (int)k;
    return -1;
}

static int only_measure_of(const struct summary_step *step, enum role role, unsigned excluded_modes)
{
    int found = -1;
    for (size_t m = 0; m < step->measure_count; m++) {
        if (step->measures[m].role != role || step->measures[m].excluded_modes != excluded_modes)
            continue;
        if (found >= 0)
            return -1;
        found = (int)m;
    }
    return found;
}

/* Of the row, and of each energy that it shows. */
static double least_coverage(const struct summary_row *row)
{
    double least = row->coverage_percent;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        least = fmin(least, row->domains[d].coverage_percent);
    return least;
}

/* To save width, a name stands in for its target, and one node for all rows goes without saying. */
static struct layout lay_out(const struct summary_step *step)
{
    struct layout layout = {
        .target_key = key_titled(step, "target"), .name_key = key_titled(step, "name"), .instructions = -1};
    for (size_t k = 0; k < step->key_count; k++)
        layout.shown[k] = true;
    if (layout.target_key >= 0) {
        int node = key_titled(step, "node");
        layout.shown[layout.name_key] = layout.shown[node] = false;
        for (size_t r = 1; r < step->row_count; r++)
            layout.shown[node] |= strcmp(step->rows[r]->keys[node], step->rows[0]->keys[node]) != 0;
    }
    int pod = key_titled(step, "pod");
    if (pod >= 0) {
        int uid = key_titled(step, "pod_uid");
        layout.shown[uid] = false;
        for (size_t r = 0; r < step->row_count; r++)
            layout.shown[uid] |= *step->rows[r]->keys[uid] && !*step->rows[r]->keys[pod];
    }
    for (unsigned modes = 0; modes < 2 * MODE_HOST && layout.instructions < 0; modes++) {
        layout.cycles = only_measure_of(step, ROLE_CYCLES, modes);
        layout.instructions = layout.cycles < 0 ? -1 : only_measure_of(step, ROLE_INSTRUCTIONS, modes);
    }
    for (size_t r = 0; r < step->row_count; r++) {
        const struct summary_row *row = step->rows[r];
        layout.incomplete |= least_coverage(row) < 100;
        layout.noted |= *row->notes != '\0';
        for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
            layout.divided |= (unsigned)(row->domains[d].attribution != NULL) << d;
            layout.modelled |= (unsigned)!isnan(row->domains[d].error_percent) << d;
        }
    }
    return layout;
}

static void add_domain_title(struct table *table, enum domain domain, const char *what)
{
    char title[32];
    snprintf(title, sizeof title, "%s %s", energy_domains[domain].name, what);
    table_add_column(table, title, true);
}

static void add_titles(struct table *table, const struct summary_step *step, const struct layout *layout)
{
    table_add_column(table, "scope", false);
    for (size_t k = 0; k < step->key_count; k++)
        if (layout->shown[k])
            table_add_column(table, step->key_titles[k], false);
    table_add_column(table, "time", true);
    for (const struct summary_measure *m = step->measures; m < step->measures + step->measure_count; m++) {
        if (m->role != ROLE_ENERGY) {
            table_add_column(table, m->title, true);
            continue;
        }
        add_domain_title(table, m->domain, "energy");
        add_domain_title(table, m->domain, "power");
    }
    if (layout->instructions >= 0)
        table_add_column(table, "IPC", true);
    if (step->request->carbon || step->request->pue > 0)
        table_add_column(table, "electricity", true);
    if (step->request->carbon)
        table_add_column(table, "CO2e", true);
    if (layout->divided)
        table_add_column(table, "attribution", true);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        if (layout->divided >> d & 1)
            add_domain_title(table, d, "baseline");
        if (layout->modelled >> d & 1)
            add_domain_title(table, d, "error");
    }
    if (layout->incomplete)
        table_add_column(table, "covers", true);
    if (layout->noted)
        table_add_column(table, "note", true);
}

static void add_figure(struct table *table, bool present, struct human figure)
{
    table_add(table, present ? figure.text : "-");
}

static void add_table_row(struct table *table, const struct summary_step *step, const struct layout *layout,
                          const struct summary_row *row)
{
    table_add(table, summary_scopes[row->scope].name);
    for (size_t k = 0; k < step->key_count; k++) {
        bool by_name = (int)k == layout->target_key && *row->keys[layout->name_key];
        const char *text = row->keys[by_name ? (size_t)layout->name_key : k];
        if (layout->shown[k])
            table_add(table, *text ? text : "-");
    }
    add_figure(table, row->covered_ns, human_duration((double)row->covered_ns / NS_PER_S));
    for (size_t m = 0; m < step->measure_count; m++) {
        bool present = row->values[m].present;
        double sum = (double)row->values[m].sum;
        if (step->measures[m].role == ROLE_ENERGY) {
            add_figure(table, present, human_quantity(sum / 1e6, "J"));
            add_figure(table, present && row->covered_ns,
                       human_quantity(row->covered_ns ? summary_watts(row, m) : 0, "W"));
        } else if (step->measures[m].role == ROLE_CPU_TIME) {
            add_figure(table, present, human_duration(sum / NS_PER_S));
        } else if (step->measures[m].file) {
            add_figure(table, present, file_figure(step->measures[m].file, sum));
        } else {
            add_figure(table, present, human_count(sum));
        }
    }
    if (layout->instructions >= 0) {
        double cycles = (double)row->values[layout->cycles].sum;
        const struct summary_value *instructions = &row->values[layout->instructions];
        bool known = instructions->present && cycles > 0;
        add_figure(table, known, human_fixed(known ? (double)instructions->sum / cycles : 0, 2));
    }
}

static void add_quantity(struct table *table, double value, const char *unit)
{
    table_add(table, isnan(value) ? "-" : human_quantity(value, unit).text);
}

static void add_percent(struct table *table, double percent)
{
    char text[48];
    snprintf(text, sizeof text, "%s %%", human_fixed(percent, 1).text);
    table_add(table, isnan(percent) ? "-" : text);
}

/* The method of its first domain, and then each domain that has another. */
static void add_attribution(struct table *table, const struct summary_row *row)
{
    const char *first = NULL;
    char text[DOMAIN_COUNT * 32] = "-";
    int length = 0;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        const char *own = row->domains[d].attribution;
        if (own && !first)
            length = snprintf(text, sizeof text, "%s", first = own);
        else if (own && strcmp(first, own) != 0)
            length += snprintf(text + length, sizeof text - (size_t)length, ", %s %s", energy_domains[d].name, own);
    }
    table_add(table, text);
}

static void add_explanation(struct table *table, const struct summary_step *step, const struct layout *layout,
                            const struct summary_row *row)
{
    if (step->request->carbon || step->request->pue > 0)
        add_quantity(table, row->kwh * 1000, "Wh");
    if (step->request->carbon)
        add_quantity(table, row->co2e_grams, "g");
    if (layout->divided)
        add_attribution(table, row);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        if (layout->divided >> d & 1)
            add_quantity(table, row->domains[d].baseline_watts, "W");
        if (layout->modelled >> d & 1)
            add_percent(table, row->domains[d].error_percent);
    }
    /* Rounded down, so that only a whole is 100 %. */
    if (layout->incomplete)
        add_percent(table, floor(least_coverage(row) * 10 + 1e-9) / 10);
}

/* Rows with the same notes share a number. */
static void add_note(struct table *table, const char *notes, zhashx_t *numbers, struct buffer *footnotes)
{
    size_t number = (size_t)zhashx_lookup(numbers, notes);
    if (*notes && !number) {
        number = zhashx_size(numbers) + 1;
        zhashx_insert(numbers, notes, (void *)number);
        buffer_printf(footnotes, "%s[%zu] %s\n", number == 1 ? "\n" : "", number, notes);
    }
    char mark[24];
    snprintf(mark, sizeof mark, "[%zu]", number);
    table_add(table, number ? mark : "-");
}

bool summary_print_table(void *context, const struct summary_step *step, struct error *err)
{
    struct summary_printer *printer = context;
    struct layout layout = lay_out(step);
    auto_table struct table table = {.folds = true};
    add_titles(&table, step, &layout);
    auto_buffer struct buffer footnotes = {0};
    zhashx_t *numbers = zhashx_new();
    for (size_t r = 0; r < step->row_count; r++) {
        add_table_row(&table, step, &layout, step->rows[r]);
        add_explanation(&table, step, &layout, step->rows[r]);
        if (layout.noted)
            add_note(&table, step->rows[r]->notes, numbers, &footnotes);
    }
    zhashx_destroy(&numbers);
    if (printer->series)
        printf("%s%s\n", printer->begun ? "\n" : "", timestamp_text(step->end_ms).text);
    printer->begun = true;
    if (!buffer_text(&footnotes) || !table_print(&table, stdout))
        return error_no_memory(err);
    fputs(footnotes.data, stdout);
    return summary_flush(err);
}
