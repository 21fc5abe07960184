/* Makes targets, with their names escaped once. */
#include <sensor/data/target.h>

#include <sensor/base/text.h>

#include <stdlib.h>
#include <string.h>

static char *escaped(void (*add)(struct buffer *, const char *), const char *text)
{
    struct buffer out = {0};
    add(&out, text);
    return buffer_take_text(&out);
}

static char *metadata_as_json(const struct metadata *metadata)
{
    struct buffer out = {0};
    buffer_add_char(&out, '{');
    for (size_t i = 0; i < metadata->count; i++) {
        if (i)
            buffer_add_char(&out, ',');
        text_add_json(&out, metadata->pairs[i].key);
        buffer_add_char(&out, ':');
        text_add_json(&out, metadata->pairs[i].value);
    }
    buffer_add_char(&out, '}');
    return buffer_take_text(&out);
}

static void target_free(struct target *target)
{
    free((char *)target->spec.path);
    free((char *)target->spec.name);
    metadata_clear(&target->metadata);
    free(target->name_json);
    free(target->name_csv);
    free(target->metadata_json);
    free(target);
}

struct target *target_new(const struct target_spec *spec, const struct metadata *metadata)
{
    struct target *target = calloc(1, sizeof *target);
    if (!target)
        return NULL;
    atomic_init(&target->references, 1);
    target->spec = *spec;
    target->spec.path = strdup(spec->path);
    target->spec.name = text_printable(spec->name ? spec->name : spec->path);
    if (target->spec.path && target->spec.name && (!metadata || metadata_merge(&target->metadata, metadata))) {
        target->name_json = escaped(text_add_json, target->spec.name);
        target->name_csv = escaped(text_add_csv, target->spec.name);
        target->metadata_json = metadata_as_json(&target->metadata);
    }
    if (target->name_json && target->name_csv && target->metadata_json)
        return target;
    target_free(target);
    return NULL;
}

struct target *target_ref(struct target *target)
{
    atomic_fetch_add_explicit(&target->references, 1, memory_order_relaxed);
    return target;
}

void target_unref(struct target *target)
{
    if (target && atomic_fetch_sub(&target->references, 1) == 1)
        target_free(target);
}

const char *target_kind_name(enum target_kind kind)
{
    static const char *const names[] = {
        [TARGET_MACHINE] = "machine", [TARGET_CONTAINER] = "container", [TARGET_VM] = "vm",
        [TARGET_JOB] = "job",         [TARGET_UNIT] = "unit",           [TARGET_CGROUP] = "cgroup",
    };
    return names[kind];
}
