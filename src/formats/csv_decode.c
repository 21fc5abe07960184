/* Reads a GROUP.csv of ours or of hwpc-sensor's, also after a spreadsheet has saved it again. */
#include <sensor/formats/stored_file.h>

#include "plain_cells.h"
#include "spreadsheet.h"

#include <sensor/base/cleanup.h>
#include <sensor/formats/column_names.h>
#include <sensor/formats/zstd.h>

#include <ctype.h>
#include <limits.h>
#include <string.h>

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
    char *titles;                /* the header's line, which `columns` points into */
    struct stored_cell *columns; /* the value of each is the number of its cell */
    size_t column_count;
    const char *last_title;   /* NULL if the last cell holds no reading */
    char group[NAME_MAX + 1]; /* the file's name, less its suffixes */
    int groups[2];            /* in the catalog, for cgroups and for `all`; -1 until a row needs it */
    struct stored_item *item; /* the latest rows */
    uint64_t first_place;     /* among those */
    uint64_t last_place;

    /* For lines as the sensor writes them. */
    bool plain;         /* the keys lead, in their order, and every other cell is a reading */
    uint16_t *places;   /* for each of those, its place in a row */
    uint64_t *numbers;  /* the socket, the CPU and the readings of the current line */
    struct buffer head; /* of the last such line, up to its socket */
    size_t sensor_at;   /* in that */
    size_t target_at;
    int64_t head_ms;
    int head_group; /* -1 unless the latest rows are those of `head` */
};

static void forget(void *state)
{
    struct csv_reader *csv = state;
    if (!csv)
        return;
    stored_item_free(csv->item);
    free(csv->places);
    free(csv->numbers);
    buffer_free(&csv->head);
    free(csv->cells);
    free(csv->titles);
    free(csv->columns);
    free(csv);
}

static void name_group(struct csv_reader *csv, const char *path)
{
    static const char *const suffixes[] = {ZSTD_SUFFIX, ".csv", ".system"};
    snprintf(csv->group, sizeof csv->group, "%s", basename(path));
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *dot = strrchr(csv->group, '.');
        if (dot && strcasecmp(dot, suffixes[i]) == 0)
            *dot = '\0';
    }
}

static bool add_title(struct stored_file *file, size_t cell, const char *title, struct error *err)
{
    struct csv_reader *csv = file->state;
    for (size_t earlier = 0; earlier < cell; earlier++)
        if (strcmp(csv->cells[earlier], title) == 0)
            return error_set(err, STATUS_FAILED, "the header has \"%.80s\" twice", title);
    csv->width = cell + 1;
    size_t key = spreadsheet_find_title(title, key_names, KEY_COUNT);
    csv->last_title = key < KEY_COUNT ? NULL : title;
    if (key < KEY_COUNT) {
        csv->keys[key] = cell;
        return true;
    }
    if (strchr(title, ' ')) {
        char message[192];
        snprintf(message, sizeof message,
                 "no event is spelled \"%.80s\", so it is not read as energy or time; restore the header", title);
        stored_file_warn(file, message);
    }
    csv->columns[csv->column_count++] = (struct stored_cell){title, cell};
    return true;
}

static bool read_header(struct stored_file *file, char *line, char delimiter, struct error *err)
{
    size_t max_cells = 1;
    for (const char *c = line; *c; c++)
        max_cells += *c == delimiter;
    if (max_cells > MAX_STORED_COLUMNS)
        return error_set(err, STATUS_FAILED, "more than %d columns, which is the limit", MAX_STORED_COLUMNS);
    struct csv_reader *csv = file->state = calloc(1, sizeof *csv);
    if (!csv || !(csv->cells = calloc(max_cells, sizeof *csv->cells)) ||
        !(csv->columns = calloc(max_cells, sizeof *csv->columns)) || !(line = csv->titles = strdup(line)))
        return error_no_memory(err);
    csv->delimiter = delimiter;
    csv->groups[false] = csv->groups[true] = csv->head_group = -1;
    name_group(csv, file->lines.path);
    for (size_t cell = 0; line; cell++) {
        csv->cells[cell] = spreadsheet_take_cell(&line, delimiter);
        if (*csv->cells[cell] && !add_title(file, cell, csv->cells[cell], err))
            return false;
    }
    return true;
}

static bool read_number(const struct csv_reader *csv, size_t cell, const char *title, uint64_t limit, uint64_t *value,
                        struct error *err)
{
    if (!spreadsheet_number(csv->cells[cell], csv->delimiter, value, err))
        return error_wrap(err, "column %s", title);
    return *value <= limit || error_set(err, STATUS_FAILED, "column %s: %s is too large", title, csv->cells[cell]);
}

static bool read_key(const struct csv_reader *csv, enum key_column key, uint64_t limit, uint64_t *value,
                     struct error *err)
{
    return read_number(csv, csv->keys[key], key_names[key], limit, value, err);
}

static bool finish_item(struct stored_file *file, struct error *err)
{
    struct csv_reader *csv = file->state;
    return !csv->item || file->emit(file, steal(csv->item), err);
}

/* Makes `csv->item` the one that the current row belongs to. A place is a socket or device, and a CPU. */
static bool choose_item(struct stored_file *file, int64_t timestamp_ms, uint64_t place, struct error *err)
{
    struct csv_reader *csv = file->state;
    const char *sensor = csv->cells[csv->keys[KEY_SENSOR]];
    const char *target = csv->cells[csv->keys[KEY_TARGET]];
    if (!*target)
        return error_set(err, STATUS_FAILED, "column target: the cell is empty");
    const struct stored_item *item = csv->item;
    if (!item || item->timestamp_ms != timestamp_ms || strcmp(item->name, target) != 0 ||
        strcmp(item->sensor, sensor) != 0) {
        if (!finish_item(file, err))
            return false;
        csv->item = stored_item_new(timestamp_ms, sensor, target);
        csv->first_place = place;
    } else if (place == csv->first_place || place == csv->last_place) {
        return error_set(err, STATUS_FAILED, "it repeats a row: same time, target and CPU");
    }
    csv->last_place = place;
    return csv->item || error_no_memory(err);
}

/* A column that someone added shows in the first row, where it holds no count. */
static void leave_out_remarks(struct stored_file *file)
{
    struct csv_reader *csv = file->state;
    size_t kept = 0;
    for (const struct stored_cell *column = csv->columns; column < csv->columns + csv->column_count; column++) {
        if (column_from_name(column->name).role != ROLE_NONE || isdigit((unsigned char)*csv->cells[column->value])) {
            csv->columns[kept++] = *column;
            continue;
        }
        char message[160];
        snprintf(message, sizeof message, "left out the column \"%.80s\", which has no count here", column->name);
        stored_file_warn(file, message);
        if (column->name == csv->last_title)
            csv->last_title = NULL;
    }
    csv->column_count = kept;
}

/* Once the catalog has put the columns into a row's order. */
static void allow_plain_lines(struct csv_reader *csv)
{
    bool plain = csv->width == KEY_COUNT + csv->column_count && !csv->places;
    for (size_t key = 0; key < KEY_COUNT; key++)
        plain &= csv->keys[key] == key;
    if (!plain || !(csv->places = calloc(csv->width, sizeof *csv->places)) ||
        !(csv->numbers = calloc(csv->width, sizeof *csv->numbers)))
        return;
    for (size_t c = 0; c < csv->column_count; c++)
        csv->places[csv->columns[c].value - KEY_COUNT] = (uint16_t)c;
    csv->plain = true;
}

static bool add_row(struct stored_file *file, struct error *err)
{
    struct csv_reader *csv = file->state;
    uint64_t timestamp_ms = 0;
    uint64_t socket = 0;
    uint64_t cpu = 0;
    if (!csv->item)
        leave_out_remarks(file);
    if (!read_key(csv, KEY_TIMESTAMP, MAX_TIMESTAMP_MS, &timestamp_ms, err) ||
        !read_key(csv, KEY_SOCKET, MAX_STORED_SOCKETS - 1, &socket, err) ||
        !read_key(csv, KEY_CPU, UINT16_MAX, &cpu, err) ||
        !choose_item(file, (int64_t)timestamp_ms, socket << 32U | cpu, err) || !csv->item)
        return false;
    if (!csv->column_count)
        return true;
    bool system = strcmp(csv->item->name, TARGET_ALL) == 0;
    int *group = &csv->groups[system];
    if (*group < 0) {
        if ((*group = catalog_find(file->catalog, csv->group, system, csv->columns, csv->column_count, err)) < 0)
            return false;
        allow_plain_lines(csv);
    }
    uint64_t *values = stored_item_add_row(csv->item, *group, (unsigned)socket, (unsigned)cpu, csv->column_count);
    for (size_t c = 0; values && c < csv->column_count; c++)
        if (!read_number(csv, csv->columns[c].value, csv->columns[c].name, UINT64_MAX, &values[c], err))
            return false;
    return values || error_no_memory(err);
}

/* Finds the timestamp, the sensor and the target, and returns where the socket starts; or NULL. */
static const char *scan_head(struct csv_reader *csv, const char *line, size_t length)
{
    const struct buffer *head = &csv->head;
    const char *target = line + csv->target_at;
    if (!head->length || length < csv->target_at || memcmp(line, head->data, csv->target_at) != 0) {
        uint64_t timestamp_ms = 0;
        const char *sensor = plain_number(line, &timestamp_ms);
        target = sensor && *sensor++ == csv->delimiter ? plain_text(sensor, csv->delimiter) : NULL;
        if (!target++ || timestamp_ms > MAX_TIMESTAMP_MS)
            return NULL;
        csv->head_ms = (int64_t)timestamp_ms;
        csv->sensor_at = (size_t)(sensor - line);
        csv->target_at = (size_t)(target - line);
    }
    const char *end = plain_text(target, csv->delimiter);
    return end ? end + 1 : NULL;
}

static bool scan_numbers(const struct csv_reader *csv, const char *at)
{
    size_t count = csv->width - KEY_SOCKET;
    for (size_t i = 0; i < count; i++)
        if (!(at = plain_number(at, &csv->numbers[i])) || *at++ != (i + 1 < count ? csv->delimiter : '\0'))
            return false;
    return csv->numbers[0] < MAX_STORED_SOCKETS && csv->numbers[1] <= UINT16_MAX;
}

static bool is_of_item(const struct csv_reader *csv, const char *target, size_t length)
{
    const struct stored_item *item = csv->item;
    return item->timestamp_ms == csv->head_ms && strncmp(item->name, target, length) == 0 && !item->name[length];
}

/*
 * Takes a line that has nothing to tolerate or to refuse, without splitting it. It leaves `taken` alone for any other,
 * which read_row() then judges.
 */
static bool read_plain_row(struct stored_file *file, const char *line, bool *taken, struct error *err)
{
    struct csv_reader *csv = file->state;
    struct buffer *head = &csv->head;
    size_t length = file->lines.length;
    bool continues = csv->head_group >= 0 && length > head->length && memcmp(line, head->data, head->length) == 0;
    const char *numbers = continues ? line + head->length : scan_head(csv, line, length);
    if (!numbers || !scan_numbers(csv, numbers))
        return true;
    uint64_t place = csv->numbers[0] << 32U | csv->numbers[1];
    if (continues && (place == csv->first_place || place == csv->last_place))
        return true;
    if (!continues) {
        const char *target = line + csv->target_at;
        size_t target_length = (size_t)(numbers - 1 - target);
        int group = csv->groups[target_length == strlen(TARGET_ALL) && memcmp(target, TARGET_ALL, target_length) == 0];
        if (group < 0 || (csv->head_group < 0 && is_of_item(csv, target, target_length)))
            return true;
        size_t row_bytes = csv->item->rows.length;
        if (!finish_item(file, err))
            return false;
        csv->item = stored_item_of_text(csv->head_ms, line + csv->sensor_at, csv->target_at - 1 - csv->sensor_at,
                                        target, target_length, row_bytes);
        head->length = 0;
        buffer_add(head, line, (size_t)(numbers - line));
        csv->head_group = group;
        csv->first_place = place;
    }
    csv->last_place = place;
    uint64_t *values = csv->item && !head->failed
                           ? stored_item_add_row(csv->item, csv->head_group, (unsigned)csv->numbers[0],
                                                 (unsigned)csv->numbers[1], csv->column_count)
                           : NULL;
    for (size_t c = 0; values && c < csv->column_count; c++)
        values[csv->places[c]] = csv->numbers[KEY_COUNT - KEY_SOCKET + c];
    *taken = true;
    return values || error_no_memory(err);
}

static bool read_row(struct stored_file *file, char *line, struct error *err)
{
    struct csv_reader *csv = file->state;
    bool taken = false;
    if (csv->plain && !file->lines.unterminated && !read_plain_row(file, line, &taken, err))
        return false;
    if (taken)
        return true;
    buffer_clear(&csv->head);
    csv->head_group = -1;
    size_t count = 0;
    bool blank = true;
    while (line) {
        char *cell = spreadsheet_take_cell(&line, csv->delimiter);
        blank &= !*cell;
        if (count < csv->width)
            csv->cells[count++] = cell;
        else if (*cell)
            return error_set(err, STATUS_FAILED, "more cells than the header's %zu", csv->width);
    }
    if (blank)
        return true;
    if (file->lines.unterminated && (count < csv->width || !*csv->cells[count - 1])) {
        stored_file_warn(file, "left out this last line, which is cut short");
        return true;
    }
    if (count < csv->width)
        return error_set(err, STATUS_FAILED, "it has %zu of the header's %zu cells", count, csv->width);
    /* Files that were joined with cat. */
    if (strcasecmp(csv->cells[csv->keys[KEY_TIMESTAMP]], key_names[KEY_TIMESTAMP]) == 0)
        return error_set(err, STATUS_FAILED, "a second header; keep each recording in a folder of its own");
    if (file->lines.unterminated && csv->last_title && strncasecmp(csv->last_title, "time_", strlen("time_")))
        stored_file_warn(file,
                         "this last line has no line end; if the recording was killed, its last number may be cut");
    return add_row(file, err);
}

static bool read_line(struct stored_file *file, char *line, struct error *err)
{
    if (file->state)
        return line ? read_row(file, line, err) : finish_item(file, err);
    if (!line) {
        file->foreign = file->lines.line_number > 0;
        return true;
    }
    char delimiter = spreadsheet_delimiter(line, key_names, KEY_COUNT);
    if (delimiter)
        return read_header(file, line, delimiter, err);
    file->foreign = file->lines.line_number > MAX_TITLE_LINES;
    return true;
}

const struct text_format csv_format = {read_line, forget};
