/* Turns a target's metadata into labels. */
#include "labels.h"

#include <sensor/base/cleanup.h>

static const struct {
    enum scope scope;
    const char *label;
    const char *key;
} copied_labels[] = {
    {SCOPE_TARGET, "container", "container_name"},
    {SCOPE_TARGET, "pod", "pod_name"},
    {SCOPE_TARGET, "namespace", "namespace"},
    {SCOPE_TARGET, "unit", "unit"},
    {SCOPE_TARGET, "vm", "vm_name"},
    {SCOPE_TARGET, "job_id", "job_id"},
    {SCOPE_NAMESPACE, "namespace", "namespace"},
    {SCOPE_CONTAINER, "container_name", "container_name"},
    {SCOPE_CONTAINER, "pod_id", "pod_uid"},
    {SCOPE_POD, "pod_id", "pod_uid"},
    {SCOPE_POD, "pod_name", "pod_name"},
    {SCOPE_POD, "pod_namespace", "namespace"},
    {SCOPE_VM, "vm_name", "vm_name"},
};

/* The runtimes that Kepler calls otherwise. */
static const struct {
    enum scope scope;
    const char *ours;
    const char *keplers;
} kepler_runtimes[] = {
    {SCOPE_CONTAINER, "cri-o", "crio"},
    {SCOPE_VM, "libvirt", "kvm"},
    {SCOPE_VM, "proxmox", "kvm"},
    {SCOPE_VM, "vmspawn", "kvm"},
};

void prometheus_add_label(struct buffer *out, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(out, "%s=\"", name);
    /* Values are printable text, so there is no newline to escape. */
    for (; *value; value++) {
        if (*value == '"' || *value == '\\')
            buffer_add_char(out, '\\');
        buffer_add_char(out, *value);
    }
    buffer_add_text(out, "\",");
}

void prometheus_end_labels(struct buffer *out)
{
    if (out->failed)
        return;
    if (out->data[out->length - 1] == ',')
        out->data[out->length - 1] = '}';
    else
        out->length--;
}

/* Prometheus takes an empty label for none, so two sets must not differ by that alone. */
static const char *value_or(const struct target *target, const char *key, const char *otherwise)
{
    const char *value = metadata_get(&target->metadata, key);
    return value && *value ? value : otherwise;
}

static const char *kepler_runtime(enum scope scope, const struct target *target)
{
    const char *runtime = value_or(target, "runtime", value_or(target, "pod_uid", NULL) ? "kubernetes" : "unknown");
    for (size_t i = 0; i < COUNT_OF(kepler_runtimes); i++)
        if (kepler_runtimes[i].scope == scope && strcmp(runtime, kepler_runtimes[i].ours) == 0)
            return kepler_runtimes[i].keplers;
    return scope == SCOPE_VM ? "unknown" : runtime;
}

static void add_from_metadata(const struct config *config, enum scope scope, const struct target *target,
                              struct buffer *out)
{
    for (size_t i = 0; i < COUNT_OF(copied_labels); i++)
        if (copied_labels[i].scope == scope)
            prometheus_add_label(out, copied_labels[i].label, value_or(target, copied_labels[i].key, NULL));
    const struct total_config *total = scope >= SCOPE_TOTAL ? &config->http.totals[scope - SCOPE_TOTAL] : NULL;
    for (size_t i = 0; total && i < total->keys.count; i++)
        prometheus_add_label(out, total->labels.items[i], value_or(target, total->keys.items[i], NULL));
}

/* NULL for a set that its labels alone tell apart. */
static const char *identity_of(enum scope scope, const struct target *target)
{
    switch (scope) {
    case SCOPE_TARGET:
        return target->spec.name;
    case SCOPE_CONTAINER:
        return target->spec.kind == TARGET_CONTAINER ? value_or(target, "container_id", target->spec.name) : NULL;
    case SCOPE_VM:
        return target->spec.kind == TARGET_VM ? value_or(target, "vm_name", target->spec.name) : NULL;
    case SCOPE_POD:
        return value_or(target, "pod_uid", NULL);
    default:
        return NULL;
    }
}

const char *labels_key_of(const struct config *config, enum scope scope, const struct target *target,
                          struct buffer *scratch)
{
    const char *identity = identity_of(scope, target);
    if (identity || (scope_has_state(scope) && !(scope == SCOPE_POD && value_or(target, "pod_name", NULL))))
        return identity;
    buffer_clear(scratch);
    add_from_metadata(config, scope, target, scratch);
    return scratch->length ? buffer_text(scratch) : NULL;
}

void labels_add(const struct config *config, enum scope scope, const struct target *target, struct buffer *out)
{
    if (scope == SCOPE_TARGET) {
        prometheus_add_label(out, "target", target->spec.name);
        prometheus_add_label(out, "kind", target_kind_name(target->spec.kind));
    } else if (scope == SCOPE_CONTAINER || scope == SCOPE_VM) {
        prometheus_add_label(out, scope == SCOPE_VM ? "vm_id" : "container_id", identity_of(scope, target));
        prometheus_add_label(out, scope == SCOPE_VM ? "hypervisor" : "runtime", kepler_runtime(scope, target));
    } else if (scope >= SCOPE_TOTAL) {
        prometheus_add_label(out, "by", config->http.totals[scope - SCOPE_TOTAL].name);
    }
    add_from_metadata(config, scope, target, out);
}
