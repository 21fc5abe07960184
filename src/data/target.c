/* Makes targets, each in one allocation, with their names escaped once. */
#include <sensor/data/target.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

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

/* Where a target's strings go. With no room yet, it only measures them. */
struct packer {
    char *room;
    size_t size;
};

static char *pack(struct packer *packer, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = packer->room ? memcpy(packer->room + packer->size, text, size) : NULL;
    packer->size += size;
    return copy;
}

/* What the encoders read comes first. A name is mostly the path, and needs no escaping, so the three share. */
static void pack_strings(struct packer *packer, struct target *to, const struct target *from)
{
    const char *name = from->spec.name;
    to->name_csv = pack(packer, from->name_csv);
    to->spec.name = strcmp(name, from->name_csv) == 0 ? to->name_csv : pack(packer, name);
    to->name_json = pack(packer, from->name_json);
    to->metadata_json = pack(packer, from->metadata_json);
    to->spec.path = strcmp(name, from->spec.path) == 0 ? to->spec.name : pack(packer, from->spec.path);
    for (size_t i = 0; i < from->metadata.count; i++) {
        struct metadata_pair pair = {pack(packer, from->metadata.pairs[i].key),
                                     pack(packer, from->metadata.pairs[i].value)};
        if (packer->room)
            to->metadata.pairs[i] = pair;
    }
}

static struct target *copy(const struct target *draft)
{
    struct packer measure = {0};
    pack_strings(&measure, &(struct target){0}, draft);
    size_t count = draft->metadata.count;
    size_t pairs_at = roundup(sizeof *draft + measure.size, _Alignof(struct metadata_pair));
    struct target *target = malloc(pairs_at + count * sizeof(struct metadata_pair));
    if (!target)
        return NULL;
    *target = (struct target){1, draft->spec, .metadata = {(void *)((char *)target + pairs_at), count}};
    pack_strings(&(struct packer){.room = (char *)(target + 1)}, target, draft);
    return target;
}

struct target *target_new(const struct target_spec *spec, const struct metadata *metadata)
{
    struct target draft = {.spec = *spec, .metadata = metadata ? *metadata : (struct metadata){0}};
    auto_free char *name = text_printable(spec->name ? spec->name : spec->path);
    if (!name)
        return NULL;
    draft.spec.name = name;
    auto_free char *name_json = draft.name_json = escaped(text_add_json, name);
    auto_free char *name_csv = draft.name_csv = escaped(text_add_csv, name);
    auto_free char *metadata_json = draft.metadata_json = metadata_as_json(&draft.metadata);
    return name_json && name_csv && metadata_json ? copy(&draft) : NULL;
}

struct target *target_ref(struct target *target)
{
    atomic_fetch_add_explicit(&target->references, 1, memory_order_relaxed);
    return target;
}

void target_unref(struct target *target)
{
    if (target && atomic_fetch_sub(&target->references, 1) == 1)
        free(target);
}

const char *target_kind_name(enum target_kind kind)
{
    static const char *const names[] = {
        [TARGET_MACHINE] = "machine", [TARGET_CONTAINER] = "container", [TARGET_VM] = "vm",
        [TARGET_JOB] = "job",         [TARGET_UNIT] = "unit",           [TARGET_CGROUP] = "cgroup",
    };
    return names[kind];
}
