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

struct stored_item *stored_item_new(int64_t timestamp_ms, const char *sensor, const char *name)
{
    auto_buffer struct buffer names = {0};
    text_add_printable(&names, sensor);
    buffer_add_char(&names, '\0');
    size_t name_at = names.length;
    text_add_printable(&names, name);
    buffer_add_char(&names, '\0');
    struct stored_item *item = names.failed ? NULL : malloc(sizeof *item + names.length);
    if (!item)
        return NULL;
    const char *text = memcpy(item + 1, names.data, names.length);
    *item = (struct stored_item){.timestamp_ms = timestamp_ms, .sensor = text, .name = text + name_at};
    return item;
}

void stored_item_free(struct stored_item *item)
{
    if (!item)
        return;
    json_object_put(item->record);
    metadata_clear(&item->metadata);
    buffer_free(&item->rows);
    target_unref(item->target);
    free(item);
}

uint64_t *stored_item_add_row(struct stored_item *item, int group, unsigned socket, unsigned cpu, size_t count)
{
    size_t size = sizeof(struct row) + count * sizeof(uint64_t);
    struct row *row = (struct row *)buffer_reserve(&item->rows, size);
    if (!row)
        return NULL;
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

static int compare_items(const void *left, const void *right)
{
    const struct stored_item *a = *(struct stored_item *const *)left;
    const struct stored_item *b = *(struct stored_item *const *)right;
    int order = strcmp(a->name, b->name);
    return order ? order : compare_numbers(a->origin, b->origin);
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

struct tick *stored_assemble(const struct catalog *catalog, struct schema *schema, struct stored_item **items,
                             size_t count, size_t spare_words)
{
    qsort(items, count, sizeof(struct stored_item *), compare_items);
    for (size_t i = 0; i < count; i++)
        spare_words += items[i]->rows.length / sizeof(uint64_t);
    struct tick *tick = tick_new(schema, count, spare_words);
    auto_buffer struct buffer pieces = {0};
    for (size_t first = 0, end = 0; tick && first < count; first = end) {
        buffer_clear(&pieces);
        for (; end < count && strcmp(items[end]->name, items[first]->name) == 0; end++) {
            stored_for_each_row (schema, items[end], row) {
                uint64_t place = (uint64_t)row->group << 48U | (uint64_t)row->socket << 32U | row->cpu;
                struct piece piece = {catalog_first_namesake(catalog, row->group), items[end]->origin, place, row,
                                      items[end]};
                buffer_add(&pieces, &piece, sizeof piece);
            }
        }
        if (pieces.failed)
            tick_unref(steal(tick));
        else
            add_report(tick, items[first]->target, (struct piece *)pieces.data, pieces.length / sizeof(struct piece));
    }
    if (tick)
        tick->timestamp_ms = items[0]->timestamp_ms;
    return tick;
}
