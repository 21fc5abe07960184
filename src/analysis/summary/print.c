/* Prints summaries: exactly, as CSV and JSON. */
#include <sensor/analysis/summary_print.h>

#include <sensor/base/text.h>
#include <sensor/base/timestamp.h>

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    JOULE_DECIMALS = 6,
    SECOND_DECIMALS = 9,
    KWH_DECIMALS = 13, /* a microjoule */
    GRAM_DECIMALS = 10,
    PERCENT_DECIMALS = 6,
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

static void add_number(struct line *line, const char *title, const char *suffix, double value, int decimals)
{
    if (begin_value(line, title, suffix, !isnan(value)))
        buffer_printf(line->out, "%.*f", decimals, value);
}

static void add_explanation(struct line *line, const struct summary_step *step, const struct summary_row *row)
{
    for (const struct summary_measure *m = step->measures; m < step->measures + step->measure_count; m++) {
        if (m->role != ROLE_ENERGY)
            continue;
        const struct summary_domain *domain = &row->domains[m->domain];
        add_number(line, m->title, "_coverage_percent", domain->coverage_percent, PERCENT_DECIMALS);
        if (!m->attributed)
            continue;
        if (begin_value(line, m->title, "_attribution", domain->attribution))
            (line->kind == LINE_JSON ? text_add_json : add_csv_text)(line->out, domain->attribution);
        add_number(line, m->title, "_baseline_watts", domain->baseline_watts, JOULE_DECIMALS);
        add_number(line, m->title, "_error_percent", domain->error_percent, PERCENT_DECIMALS);
        if (step->fitted)
            add_number(line, m->title, "_fit_error_percent", domain->fit_error_percent, PERCENT_DECIMALS);
    }
    if (begin_value(line, "window_seconds", "", step->window_ms))
        add_decimal(line->out, (uint64_t)step->window_ms, 3);
    add_number(line, "coverage_percent", "", row->coverage_percent, PERCENT_DECIMALS);
    if (begin_cell(line, "complete", ""))
        buffer_add_text(line->out, row->complete ? "true" : "false");
    add_text(line, "notes", row->notes);
}

static void add_cells(struct line *line, bool series, const struct summary_step *step, const struct summary_row *row)
{
    if (series) {
        add_text(line, "time", timestamp_text(step->end_ms).text);
        if (begin_cell(line, "timestamp", ""))
            add_decimal(line->out, (uint64_t)step->end_ms, 0);
    }
    add_text(line, "scope", summary_scopes[row->scope].name);
    for (size_t k = 0; k < step->key_count; k++) {
        if (!(step->numeric_keys >> k & 1))
            add_text(line, step->key_titles[k], row->keys[k]);
        else if (begin_value(line, step->key_titles[k], "", *row->keys[k]))
            buffer_add_text(line->out, row->keys[k]);
    }
    if (begin_value(line, "seconds", "", row->covered_ns))
        add_decimal(line->out, row->covered_ns, SECOND_DECIMALS);
    for (size_t m = 0; m < step->measure_count; m++) {
        const char *title = step->measures[m].title;
        const struct summary_value *value = &row->values[m];
        bool energy = step->measures[m].role == ROLE_ENERGY;
        if (begin_value(line, title, energy ? "_joules" : "", value->present))
            add_decimal(line->out, value->sum, energy ? JOULE_DECIMALS : 0);
        if (energy && begin_value(line, title, "_watts", value->present && row->covered_ns))
            buffer_printf(line->out, "%.6f", summary_watts(row, m));
    }
    if (step->request->carbon || step->request->pue > 0)
        add_number(line, "kwh", "", row->kwh, KWH_DECIMALS);
    if (step->request->carbon)
        add_number(line, "co2e_grams", "", row->co2e_grams, GRAM_DECIMALS);
    if (step->explained)
        add_explanation(line, step, row);
}

bool summary_flush(struct error *err)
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
    return summary_flush(err);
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
