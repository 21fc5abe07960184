/* Does for another program's targets what discovery and sampling do for ours. */
#include "bare_targets.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>
#include <sensor/discovery/discovery.h>

#include <sys/param.h>

static bool is_bare(const struct target *target)
{
    return target->spec.kind != TARGET_MACHINE && !target->metadata.count;
}

static int compare_with_name(const void *name, const void *report)
{
    return strcmp(name, ((const struct report *)report)->target->spec.name);
}

static const struct report *nearest_above(const struct tick *tick, const struct report *report)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", report->target->spec.name);
    for (char *slash = NULL; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        const struct report *found = bsearch(*path ? path : "/", tick->reports, (size_t)(report - tick->reports),
                                             sizeof *report, compare_with_name);
        if (found && is_bare(found->target))
            return found;
    }
    return NULL;
}

/* Where the counters were multiplexed, the inner counts are first brought to the share of time that the outer ran. */
static void subtract_entry(const struct schema_group *group, uint64_t *outer, const uint64_t *inner)
{
    bool timed = group->column_count > COLUMN_FIRST_EVENT && column_is_time(&group->columns[COLUMN_TIME_RUNNING]);
    uint64_t enabled_ns = timed ? outer[COLUMN_TIME_ENABLED] : 0;
    uint64_t running_ns = timed ? outer[COLUMN_TIME_RUNNING] : 0;
    for (size_t c = 0; c < group->column_count; c++) {
        uint64_t part = inner[c];
        if (timed && c != COLUMN_TIME_ENABLED) {
            part = c == COLUMN_TIME_RUNNING ? inner[COLUMN_TIME_ENABLED] : entry_scaled(inner, c);
            if (running_ns < enabled_ns)
                part = (uint64_t)((__uint128_t)part * running_ns / enabled_ns);
        }
        if (group->columns[c].adds_over_cgroups)
            outer[c] -= MIN(outer[c], part);
    }
}

static void subtract_report(const struct schema *schema, const struct report *outer, const struct report *inner)
{
    const struct row *part = (const struct row *)inner->words;
    const struct row *end = (const struct row *)(inner->words + inner->word_count);
    report_for_each_row (schema, outer, row) {
        while (part < end && row_place(part) < row_place(row))
            part = row_next(schema, part);
        if (part < end && row_place(part) == row_place(row))
            subtract_entry(&schema->groups[row->group], (uint64_t *)row->values, part->values);
    }
}

/* A cgroup sorts before its descendants, so its counts are still whole when they are taken out of the one above it. */
bool bare_targets_separate(struct tick *tick)
{
    bool nested = false;
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        const struct report *outer = is_bare(report->target) ? nearest_above(tick, report) : NULL;
        if (outer)
            subtract_report(tick->schema, outer, report);
        nested |= outer != NULL;
    }
    return nested;
}

static void release_target(void **target)
{
    target_unref(steal(*target));
}

zhashx_t *bare_targets_table(void)
{
    zhashx_t *table = zhashx_new();
    zhashx_set_destructor(table, release_target);
    return table;
}

/* hwpc-sensor leaves out the leading slash if its base path ends in one. */
static struct target *describe(const struct target *bare, const struct rule_set *rules)
{
    auto_free char *path = text_format("%s%s", *bare->spec.name == '/' ? "" : "/", bare->spec.name);
    auto_metadata struct metadata metadata = {0};
    return path && path_describe(rules, path, &metadata) ? target_new(&bare->spec, &metadata) : NULL;
}

bool bare_targets_describe(struct tick *tick, const struct rule_set *rules, zhashx_t *described)
{
    for (struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        if (!is_bare(report->target))
            continue;
        struct target *target = zhashx_lookup(described, report->target->spec.name);
        if (!target && (target = describe(report->target, rules)))
            zhashx_insert(described, target->spec.name, target);
        if (!target)
            return false;
        target_unref(report->target);
        report->target = target_ref(target);
    }
    return true;
}
