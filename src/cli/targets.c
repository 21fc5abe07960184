/* sensor targets: what would be monitored, and by which rule. */
#include "commands.h"

#include <sensor/analysis/table.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/discovery/discovery.h>

#include <string.h>

static const char help[] = "Usage: sensor targets [-c FILE] [--json]\n"
                           "\n"
                           "Lists the cgroups that would be monitored now, and the rule that takes each.\n"
                           "One that encloses others is reported less them, if that needs no multiplexing.\n"
                           "\n"
                           "  --json    a JSON list, with each target's metadata\n";

struct listing {
    const struct target **targets;
    size_t count;
};

static void collect(void *context, struct target *target)
{
    buffer_add(context, (const void *)&target, sizeof(struct target *));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const struct target *const *)a)->spec.name, (*(const struct target *const *)b)->spec.name);
}

static void format_json(struct listing listing, struct buffer *out)
{
    buffer_add_char(out, '[');
    for (size_t i = 0; i < listing.count; i++) {
        const struct target *target = listing.targets[i];
        auto_free char *path = text_printable(target->spec.path);
        out->failed |= !path;
        buffer_printf(out, "%s\n  {\"target\":%s,\"path\":", i ? "," : "", target->name_json);
        text_add_json(out, path ? path : "");
        buffer_printf(out, ",\"fallback\":%s,\"encloses\":%s,\"metadata\":%s}",
                      target->spec.fallback ? "true" : "false", target->spec.encloses ? "true" : "false",
                      target->metadata_json);
    }
    buffer_add_text(out, listing.count ? "\n]\n" : "]\n");
}

/* What its owner calls it. */
static const char *familiar_name(const struct target *target)
{
    static const char *const keys[] = {
        [TARGET_CONTAINER] = "container_name",
        [TARGET_VM] = "vm_name",
        [TARGET_JOB] = "job_id",
        [TARGET_UNIT] = "unit",
        [TARGET_CGROUP] = NULL,
    };
    const char *name = keys[target->spec.kind] ? metadata_get(&target->metadata, keys[target->spec.kind]) : NULL;
    return name ? name : "-";
}

static void format_table(struct listing listing, struct buffer *out)
{
    static const char *const titles[] = {"KIND", "RULE", "NAME", "ENCLOSES", "TARGET"};
    auto_table struct table table = {0};
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        table_add_column(&table, titles[i], false);
    for (size_t i = 0; i < listing.count; i++) {
        const struct target *target = listing.targets[i];
        table_add(&table, target_kind_name(target->spec.kind));
        table_add(&table, metadata_get(&target->metadata, "rule"));
        table_add(&table, familiar_name(target));
        table_add(&table, target->spec.encloses ? "yes" : "-");
        table_add(&table, target->spec.name);
    }
    /* Never cut, so that a path can be copied into `sensor explain`. */
    table_render(&table, 0, out);
}

static bool print_targets(const struct snapshot *snapshot, bool json, struct error *err)
{
    auto_buffer struct buffer found = {0};
    snapshot_visit(snapshot, collect, &found);
    struct listing listing = {(const struct target **)found.data, found.length / sizeof(struct target *)};
    if (listing.count)
        qsort((void *)listing.targets, listing.count, sizeof(struct target *), compare_names);
    auto_buffer struct buffer out = {0};
    (json ? format_json : format_table)(listing, &out);
    if (found.failed || !buffer_text(&out))
        return error_no_memory(err);
    return (fputs(out.data, stdout) >= 0 && fflush(stdout) == 0) ||
           error_set_errno(err, STATUS_FAILED, "cannot write to standard output");
}

int command_targets(int argc, char **argv)
{
    bool json = false;
    const struct command_flag flags[] = {{.name = "json", .given = &json}};
    const struct command_syntax syntax = {help, flags, COUNT_OF(flags),
                                          .common = FLAGS_CONFIG | FLAGS_BASEPATH | FLAGS_LABEL};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_begin(&invocation, argc, argv, &syntax, &status))
        return status;

    struct error err;
    struct hierarchy hierarchy;
    if (!hierarchy_find(invocation.config->cgroup_basepath, &hierarchy, &err))
        return log_failure(&err);
    struct snapshot *snapshot = snapshot_take(invocation.config, &hierarchy, &err);
    bool printed = snapshot && print_targets(snapshot, json, &err);
    snapshot_free(snapshot);
    return printed ? STATUS_OK : log_failure(&err);
}
