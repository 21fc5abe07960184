/* Makes stored items, and puts them together as ticks. */
#include <sensor/formats/stored.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>

#include <string.h>

/* A row of one target, with what it is sorted by. */
struct piece {
    size_t namesake;
    size_t origin;
    uint64_t place; /* its group, socket and CPU */
    const struct row *row;
    struct stored_item *item;
};

/* One allocation holds the item, the room for its first rows, and its names. */
struct stored_item *stored_item_of_text(int64_t timestamp_ms, const char *sensor, size_t sensor_length,
                                        const char *name, size_t name_length, size_t row_bytes)
{
    struct stored_item *item = malloc(sizeof *item + row_bytes + sensor_length + 1 + name_length + 1);
    if (!item)
        return NULL;
    char *text = (char *)(item + 1) + row_bytes;
    static const struct stored_item empty; /* copying it costs less than zeroing does */
    *item = empty;
    item->timestamp_ms = timestamp_ms;
    item->sensor = text;
    item->name = text + sensor_length + 1;
    item->rows.data = (char *)(item + 1);
    item->rows.capacity = row_bytes;
    *(char *)mempcpy(text, sensor, sensor_length) = '\0';
    *(char *)mempcpy(text + sensor_length + 1, name, name_length) = '\0';
    return item;
}

static bool has_rows_inside(const struct stored_item *item)
{
    return item->rows.data == (const char *)(item + 1);
}

struct stored_item *stored_item_new(int64_t timestamp_ms, const char *sensor, const char *name)
{
    auto_buffer struct buffer names = {0};
    text_add_printable(&names, sensor);
    buffer_add_char(&names, '\0');
    size_t name_at = names.length;
    text_add_printable(&names, name);
    buffer_add_char(&names, '\0');
    return names.failed ? NULL
                        : stored_item_of_text(timestamp_ms, names.data, name_at - 1, names.data + name_at,
                                              names.length - name_at - 1, 0);
}

void stored_item_free(struct stored_item *item)
{
    if (!item)
        return;
    if (item->record)
        json_object_put(item->record);
    if (item->metadata.pairs)
        metadata_clear(&item->metadata);
    if (!has_rows_inside(item))
        buffer_free(&item->rows);
    if (!item->borrows_target)
        target_unref(item->target);
    free(item);
}

void stored_item_set_offset(struct stored_item *item, uint64_t offset_ns)
{
    item->part = (struct tick_part){offset_ns, item->interval_ns};
    item->interval_ns = 0;
}

uint64_t stored_interval_ns(struct stored_item *const *items, size_t count)
{
    uint64_t interval_ns = 0;
    for (size_t i = 0; i < count && !interval_ns; i++)
        interval_ns = items[i]->interval_ns;
    return interval_ns;
}

bool record_keeps_time(const char *type)
{
    static const char *const by_wall_clock[] = {"drop", "reload", "exit", "mark", "phase", "turn"};
    for (size_t i = 0; i < COUNT_OF(by_wall_clock); i++)
        if (strcmp(type, by_wall_clock[i]) == 0)
            return false;
    return true;
}

uint64_t *stored_item_add_row(struct stored_item *item, int group, unsigned socket, unsigned cpu, size_t count)
{
    size_t size = sizeof(struct row) + count * sizeof(uint64_t);
    if (size > item->rows.capacity - item->rows.length) {
        if (has_rows_inside(item)) {
            struct buffer inside = item->rows;
            item->rows = (struct buffer){0};
            buffer_add(&item->rows, inside.data, inside.length);
        }
        if (!buffer_reserve(&item->rows, size))
            return NULL;
    }
    struct row *row = (struct row *)(item->rows.data + item->rows.length);
    item->rows.length += size;
    *row = (struct row){(uint16_t)group, (uint16_t)socket, cpu};
    return row->values;
}

bool stored_item_add_cells(struct stored_item *item, struct catalog *catalog, const char *group, unsigned socket,
                           unsigned cpu, struct buffer *cells, struct error *err)
{
    struct stored_cell *each = (struct stored_cell *)cells->data;
    size_t count = cells->length / sizeof *each;
    if (!count || cells->failed)
        return !cells->failed || error_no_memory(err);
    int index = catalog_find(catalog, group, strcmp(item->name, TARGET_ALL) == 0, each, count, err);
    if (index < 0)
        return false;
    uint64_t *values = stored_item_add_row(item, index, socket, cpu, count);
    for (size_t c = 0; values && c < count; c++)
        values[c] = each[c].value;
    return values || error_no_memory(err);
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static bool have_one_target(const struct stored_item *a, const struct stored_item *b)
{
    /* Only targets that are borrowed are known to be one for each name. */
    return a->target == b->target || (!a->borrows_target && strcmp(a->name, b->name) == 0);
}

static bool precedes(const struct stored_item *a, const struct stored_item *b)
{
    int order = a->target == b->target ? 0 : strcmp(a->target->spec.name, b->target->spec.name);
    return order ? order < 0 : a->origin < b->origin;
}

/* The items of each file mostly come in order, so it merges the runs that are there. False when memory ran out. */
static bool sort_items(struct stored_item **items, size_t count)
{
    auto_free size_t *ends = malloc((count + 1) * sizeof *ends);
    auto_free struct stored_item **left = malloc(count * sizeof(struct stored_item *));
    if (!ends || !left)
        return false;
    size_t runs = 0;
    for (size_t i = 1; i <= count; i++)
        if (i == count || precedes(items[i], items[i - 1]))
            ends[runs++] = i;
    for (; runs > 1; runs = (runs + 1) / 2) {
        for (size_t run = 0, start = 0; run < runs; start = ends[run / 2], run += 2) {
            size_t right = ends[run];
            size_t end = ends[run / 2] = run + 1 < runs ? ends[run + 1] : right;
            size_t length = right - start;
            memcpy(left, items + start, length * sizeof(struct stored_item *));
            for (size_t l = 0; l < length;)
                items[start++] = right < end && precedes(items[right], left[l]) ? items[right++] : left[l++];
        }
    }
    return true;
}

static int compare_places(const void *a, const void *b)
{
    return compare_numbers(((const struct piece *)a)->place, ((const struct piece *)b)->place);
}

static int compare_origins(const void *left, const void *right)
{
    const struct piece *a = left;
    const struct piece *b = right;
    if (a->namesake != b->namesake)
        return compare_numbers(a->namesake, b->namesake);
    return a->origin != b->origin ? compare_numbers(a->origin, b->origin) : compare_places(a, b);
}

/* Rows nearly always come in order. */
static void sort_pieces(struct piece *pieces, size_t count, comparison_fn_t compare)
{
    size_t sorted = 1;
    while (sorted < count && compare(&pieces[sorted - 1], &pieces[sorted]) <= 0)
        sorted++;
    if (sorted < count)
        qsort(pieces, count, sizeof *pieces, compare);
}

static void note_copy(struct stored_item *copy, const struct stored_item *original, bool differs)
{
    if (!copy->differs) {
        copy->copy_of = original;
        copy->differs = differs;
    }
}

/* Of each group, keeps the rows of its first origin, once each. Returns how many are left. */
static size_t drop_copies(const struct schema *schema, struct piece *pieces, size_t count)
{
    size_t kept = 0;
    struct piece original = {.namesake = SIZE_MAX};
    uint64_t original_sum = 0;
    for (size_t i = 0; i < count;) {
        const struct piece first = pieces[i];
        bool is_copy = first.namesake == original.namesake;
        uint64_t sum = 0;
        for (struct piece last = {0};
             i < count && pieces[i].namesake == first.namesake && pieces[i].origin == first.origin; i++) {
            const struct row *row = pieces[i].row;
            size_t columns = schema->groups[row->group].column_count;
            if (last.row && last.place == pieces[i].place) {
                note_copy(pieces[i].item, last.item,
                          memcmp(row->values, last.row->values, columns * sizeof(uint64_t)) != 0);
                continue;
            }
            last = pieces[i];
            for (size_t c = 0; c < columns; c++)
                sum += row->values[c];
            if (!is_copy)
                pieces[kept++] = last;
        }
        if (is_copy) {
            note_copy(first.item, original.item, sum != original_sum);
        } else {
            original = first;
            original_sum = sum;
        }
    }
    return kept;
}

static void add_report(struct tick *tick, struct target *target, struct piece *pieces, size_t count)
{
    sort_pieces(pieces, count, compare_origins);
    count = drop_copies(tick->schema, pieces, count);
    sort_pieces(pieces, count, compare_places);
    tick_add_report(tick, target);
    for (size_t i = 0; i < count; i++) {
        const struct row *row = pieces[i].row;
        memcpy(tick_add_row(tick, row->group, row->socket, row->cpu), row->values,
               tick->schema->groups[row->group].column_count * sizeof(uint64_t));
    }
}

/* The usual case, in which a target's rows come in order and no group comes twice. False, with no report, if not. */
static bool add_orderly_report(const struct catalog *catalog, struct tick *tick, struct stored_item **items,
                               size_t count)
{
    uint64_t next_place = 0;
    size_t next_namesake = 0;
    for (size_t i = 0; i < count; i++) {
        size_t group = SIZE_MAX;
        stored_for_each_row (tick->schema, items[i], row) {
            if (row_place(row) < next_place)
                return false;
            next_place = row_place(row) + 1;
            if (row->group == group)
                continue;
            group = row->group;
            size_t namesake = catalog_first_namesake(catalog, group);
            if (namesake < next_namesake)
                return false;
            next_namesake = namesake + 1;
        }
    }
    tick_add_report(tick, items[0]->target);
    for (size_t i = 0; i < count; i++) {
        memcpy(tick->words + tick->word_count, items[i]->rows.data, items[i]->rows.length);
        tick->word_count += items[i]->rows.length / sizeof(uint64_t);
        tick->reports[tick->report_count - 1].word_count += items[i]->rows.length / sizeof(uint64_t);
    }
    return true;
}

/* False when memory ran out. */
static bool add_any_report(const struct catalog *catalog, struct tick *tick, struct stored_item **items, size_t count,
                           struct buffer *pieces)
{
    buffer_clear(pieces);
    for (size_t i = 0; i < count; i++) {
        stored_for_each_row (tick->schema, items[i], row) {
            struct piece piece = {catalog_first_namesake(catalog, row->group), items[i]->origin, row_place(row), row,
                                  items[i]};
            buffer_add(pieces, &piece, sizeof piece);
        }
    }
    if (!pieces->failed)
        add_report(tick, items[0]->target, (struct piece *)pieces->data, pieces->length / sizeof(struct piece));
    return !pieces->failed;
}

struct tick *stored_assemble(const struct catalog *catalog, struct schema *schema, struct stored_item **items,
                             size_t count, size_t spare_words)
{
    if (!sort_items(items, count))
        return NULL;
    for (size_t i = 0; i < count; i++)
        spare_words += items[i]->rows.length / sizeof(uint64_t);
    struct tick *tick = tick_new(schema, count, spare_words);
    auto_buffer struct buffer pieces = {0};
    for (size_t first = 0, end = 0; tick && first < count; first = end) {
        while (end < count && have_one_target(items[end], items[first]))
            end++;
        if (add_orderly_report(catalog, tick, items + first, end - first) ||
            add_any_report(catalog, tick, items + first, end - first, &pieces))
            tick->reports[tick->report_count - 1].part = items[first]->part;
        else
            tick_unref(steal(tick));
    }
    if (tick)
        tick->timestamp_ms = items[0]->timestamp_ms;
    return tick;
}
