/* Makes ticks from a seed, and compares them. */
#include "made_ticks.h"

#include <stdio.h>
#include <string.h>

struct schema *make_schema(const char *sensor, size_t event_count)
{
    struct schema *schema = schema_new(sensor);
    for (size_t g = 0; g < 2; g++) {
        struct schema_group *group = schema_add_group(schema, g ? "second.group" : "core", false);
        schema_add_times(group);
        for (size_t e = 0; e < event_count + g; e++) {
            char name[32];
            snprintf(name, sizeof name, "event.%zu", e);
            schema_add_column(group, column_new(name, ROLE_NONE, DOMAIN_NONE));
        }
    }
    return schema;
}

struct target *make_target(size_t number)
{
    char path[32];
    snprintf(path, sizeof path, "/%06zu \"\xff\"", number);
    auto_metadata struct metadata metadata = {0};
    if (number % 2)
        metadata_set(&metadata, "label_app.kubernetes.io/name", path);
    return target_new(&(struct target_spec){.path = path, .kind = TARGET_CONTAINER}, &metadata);
}

struct tick *make_tick(struct schema *schema, struct target **targets, size_t target_count, unsigned cpus,
                       int64_t timestamp_ms)
{
    uint64_t seed = (uint64_t)timestamp_ms;
    struct tick *tick =
        tick_new(schema, target_count, target_count * cpus * (row_words(schema, 0) + row_words(schema, 1)));
    tick->timestamp_ms = timestamp_ms;
    tick->interval_ns = random_below(&seed, UINT32_MAX);
    tick->irregular = timestamp_ms % 2;
    for (size_t t = 0; t < target_count; t++) {
        tick_add_report(tick, targets[t]);
        for (size_t g = t % 2; g < 2; g++) {
            for (unsigned cpu = 0; cpu < cpus; cpu++) {
                uint64_t *values = tick_add_row(tick, g, 2 * cpu / cpus, cpu);
                for (size_t c = 0; c < schema->groups[g].column_count; c++) {
                    uint64_t shift = 1 + random_below(&seed, 63);
                    values[c] = random_next(&seed) >> shift;
                }
            }
        }
    }
    return tick;
}

void assert_same_reports(const struct tick *a, const struct tick *b)
{
    assert_int_equal(a->timestamp_ms, b->timestamp_ms);
    assert_string_equal(a->schema->sensor, b->schema->sensor);
    assert_int_equal(a->report_count, b->report_count);
    for (size_t i = 0; i < a->report_count; i++) {
        assert_string_equal(a->reports[i].target->spec.name, b->reports[i].target->spec.name);
        assert_string_equal(a->reports[i].target->metadata_json, b->reports[i].target->metadata_json);
        assert_int_equal(a->reports[i].word_count, b->reports[i].word_count);
        assert_true(memcmp(a->reports[i].words, b->reports[i].words, a->reports[i].word_count * sizeof(uint64_t)) == 0);
    }
    for (size_t g = 0; g < a->schema->group_count; g++) {
        assert_string_equal(a->schema->groups[g].name, b->schema->groups[g].name);
        assert_int_equal(a->schema->groups[g].column_count, b->schema->groups[g].column_count);
        for (size_t c = 0; c < a->schema->groups[g].column_count; c++)
            assert_string_equal(a->schema->groups[g].columns[c].name, b->schema->groups[g].columns[c].name);
    }
}
