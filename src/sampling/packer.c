/* Writes rows: raw, or scaled, thinned and summed as the config asks. */
#include "packer.h"

#include "reading.h"

#include <string.h>

/* With no tick it only counts the words, so that a tick takes no more memory than it needs. */
struct writer {
    const struct packer *packer;
    struct tick *tick;
    size_t word_count;
};

static bool is_reportable(const struct schema_group *group, const struct reading *reading, const struct slot *slot)
{
    const uint64_t *entry = reading->values + slot->offset;
    /* An entry that never ran has nothing to scale. */
    return reading->present[slot->index] &&
           !(group->scaled && entry_is_multiplexed(entry) && !entry[COLUMN_TIME_RUNNING]);
}

static bool is_idle(const struct schema_group *group, const uint64_t *entry)
{
    for (size_t c = 0; c < group->column_count; c++)
        if (entry[c])
            return false;
    return true;
}

static uint64_t *add_row(struct writer *writer, const struct slot *slot)
{
    size_t words = row_words(writer->packer->schema, slot->group);
    writer->word_count += words;
    if (!writer->tick)
        return NULL;
    return memset(tick_add_row(writer->tick, slot->group, slot->socket, slot->cpu), 0, (words - 1) * sizeof(uint64_t));
}

static void add_entry(uint64_t *row, const struct schema_group *group, const uint64_t *entry)
{
    for (size_t c = 0; row && c < group->column_count; c++)
        row[c] += group->scaled && c >= COLUMN_FIRST_EVENT ? entry_scaled(entry, c) : entry[c];
}

/* The rows of one group on one socket. Whatever is left out, one stays: SmartWatts needs it. */
static void add_socket(struct writer *writer, const struct reading *reading, const struct slot *first,
                       const struct slot *end)
{
    const struct config *config = writer->packer->config;
    const struct schema_group *group = &writer->packer->schema->groups[first->group];
    const struct slot *lowest = NULL;
    bool has_row = false;
    uint64_t *row = NULL;
    for (const struct slot *slot = first; slot < end; slot++) {
        if (!is_reportable(group, reading, slot))
            continue;
        const uint64_t *entry = reading->values + slot->offset;
        if (!lowest)
            lowest = slot;
        if (config->omit_idle_cpus && !group->system && is_idle(group, entry))
            continue;
        if (!has_row || !config->sum_per_socket)
            row = add_row(writer, config->sum_per_socket ? lowest : slot);
        has_row = true;
        add_entry(row, group, entry);
    }
    if (lowest && !has_row)
        add_row(writer, lowest);
}

static void add_rows(struct writer *writer, const struct reading *reading, const struct layout *layout)
{
    const struct slot *last = layout->slots + layout->slot_count;
    for (const struct slot *first = layout->slots, *end = first; first < last; first = end) {
        while (end < last && end->group == first->group && end->socket == first->socket)
            end++;
        if (!writer->packer->schema->groups[first->group].internal)
            add_socket(writer, reading, first, end);
    }
}

static size_t count_words(const struct packer *packer, const struct harvest *harvest)
{
    struct writer writer = {.packer = packer};
    if (harvest->machine_reading)
        add_rows(&writer, harvest->machine_reading, packer->system_layout);
    if (!packer->config->omit_idle_cpus && !packer->config->sum_per_socket)
        return writer.word_count +
               harvest->count * (packer->cgroup_layout->slot_count + packer->cgroup_layout->value_count);
    for (size_t i = 0; i < harvest->count; i++)
        add_rows(&writer, harvest->readings[i], packer->cgroup_layout);
    return writer.word_count;
}

static void add_machine(struct writer *writer, const struct harvest *harvest)
{
    tick_add_report(writer->tick, harvest->machine);
    add_rows(writer, harvest->machine_reading, writer->packer->system_layout);
    if (writer->packer->energy)
        energy_add_total_rows(writer->packer->energy, writer->tick);
    tick_drop_empty_report(writer->tick);
}

struct tick *packer_pack(const struct packer *packer, const struct harvest *harvest)
{
    size_t word_count = count_words(packer, harvest) + gap_words(harvest->gap_count);
    if (packer->energy) {
        struct energy_period period = {harvest->machine_reading, harvest->readings, harvest->count,
                                       harvest->interval_ns,     harvest->gaps,     harvest->gap_count};
        if (!energy_attribute(packer->energy, &period))
            return NULL;
        word_count += energy_word_count(packer->energy);
    }
    struct writer writer = {.packer = packer, .tick = tick_new(packer->schema, harvest->count + 1, word_count)};
    if (!writer.tick)
        return NULL;
    writer.tick->interval_ns = harvest->interval_ns;

    bool machine_is_due = harvest->machine_reading != NULL;
    for (size_t i = 0; i < harvest->count; i++) {
        if (machine_is_due && strcmp(harvest->targets[i]->spec.name, TARGET_ALL) > 0) {
            add_machine(&writer, harvest);
            machine_is_due = false;
        }
        tick_add_report(writer.tick, harvest->targets[i]);
        add_rows(&writer, harvest->readings[i], packer->cgroup_layout);
        if (packer->energy)
            energy_add_target_rows(packer->energy, i, writer.tick);
        tick_drop_empty_report(writer.tick);
    }
    if (machine_is_due)
        add_machine(&writer, harvest);
    tick_set_gaps(writer.tick, harvest->gaps, harvest->gap_count);
    return writer.tick;
}
