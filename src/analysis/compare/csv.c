/* A comparison as CSV, with one row for each run. Phases are further columns, so that a column may be summed. */
#include "results.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/text.h>

/* A title or a text, which a spreadsheet must not run. A negative number may stay as it is. */
static void add_text(struct buffer *line, const char *text)
{
    char *end = NULL;
    bool is_number = isfinite(strtod(text, &end)) && !*end;
    auto_free char *guarded = text_format("%s%s", text_is_formula(text) && !is_number ? "'" : "", text);
    line->failed |= !guarded;
    text_add_csv(line, guarded ? guarded : "");
    buffer_add_char(line, ',');
}

static void add_title(struct buffer *line, const char *prefix, const char *middle, const char *name)
{
    auto_free char *title = text_format("%s%s%s%s", prefix, middle, *middle ? "_" : "", name);
    line->failed |= !title;
    add_text(line, title ? title : "");
}

static void add_number(struct buffer *line, double value, int decimals)
{
    buffer_printf(line, "%s,", isnan(value) ? "" : human_fixed(value, decimals).text);
}

static void add_header(const struct comparison *comparison, struct buffer *line)
{
    buffer_add_text(line, "command,");
    for (size_t p = 0; p < comparison->parameters.count; p++)
        add_title(line, "parameter_", "", comparison->parameters.items[p]);
    buffer_add_text(line, "order,exit_status,");
    for (size_t m = 0; m < comparison->metric_count; m++)
        add_text(line, comparison->metrics[m].name);
    static const char *const basis[] = {"attribution", "baseline_watts", "error_percent", "origin"};
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        for (size_t i = 0; comparison->basis.domains[d].methods && i < COUNT_OF(basis); i++)
            add_title(line, "", energy_domains[d].name, basis[i]);
    for (size_t p = 0; p < comparison->phases.count; p++)
        for (size_t m = 0; m < comparison->metric_count; m++)
            add_title(line, "phase_", comparison->phases.items[p], comparison->metrics[m].name);
}

static void add_run(const struct comparison *comparison, const struct compared_command *command,
                    const struct compared_run *run, struct buffer *line)
{
    add_text(line, command->text);
    for (size_t p = 0; p < comparison->parameters.count; p++)
        add_text(line, json_text(command->parameters, comparison->parameters.items[p]));
    buffer_printf(line, "%zu,%d,", run->order, run->exit_status);
    for (size_t m = 0; m < comparison->metric_count; m++)
        add_number(line, run_value(comparison, run, WHOLE_RUN, m), 0);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        const struct domain_basis *basis = &comparison->basis.domains[d];
        if (!basis->methods)
            continue;
        add_text(line, basis_method(basis));
        add_number(line, basis_baseline_watts(basis), 6);
        add_number(line, basis_error_percent(basis), 6);
        add_text(line, origin_words[comparison->origin].name);
    }
    for (size_t p = 0; p < comparison->phases.count; p++)
        for (size_t m = 0; m < comparison->metric_count; m++)
            add_number(line, run_value(comparison, run, p + 1, m), 0);
}

static bool write_line(struct buffer *line, FILE *out)
{
    if (line->failed)
        return false;
    line->data[line->length - 1] = '\n';
    fwrite(line->data, 1, line->length, out);
    buffer_clear(line);
    return true;
}

bool comparison_write_csv(const struct comparison *comparison, FILE *out)
{
    auto_buffer struct buffer line = {0};
    add_header(comparison, &line);
    bool written = write_line(&line, out);
    for (size_t c = 0; c < comparison->command_count; c++) {
        const struct compared_command *command = &comparison->commands[c];
        for (size_t r = 0; written && r < command->run_count; r++) {
            add_run(comparison, command, &command->runs[r], &line);
            written = write_line(&line, out);
        }
    }
    return written;
}
