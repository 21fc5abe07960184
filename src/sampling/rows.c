/* Chooses the entries of a reading that become rows, and writes them in the layout's order. */
#include "rows.h"

#include "reading.h"

#include <stdlib.h>
#include <string.h>

bool row_writer_init(struct row_writer *writer, const struct schema *schema, const struct layout *layout, bool thins)
{
    *writer = (struct row_writer){.schema = schema, .layout = layout, .thins = thins};
    writer->ranks = calloc(layout->slot_count + 1, sizeof *writer->ranks);
    writer->starts = calloc(layout->slot_count + 1, sizeof *writer->starts);
    writer->chosen = calloc(layout->slot_count + 1, sizeof *writer->chosen);
    return writer->ranks && writer->starts && writer->chosen;
}

void row_writer_clear(struct row_writer *writer)
{
    free(writer->ranks);
    free(writer->starts);
    free(writer->chosen);
}

static bool share_socket(const struct slot *a, const struct slot *b)
{
    return a->group == b->group && a->socket == b->socket;
}

void row_writer_follow_layout(struct row_writer *writer)
{
    const struct slot *slots = writer->layout->slots;
    uint32_t *start = writer->starts;
    for (uint32_t rank = 0; rank < writer->layout->slot_count; rank++) {
        writer->ranks[slots[rank].index] = rank;
        if (!rank || !share_socket(&slots[rank - 1], &slots[rank]))
            *start++ = rank;
    }
    *start = (uint32_t)writer->layout->slot_count;
}

static size_t columns_of(const struct row_writer *writer, const struct slot *slot)
{
    return writer->schema->groups[slot->group].column_count;
}

size_t row_writer_most_words(const struct row_writer *writer, const struct reading *reading)
{
    const struct layout *layout = writer->layout;
    if (!writer->thins || !reading->counted)
        return layout->slot_count + layout->value_count;
    size_t words = 0;
    for (const uint32_t *start = writer->starts; *start < layout->slot_count; start++)
        words += 1 + columns_of(writer, &layout->slots[*start]);
    const struct slot *slot = NULL;
    for (size_t index = 0; (slot = row_writer_next_counted(writer, reading, &index));)
        words += 1 + columns_of(writer, slot);
    return words;
}

/* Chooses what was counted, and the first other entry of each group and socket. */
static void choose(const struct row_writer *writer, const struct reading *reading)
{
    const struct slot *slots = writer->layout->slots;
    const struct slot *slot = NULL;
    for (size_t index = 0; (slot = row_writer_next_counted(writer, reading, &index));)
        writer->chosen[slot - slots] = true;
    for (const uint32_t *start = writer->starts; *start < writer->layout->slot_count; start++) {
        uint32_t rank = *start;
        while (rank < start[1] && (writer->chosen[rank] || !reading->present[slots[rank].index]))
            rank++;
        if (rank < start[1])
            writer->chosen[rank] = true;
    }
}

size_t row_writer_put(const struct row_writer *writer, const struct reading *reading, uint64_t *words)
{
    size_t slot_count = writer->layout->slot_count;
    bool chooses = writer->thins && reading->counted;
    if (chooses)
        choose(writer, reading);
    size_t count = 0;
    const struct slot *idle = NULL;
    for (size_t rank = 0; (rank = chooses ? next_true(writer->chosen, rank, slot_count) : rank) < slot_count; rank++) {
        const struct slot *slot = &writer->layout->slots[rank];
        const uint64_t *entry = reading->values + slot->offset;
        size_t columns = columns_of(writer, slot);
        writer->chosen[rank] = false;
        if (!reading->present[slot->index])
            continue;
        if (writer->thins && values_are_zero(entry, columns)) {
            if (idle && share_socket(idle, slot))
                continue;
            idle = slot;
        }
        struct row *row = (struct row *)(words + count);
        *row = (struct row){slot->group, slot->socket, slot->cpu};
        memcpy(row->values, entry, columns * sizeof *entry);
        count += 1 + columns;
    }
    return count;
}

void row_writer_wipe(const struct row_writer *writer, struct reading *reading)
{
    if (!reading->counted) {
        reading_clear(reading, writer->layout);
        return;
    }
    const struct slot *slot = NULL;
    for (size_t index = 0; (slot = row_writer_next_counted(writer, reading, &index));) {
        memset(reading->values + slot->offset, 0, columns_of(writer, slot) * sizeof *reading->values);
        reading->counted[slot->index] = false;
    }
    memset(reading->present, false, writer->layout->slot_count);
}
