/* Reads a series of carbon intensities as grid operators publish it and spreadsheets save it, and looks times up. */
#include <sensor/formats/intensity.h>

#include "spreadsheet.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/base/timestamp.h>
#include <sensor/formats/stored_file.h>

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#define DIGITS "0123456789"

enum {
    MAX_GRAMS = 5000, /* the dirtiest plants give about 1,500 */
    MAX_CELLS = 64,
    MAX_ROWS = 10000000,
};

struct span {
    int64_t start_ms;
    int64_t end_ms;
    double grams; /* NAN if the row has none */
};

struct cells {
    size_t count;
    char *each[MAX_CELLS];
};

struct reader {
    char *header;   /* the last line of several cells before the first row */
    char delimiter; /* 0 before the first row */
    size_t time;
    size_t grams;
    size_t width;
    bool utc;
};

static bool has_any(const char *text, const char *const *words)
{
    while (*words && !strcasestr(text, *words))
        words++;
    return *words != NULL;
}

static bool is_figure(const char *text)
{
    return strpbrk(text, DIGITS) && !text[strspn(text, DIGITS "+-.,eE")];
}

/* Commas between cells rule out decimal commas, and thousands marks that are points. */
static bool parse_grams(const char *text, char delimiter, double *grams, struct error *err)
{
    const char *group = *text > '0' && *text < '0' + MAX_GRAMS / 1000 ? spreadsheet_thousands_mark(text + 1) : NULL;
    bool may_be_decimal = group && strchr(".,", *group) && (!text[5] || !strchr(".,", text[5]));
    if (may_be_decimal && (*group == ',' || delimiter != ','))
        return error_set(err, STATUS_INVALID,
                         "%.40s can be read in two ways; write it without a thousands mark, or "
                         "with more or fewer decimals",
                         text);
    char plain[64];
    snprintf(plain, sizeof plain, "%.1s%s", text, text + (*text != 0) + (group && !may_be_decimal ? strlen(group) : 0));
    char *mark = strpbrk(plain, ".,");
    if (mark)
        *mark = '.';
    char *end = NULL;
    *grams = strtod(plain, &end);
    return (is_figure(plain) && !*end && *plain != '-' && *grams <= MAX_GRAMS) ||
           error_set(err, STATUS_INVALID, "expected 0 to %d grams per kWh, not \"%.40s\"", MAX_GRAMS, text);
}

static bool parse_time(const struct reader *reader, const char *text, int64_t *time_ms, struct error *err)
{
    char plain[64];
    uint64_t number = 0;
    size_t length = MIN(strlen(text), sizeof plain - 2);
    bool says_utc = length > 4 && strcasecmp(text + length - 4, " UTC") == 0;
    length -= says_utc ? 4 : 0;
    snprintf(plain, sizeof plain, "%.*s", (int)length, text);
    if (strspn(text, DIGITS) == 4 && length >= 10 && strchr("-/", text[4]) && text[7] == text[4]) {
        plain[4] = plain[7] = '-';
        if ((says_utc || reader->utc) && !strpbrk(plain + 10, "Zz+-"))
            plain[length] = 'Z', plain[length + 1] = '\0';
    } else if (spreadsheet_number(text, ',', &number, err)) {
        snprintf(plain, sizeof plain, "%" PRIu64, number);
    } else {
        *plain = '\0';
    }
    return timestamp_parse(plain, time_ms, err) ||
           error_set(err, STATUS_INVALID,
                     "expected a time such as 2026-03-01T14:30:00Z, or a Unix time with all its "
                     "digits, not \"%.40s\"",
                     text);
}

/* Empty cells at the end do not count. */
static struct cells split(char *line, char delimiter)
{
    struct cells cells = {0};
    for (size_t i = 0; line && i < MAX_CELLS; i++)
        if (*(cells.each[i] = spreadsheet_take_cell(&line, delimiter)))
            cells.count = i + 1;
    return cells;
}

static const char *cell_at(const struct cells *cells, size_t index)
{
    return index < cells->count ? cells->each[index] : "";
}

/* A bit for each of the `among` columns whose title has one of the words. */
static uint64_t titled(const struct cells *titles, uint64_t among, const char *const *words)
{
    uint64_t found = 0;
    for (size_t i = 0; i < titles->count; i++)
        found |= (uint64_t)has_any(titles->each[i], words) << i;
    return found & among;
}

static bool choose_grams(struct reader *reader, const struct cells *row, const struct cells *titles, struct error *err)
{
    static const char *const subjects[] = {"intensity", "co2", "co\u2082", "/kwh", NULL};
    static const char *const preferred[] = {"lca", "life", "actual", NULL};
    static const char *const other_units[] = {"lb", "kg", "ton", NULL};
    uint64_t figures = 0;
    int64_t time_ms = 0;
    for (size_t i = 0; i < row->count; i++)
        figures |= (uint64_t)(is_figure(row->each[i]) && !parse_time(reader, row->each[i], &time_ms, err)) << i;
    uint64_t named = titled(titles, ~(UINT64_C(1) << reader->time), subjects);
    uint64_t candidates = named ? named : figures;
    if (!candidates && MAX(titles->count, row->count) <= 2)
        candidates = UINT64_C(1) << !reader->time;
    uint64_t chosen = candidates & (candidates - 1) ? titled(titles, candidates, preferred) : candidates;
    if (!chosen || (chosen & (chosen - 1)))
        return error_set(err, STATUS_INVALID, "cannot tell which column is the intensity; keep only it and the time");
    reader->grams = (size_t)__builtin_ctzll(chosen);
    const char *title = cell_at(titles, reader->grams);
    /* A kilogram for each MWh is a gram for each kWh. */
    if (strcasestr(title, "mwh") ? !strcasestr(title, "kg") : has_any(title, other_units))
        return error_set(err, STATUS_INVALID, "the column \"%.80s\" is not in grams per kWh; convert it", title);
    if (chosen != candidates)
        log_info("taking the carbon intensity from the column \"%.80s\"", title);
    return true;
}

/* Sets the delimiter and the time's column if the line is the first row, and keeps it if it may be the header. */
static bool find_first_row(struct reader *reader, const char *line, struct error *err)
{
    size_t most = 0;
    for (const char *delimiter = ";\t|,"; *delimiter; delimiter++) {
        auto_free char *copy = strdup(line);
        if (!copy)
            return error_no_memory(err);
        struct cells row = split(copy, *delimiter);
        most = MAX(most, row.count);
        int64_t time_ms = 0;
        for (reader->time = 0; strchr(line, *delimiter) && reader->time < row.count; reader->time++) {
            if (!parse_time(reader, row.each[reader->time], &time_ms, err))
                continue;
            struct cells titles = split(reader->header, reader->delimiter = *delimiter);
            reader->utc = has_any(cell_at(&titles, reader->time), (const char *const[]){"utc", "gmt", NULL});
            reader->width = titles.count ? titles.count : row.count;
            bool chosen = choose_grams(reader, &row, &titles, err);
            reader->width = MAX(reader->width, reader->grams + 1);
            return chosen;
        }
    }
    if (most < 2 || *line == '#')
        return true;
    free(reader->header);
    return (reader->header = strdup(line)) || error_no_memory(err);
}

static bool read_line(struct intensity *intensity, struct reader *reader, char *line, struct error *err)
{
    static const char *const blanks[] = {"", "-", "NA", "N/A", "#N/A", "NaN", "null", "None"};
    if (!reader->delimiter && !find_first_row(reader, line, err))
        return false;
    struct cells row = split(reader->delimiter && *line != '#' ? line : NULL, reader->delimiter);
    if (!row.count)
        return true;
    if (row.count > reader->width && is_figure(row.each[reader->width]))
        return error_set(err, STATUS_INVALID,
                         "it has more cells than the first line; a decimal comma needs quotes, "
                         "or semicolons between the cells");
    struct span span = {.grams = NAN};
    const char *grams = cell_at(&row, reader->grams);
    if (!parse_time(reader, cell_at(&row, reader->time), &span.start_ms, err) ||
        (spreadsheet_find_title(grams, blanks, COUNT_OF(blanks)) == COUNT_OF(blanks) &&
         !parse_grams(grams, reader->delimiter, &span.grams, err)))
        return false;
    if (intensity->spans.length / sizeof span == MAX_ROWS)
        return error_set(err, STATUS_INVALID, "more than %d rows, which is the limit", MAX_ROWS);
    buffer_add(&intensity->spans, &span, sizeof span);
    return !intensity->spans.failed || error_no_memory(err);
}

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static bool sort_spans(struct intensity *intensity, struct error *err)
{
    struct span *spans = (struct span *)intensity->spans.data;
    size_t count = intensity->spans.length / sizeof *spans;
    if (!count)
        return error_set(err, STATUS_INVALID,
                         "no line has an intensity and a time such as 2026-03-01T14:30:00Z, or a "
                         "Unix time with all its digits");
    qsort(spans, count, sizeof *spans, compare_times);
    size_t last = 0;
    for (size_t i = 1; i < count; i++) {
        if (spans[i].start_ms != spans[last].start_ms)
            spans[++last] = spans[i];
        else if (fmax(spans[i].grams, -1) != fmax(spans[last].grams, -1))
            return error_set(err, STATUS_INVALID, "it has two intensities for %s; keep one zone, and give times in UTC",
                             timestamp_text(spans[i].start_ms).text);
    }
    intensity->spans.length = (last + 1) * sizeof *spans;
    return last ||
           error_set(err, STATUS_INVALID, "one row does not say how long it holds; give its figure to --carbon");
}

/* A figure holds until the next row. The last one, and one after which rows are missing, holds for the usual step. */
static bool end_spans(struct intensity *intensity, struct error *err)
{
    struct span *spans = (struct span *)intensity->spans.data;
    size_t last = intensity->spans.length / sizeof *spans - 1;
    auto_free int64_t *steps = calloc(last + 1, sizeof *steps);
    if (!steps)
        return error_no_memory(err);
    for (size_t i = 0; i < last; i++)
        steps[i] = spans[i + 1].start_ms - spans[i].start_ms;
    qsort(steps, last, sizeof *steps, compare_times);
    int64_t usual_ms = steps[last / 2];
    for (size_t i = 0; i < last; i++) {
        int64_t step_ms = spans[i + 1].start_ms - spans[i].start_ms;
        /* An archive may change from hours to quarters of an hour. */
        bool repeats = (i && spans[i].start_ms - spans[i - 1].start_ms == step_ms) ||
                       (i + 1 < last && spans[i + 2].start_ms - spans[i + 1].start_ms == step_ms);
        spans[i].end_ms = spans[i].start_ms + (repeats || 2 * step_ms <= 3 * usual_ms ? step_ms : usual_ms);
    }
    spans[last].end_ms = spans[last].start_ms + usual_ms;
    return true;
}

static bool read_file(struct intensity *intensity, const char *path, struct error *err)
{
    struct line_reader lines = {.path = (char *)path, .fd = -1};
    if (stat(path, &lines.status) < 0)
        return error_set_errno(err, STATUS_INVALID, "expected grams per kWh or a CSV file, and cannot read %s", path);
    if (!S_ISREG(lines.status.st_mode))
        return error_set(err, STATUS_INVALID, "%s is not a regular file", path);
    struct reader reader = {0};
    char *line = NULL;
    bool sound = true;
    while (sound && (sound = line_reader_next(&lines, &line, err)) && line)
        sound = read_line(intensity, &reader, line, err);
    line_reader_park(&lines);
    free(reader.header);
    if (!sound)
        return error_wrap(err, "%s, line %zu", path, lines.line_number);
    return (sort_spans(intensity, err) && end_spans(intensity, err)) || error_wrap(err, "%s", path);
}

bool intensity_load(struct intensity *intensity, const char *figure_or_path, struct error *err)
{
    if (!is_figure(figure_or_path))
        return read_file(intensity, figure_or_path, err);
    struct span always = {INT64_MIN, INT64_MAX, 0};
    if (!parse_grams(figure_or_path, ',', &always.grams, err))
        return false;
    buffer_add(&intensity->spans, &always, sizeof always);
    return !intensity->spans.failed || error_no_memory(err);
}

void intensity_clear(struct intensity *intensity)
{
    buffer_free(&intensity->spans);
}

double intensity_mean(const struct intensity *intensity, int64_t end_ms, int64_t length_ms)
{
    const struct span *spans = (const struct span *)intensity->spans.data;
    size_t count = intensity->spans.length / sizeof *spans;
    int64_t start_ms = end_ms - MAX(length_ms, 1);
    size_t first = 0;
    for (size_t beyond = count; first < beyond;) {
        size_t middle = (first + beyond) / 2;
        if (spans[middle].end_ms <= start_ms)
            first = middle + 1;
        else
            beyond = middle;
    }
    double sum = 0;
    int64_t known_ms = 0;
    for (const struct span *span = spans + first; span < spans + count && span->start_ms < end_ms; span++) {
        int64_t overlap_ms = MIN(span->end_ms, end_ms) - MAX(span->start_ms, start_ms);
        sum += isnan(span->grams) ? 0 : span->grams * (double)overlap_ms;
        known_ms += isnan(span->grams) ? 0 : overlap_ms;
    }
    /* A tick that was read late seems to begin a moment before its boundary. */
    int64_t unknown_ms = end_ms - start_ms - known_ms;
    return unknown_ms < MIN(known_ms, MS_PER_S) ? sum / (double)known_ms : NAN;
}
