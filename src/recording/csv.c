/* Reads a GROUP.csv of ours or of hwpc-sensor's, also after a spreadsheet has saved it again. */
#include <sensor/recording/recording_source.h>

#include <sensor/base/cleanup.h>
#include <sensor/data/schema.h>
#include <sensor/formats/column_names.h>

enum key_column {
    KEY_TIMESTAMP,
    KEY_SENSOR,
    KEY_TARGET,
    KEY_SOCKET,
    KEY_CPU,
    KEY_COUNT,
};

enum {
    MAX_TITLE_LINES = 20
};

static const char *const key_names[KEY_COUNT] = {"timestamp", "sensor", "target", "socket", "cpu"};

struct csv_reader {
    char delimiter;
    size_t width; /* the header's cells, up to the last that has a name */
    char **cells; /* of the current line */
    size_t keys[KEY_COUNT];
    const struct recorded_group *group;
    const struct recorded_column **columns; /* by cell; NULL for a key or a cell with no name */
    bool attributed;
    bool raw_energy;
    struct item *reading; /* the sum of the latest rows */
};

static void forget(void *state)
{
    struct csv_reader *csv = state;
    if (!csv)
        return;
    item_free(csv->reading);
    free(csv->cells);
    free(csv->columns);
    free(csv);
}

/* Unquotes the next cell in place. `rest` becomes NULL after the last. */
static char *take_cell(char **rest, char delimiter)
{
    char *cell = *rest + strspn(*rest, " ");
    char *end = cell;
    char *in = cell;
    if (*in == '"') {
        for (in++; *in && !(in[0] == '"' && in[1] != '"'); in++) {
            in += *in == '"';
            *end++ = *in;
        }
        in = strchrnul(in, delimiter);
    } else {
        end = in = strchrnul(in, delimiter);
        while (end > cell && end[-1] == ' ')
            end--;
    }
    *rest = *in ? in + 1 : NULL;
    *end = '\0';
    return cell;
}

static enum key_column key_of_title(const char *title)
{
    enum key_column key = 0;
    while (key < KEY_COUNT && strcasecmp(title, key_names[key]))
        key++;
    return key;
}

/* The delimiter with which the line names every key column, or 0. */
static char delimiter_of_header(const char *line)
{
    for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
        auto_free char *copy = strdup(line);
        unsigned missing = (1U << KEY_COUNT) - 1;
        for (char *rest = copy; rest;)
            missing &= ~(1U << key_of_title(take_cell(&rest, *delimiter)));
        if (!missing)
            return *delimiter;
    }
    return 0;
}

static const struct recorded_group *group_of_file(struct source *source, struct error *err)
{
    static const char *const suffixes[] = {".csv", ".system"};
    const char *slash = strrchr(source->lines.path, '/');
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "%s", slash ? slash + 1 : source->lines.path);
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *dot = strrchr(name, '.');
        if (dot && strcasecmp(dot, suffixes[i]) == 0)
            *dot = '\0';
    }
    return catalog_group(source->catalog, name, err);
}

static bool add_title(struct source *source, size_t cell, const char *title, struct error *err)
{
    struct csv_reader *csv = source->state;
    for (size_t earlier = 0; earlier < cell; earlier++)
        if (strcmp(csv->cells[earlier], title) == 0)
            return error_set(err, STATUS_FAILED, "the header has \"%.80s\" twice", title);
    csv->width = cell + 1;
    enum key_column key = key_of_title(title);
    if (key < KEY_COUNT) {
        csv->keys[key] = cell;
        return true;
    }
    if (strchr(title, ' ')) {
        char message[192];
        snprintf(message, sizeof message,
                 "no event is spelled \"%.80s\", so it is not read as energy or time; restore the header", title);
        source_warn(source, message);
    }
    note_energy_column(&csv->attributed, &csv->raw_energy, title);
    csv->columns[cell] = catalog_column(source->catalog, csv->group, title, err);
    return csv->columns[cell] != NULL;
}

static bool read_header(struct source *source, char *line, char delimiter, struct error *err)
{
    size_t max_cells = 1;
    for (const char *c = line; *c; c++)
        max_cells += *c == delimiter;
    if (max_cells > MAX_RECORDED_COLUMNS)
        return error_set(err, STATUS_FAILED, "more than %d columns, which is the limit", MAX_RECORDED_COLUMNS);
    struct csv_reader *csv = source->state = calloc(1, sizeof *csv);
    if (!csv || !(csv->cells = calloc(max_cells, sizeof *csv->cells)) ||
        !(csv->columns = calloc(max_cells, sizeof(const struct recorded_column *))))
        return error_no_memory(err);
    csv->delimiter = delimiter;
    if (!(csv->group = group_of_file(source, err)))
        return false;
    for (size_t cell = 0; line; cell++) {
        csv->cells[cell] = take_cell(&line, delimiter);
        if (*csv->cells[cell] && !add_title(source, cell, csv->cells[cell], err))
            return false;
    }
    return true;
}

static bool read_number(const struct csv_reader *csv, size_t cell, const char *title, uint64_t limit, uint64_t *value,
                        struct error *err)
{
    if (!recorded_number(csv->cells[cell], csv->delimiter, value, err))
        return error_wrap(err, "column %s", title);
    return *value <= limit || error_set(err, STATUS_FAILED, "column %s: %s is too large", title, csv->cells[cell]);
}

static bool read_key(const struct csv_reader *csv, enum key_column key, uint64_t limit, uint64_t *value,
                     struct error *err)
{
    return read_number(csv, csv->keys[key], key_names[key], limit, value, err);
}

static bool finish_reading(struct source *source, struct error *err)
{
    struct csv_reader *csv = source->state;
    return !csv->reading || source->emit(source, steal(csv->reading), err);
}

/* Makes `csv->reading` the one that the current row belongs to. */
static bool choose_reading(struct source *source, struct error *err)
{
    struct csv_reader *csv = source->state;
    uint64_t timestamp_ms = 0;
    uint64_t socket = 0;
    uint64_t cpu = 0;
    if (!read_key(csv, KEY_TIMESTAMP, MAX_TIMESTAMP_MS, &timestamp_ms, err) ||
        !read_key(csv, KEY_SOCKET, MAX_SOCKETS - 1, &socket, err) || !read_key(csv, KEY_CPU, UINT16_MAX, &cpu, err))
        return false;
    const char *sensor = csv->cells[csv->keys[KEY_SENSOR]];
    const char *target = csv->cells[csv->keys[KEY_TARGET]];
    if (!*target)
        return error_set(err, STATUS_FAILED, "column target: the cell is empty");
    struct item *reading = csv->reading;
    if (reading && !csv->raw_energy && reading->timestamp_ms == (int64_t)timestamp_ms &&
        strcmp(reading->target, target) == 0 && strcmp(reading->sensor, sensor) == 0) {
        if (reading->cpu == cpu)
            return error_set(err, STATUS_FAILED, "it repeats a row: same time, target and CPU");
        if (!csv->attributed)
            return true;
    }
    if (!finish_reading(source, err))
        return false;
    reading = csv->reading = item_new(ITEM_READING, (int64_t)timestamp_ms, sensor, target, csv->width - KEY_COUNT);
    if (!reading)
        return error_no_memory(err);
    reading->group = csv->group;
    reading->attributed = csv->attributed;
    reading->raw_energy = csv->raw_energy;
    reading->socket = (unsigned)socket;
    reading->cpu = (unsigned)cpu;
    return true;
}

/* A column that someone added shows in the first row, where it holds no count. */
static void leave_out_remarks(struct source *source)
{
    struct csv_reader *csv = source->state;
    for (size_t cell = 0; cell < csv->width; cell++) {
        const struct recorded_column *column = csv->columns[cell];
        if (!column || column_from_name(column->name).role != ROLE_NONE || isdigit((unsigned char)*csv->cells[cell]))
            continue;
        char message[160];
        snprintf(message, sizeof message, "left out the column \"%.80s\", which has no count here", column->name);
        source_warn(source, message);
        csv->columns[cell] = NULL;
    }
}

static bool add_row(struct source *source, struct error *err)
{
    struct csv_reader *csv = source->state;
    if (!csv->reading)
        leave_out_remarks(source);
    if (!choose_reading(source, err) || !csv->reading)
        return false;
    size_t count = 0;
    for (size_t cell = 0; cell < csv->width; cell++) {
        const struct recorded_column *column = csv->columns[cell];
        uint64_t value = 0;
        if (!column)
            continue;
        if (!read_number(csv, cell, column->name, UINT64_MAX, &value, err))
            return false;
        csv->reading->values[count].column = column;
        csv->reading->values[count++].value += value;
    }
    csv->reading->value_count = count;
    return true;
}

static bool read_row(struct source *source, char *line, struct error *err)
{
    struct csv_reader *csv = source->state;
    size_t count = 0;
    bool blank = true;
    while (line) {
        char *cell = take_cell(&line, csv->delimiter);
        blank &= !*cell;
        if (count < csv->width)
            csv->cells[count++] = cell;
        else if (*cell)
            return error_set(err, STATUS_FAILED, "more cells than the header's %zu", csv->width);
    }
    if (blank)
        return true;
    if (source->lines.unterminated && (count < csv->width || !*csv->cells[count - 1])) {
        source_warn(source, "left out this last line, which is cut short");
        return true;
    }
    if (count < csv->width)
        return error_set(err, STATUS_FAILED, "it has %zu of the header's %zu cells", count, csv->width);
    /* Files that were joined with cat. */
    if (key_of_title(csv->cells[csv->keys[KEY_TIMESTAMP]]) == KEY_TIMESTAMP)
        return error_set(err, STATUS_FAILED, "a second header; keep each recording in a folder of its own");
    const struct recorded_column *last = csv->columns[csv->width - 1];
    if (source->lines.unterminated && last && strncasecmp(last->name, "time_", strlen("time_")))
        source_warn(source, "this last line has no line end; if the recording was killed, its last number may be cut");
    return add_row(source, err);
}

static bool read_line(struct source *source, char *line, struct error *err)
{
    if (source->state)
        return line ? read_row(source, line, err) : finish_reading(source, err);
    if (!line) {
        source->foreign = source->lines.line_number > 0;
        return true;
    }
    char delimiter = delimiter_of_header(line);
    if (delimiter)
        return read_header(source, line, delimiter, err);
    source->foreign = source->lines.line_number > MAX_TITLE_LINES;
    return true;
}

const struct source_format csv_format = {read_line, forget};
