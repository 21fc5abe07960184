/* Drops, scales, thins and sums rows. They only ever get fewer, so it works in place. */
#include <sensor/data/step.h>

#include <stdlib.h>
#include <string.h>

static bool open_reshape(struct step *step, const struct step_setup *setup, struct error *err)
{
    const struct schema *schema = setup->schema;
    struct reshape_options options = setup->shape;
    if (!options.scale_multiplexed && !options.sum_per_socket && !options.omit_idle_cpus &&
        !schema_has_internal(schema))
        return true;
    if (!(step->schema = schema_copy(schema)) || !(step->state = malloc(sizeof options)))
        return error_no_memory(err);
    memcpy(step->state, &options, sizeof options);
    for (size_t g = 0; g < schema->group_count; g++)
        step->schema->groups[g].scaled |= options.scale_multiplexed &&
                                          (schema->groups[g].roles >> ROLE_TIME_RUNNING & 1) &&
                                          !group_reads_files(&schema->groups[g]);
    return true;
}

/* False for an entry that never ran, which has nothing to scale. */
static bool scale(const struct schema_group *group, uint64_t *entry)
{
    for (size_t c = COLUMN_FIRST_EVENT; c < group->column_count; c++)
        entry[c] = entry_scaled(entry, c);
    return entry[COLUMN_TIME_RUNNING] || !entry[COLUMN_TIME_ENABLED];
}

/* `kept` is the last row that was kept of the same group and socket. Whatever is omitted, SmartWatts needs one. */
static bool fold_into(struct row *kept, const struct row *row, const struct schema_group *group,
                      const struct reshape_options *options)
{
    if (options->sum_per_socket) {
        for (size_t c = 0; c < group->column_count; c++)
            kept->values[c] += row->values[c];
        return true;
    }
    if (!options->omit_idle_cpus || group->system)
        return false;
    if (values_are_zero(row->values, group->column_count))
        return true;
    if (!values_are_zero(kept->values, group->column_count))
        return false;
    memcpy(kept, row, sizeof *row + group->column_count * sizeof *row->values);
    return true;
}

static void reshape_report(const struct step *step, const struct schema *from, struct report *report)
{
    uint64_t *free_words = (uint64_t *)report->words;
    struct row *kept = NULL;
    for (uint64_t *next = free_words; next < report->words + report->word_count;) {
        struct row *row = (struct row *)next;
        const struct schema_group *group = &step->schema->groups[row->group];
        size_t words = row_words(from, row->group);
        next += words;
        if (group->internal || (group->scaled > from->groups[row->group].scaled && !scale(group, row->values)) ||
            (kept && kept->group == row->group && kept->socket == row->socket &&
             fold_into(kept, row, group, step->state)))
            continue;
        kept = (struct row *)free_words;
        if (kept != row)
            memmove(kept, row, words * sizeof *free_words);
        free_words += words;
    }
    report->word_count = (size_t)(free_words - report->words);
}

static struct tick *reshape(const struct step *step, struct tick *tick)
{
    size_t count = tick->report_count;
    size_t needed_bytes = 0;
    tick->report_count = 0;
    for (size_t i = 0; i < count; i++) {
        reshape_report(step, tick->schema, &tick->reports[i]);
        needed_bytes += sizeof(struct report) + tick->reports[i].word_count * sizeof(uint64_t);
        tick->reports[tick->report_count++] = tick->reports[i];
        tick_drop_empty_report(tick);
    }
    /* It may wait in a queue, so it moves if over a fifth of its memory is spare. */
    const struct reshape_options *options = step->state;
    if ((options->sum_per_socket || options->omit_idle_cpus) && tick->size_bytes > needed_bytes + needed_bytes / 4)
        return tick_repack(tick, step->schema, 0);
    return tick_extend(tick, step->schema, 0);
}

const struct step_ops reshape_step = {.open = open_reshape, .apply = reshape, .close = free};
