/* Prints summaries: exactly as CSV and JSON, and rounded as a table. */
#include <sensor/analysis/summary_print.h>

#include <sensor/analysis/table.h>
#include <sensor/base/clock.h>
#include <sensor/base/text.h>
#include <sensor/base/timestamp.h>

#include <string.h>

enum {
    JOULE_DECIMALS = 6,
    SECOND_DECIMALS = 9,
};

enum line_kind {
    LINE_CSV_HEADER,
    LINE_CSV_ROW,
    LINE_JSON,
};

/* One walk over a row's cells serves all three, so that they cannot disagree. */
struct line {
    enum line_kind kind;
    struct buffer *out;
    struct buffer scratch;
    bool begun;
};

static void add_csv_text(struct buffer *out, const char *text)
{
    auto_buffer struct buffer guarded = {0};
    buffer_printf(&guarded, "%s%s", text_is_formula(text) ? "'" : "", text);
    if (buffer_text(&guarded))
        text_add_csv(out, guarded.data);
    else
        out->failed = true;
}

/* Whether the cell's value is wanted next. */
static bool begin_cell(struct line *line, const char *title, const char *suffix)
{
    buffer_add_text(line->out, line->begun ? "," : "");
    line->begun = true;
    if (line->kind == LINE_CSV_ROW)
        return true;
    buffer_clear(&line->scratch);
    buffer_add_text(&line->scratch, title);
    buffer_add_text(&line->scratch, suffix);
    if (!buffer_text(&line->scratch)) {
        line->out->failed = true;
        return false;
    }
    (line->kind == LINE_JSON ? text_add_json : add_csv_text)(line->out, line->scratch.data);
    buffer_add_text(line->out, line->kind == LINE_JSON ? ":" : "");
    return line->kind == LINE_JSON;
}

static bool begin_value(struct line *line, const char *title, const char *suffix, bool present)
{
    if (!begin_cell(line, title, suffix))
        return false;
    buffer_add_text(line->out, !present && line->kind == LINE_JSON ? "null" : "");
    return present;
}

static void add_text(struct line *line, const char *title, const char *text)
{
    if (begin_value(line, title, "", *text))
        (line->kind == LINE_JSON ? text_add_json : add_csv_text)(line->out, text);
}

/* The value over 10 to the power of `decimals`, with every digit. */
static void add_decimal(struct buffer *out, wide_sum value, int decimals)
{
    char text[48];
    char *start = text + sizeof text;
    for (int place = 0; value || place <= decimals; place++, value /= 10) {
        if (place && place == decimals)
            *--start = '.';
        *--start = (char)('0' + (int)(value % 10));
    }
    buffer_add(out, start, (size_t)(text + sizeof text - start));
}

static double watts(const struct summary_row *row, size_t measure)
{
    return (double)row->values[measure].sum * row->values[measure].scale * NS_PER_US / (double)row->covered_ns;
}

static void add_cells(struct line *line, bool series, const struct summary_step *step, const struct summary_row *row)
{
    if (series) {
        add_text(line, "time", timestamp_text(step->end_ms).text);
        if (begin_cell(line, "timestamp", ""))
            add_decimal(line->out, (uint64_t)step->end_ms, 0);
    }
    add_text(line, "scope", summary_scopes[row->scope].name);
    for (size_t k = 0; k < step->key_count; k++)
        add_text(line, step->key_titles[k], row->keys[k]);
    if (begin_value(line, "seconds", "", row->covered_ns))
        add_decimal(line->out, row->covered_ns, SECOND_DECIMALS);
    for (size_t m = 0; m < step->measure_count; m++) {
        const char *title = step->measures[m].title;
        const struct summary_value *value = &row->values[m];
        bool energy = step->measures[m].role == ROLE_ENERGY;
        if (begin_value(line, title, energy ? "_joules" : "", value->present))
            add_decimal(line->out, value->sum, energy ? JOULE_DECIMALS : 0);
        if (energy && begin_value(line, title, "_watts", value->present && row->covered_ns))
            buffer_printf(line->out, "%.6f", watts(row, m));
    }
}

static bool flushed(struct error *err)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) || error_set_errno(err, STATUS_FAILED, "cannot write the summary");
}

static bool print_line(const struct summary_printer *printer, enum line_kind kind, const struct summary_step *step,
                       const struct summary_row *row, struct error *err)
{
    auto_buffer struct buffer out = {0};
    struct line line = {.kind = kind, .out = &out};
    if (kind == LINE_JSON)
        buffer_add_text(&out, printer->begun ? ",\n{" : "[\n{");
    add_cells(&line, printer->series, step, row);
    buffer_add_char(&out, kind == LINE_JSON ? '}' : '\n');
    buffer_free(&line.scratch);
    if (!buffer_text(&out))
        return error_no_memory(err);
    fputs(out.data, stdout);
    return true;
}

static bool print_rows(struct summary_printer *printer, enum line_kind kind, const struct summary_step *step,
                       struct error *err)
{
    for (size_t r = 0; r < step->row_count; r++, printer->begun = true)
        if (!print_line(printer, kind, step, step->rows[r], err))
            return false;
    return flushed(err);
}

bool summary_print_csv(void *context, const struct summary_step *step, struct error *err)
{
    struct summary_printer *printer = context;
    return (printer->begun || print_line(printer, LINE_CSV_HEADER, step, step->rows[0], err)) &&
           print_rows(printer, LINE_CSV_ROW, step, err);
}

bool summary_print_json(void *context, const struct summary_step *step, struct error *err)
{
    return print_rows(context, LINE_JSON, step, err);
}

/* Which of a step's columns a table shows. */
struct layout {
    bool shown[SUMMARY_MAX_KEYS];
    int target_key; /* -1 without one, as are the rest */
    int name_key;
    int cycles;
    int instructions;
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
    return layout;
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
        char title[32];
        snprintf(title, sizeof title, "%s energy", m->title);
        table_add_column(table, title, true);
        snprintf(title, sizeof title, "%s power", m->title);
        table_add_column(table, title, true);
    }
    if (layout->instructions >= 0)
        table_add_column(table, "IPC", true);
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
            add_figure(table, present && row->covered_ns, human_quantity(row->covered_ns ? watts(row, m) : 0, "W"));
        } else if (step->measures[m].role == ROLE_CPU_TIME) {
            add_figure(table, present, human_duration(sum / NS_PER_S));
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

bool summary_print_table(void *context, const struct summary_step *step, struct error *err)
{
    struct summary_printer *printer = context;
    struct layout layout = lay_out(step);
    auto_table struct table table = {.folds = true};
    add_titles(&table, step, &layout);
    for (size_t r = 0; r < step->row_count; r++)
        add_table_row(&table, step, &layout, step->rows[r]);
    if (printer->series)
        printf("%s%s\n", printer->begun ? "\n" : "", timestamp_text(step->end_ms).text);
    printer->begun = true;
    return table_print(&table, stdout) ? flushed(err) : error_no_memory(err);
}
