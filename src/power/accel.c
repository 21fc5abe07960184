/* Divides each GPU's energy by its use, in integers, so that the parts add up to the measured whole exactly. */
#include <sensor/power/accel.h>

#include <sensor/base/buffer.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/config/config.h>

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A counter that stands still for longer is not just between two of its steps. */
#define MAX_STILL_NS NS_PER_S

enum {
    MAX_CARRIED = 1024
};

static const enum role total_roles[] = {ROLE_ENERGY, ROLE_IDLE_ENERGY, ROLE_UNATTRIBUTED_ENERGY};

struct use {
    uint64_t elapsed_ns;
    uint64_t known_ns;
    uint64_t busy_ns; /* of all processes */
};

struct carried_use {
    struct target *target;
    uint64_t busy_ns;
};

struct device {
    uint64_t idle_uw;
    bool measured; /* in this tick */
    uint64_t energy_uj;
    uint64_t idle_uj;
    uint64_t unattributed_uj;
    struct use use;
    uint64_t still_ns; /* what its readings of 0 have covered since the last step */

    /* Of the ticks since its last reading, which a late reading covers too. */
    uint64_t slack_ns; /* the length of the tick that had that reading, somewhere in which it was taken */
    struct use unmeasured;
    size_t carried_count;
    struct carried_use *carried;
};

struct accel {
    struct column_ref energy;
    struct column_ref known;
    struct column_ref busy[2]; /* of a target, and of `all` */
    size_t first_group;        /* of those that it adds */
    struct buffer shares;      /* by report and device: first the busy time, and then the energy */
    size_t count;
    struct device devices[];
};

static struct column_ref find_input(const struct schema *schema, bool system, enum role role)
{
    for (size_t g = 0; g < schema->group_count; g++)
        for (size_t c = 0; schema->groups[g].system == system && c < schema->groups[g].column_count; c++)
            if (schema->groups[g].columns[c].role == role && schema->groups[g].columns[c].domain == DOMAIN_ACCEL)
                return (struct column_ref){(int)g, (int)c};
    return (struct column_ref){-1, -1};
}

static bool add_group(struct schema *schema, const char *name, bool system, size_t column_count)
{
    struct schema_group *group = schema_add_group(schema, name, system);
    char title[64];
    for (size_t c = 0; group && c < column_count; c++)
        if (!schema_add_column(group, column_of_energy(title, total_roles[c], DOMAIN_ACCEL)))
            return false;
    return group != NULL;
}

static bool open_accel(struct step *step, const struct step_setup *setup, struct error *err)
{
    const struct schema *from = setup->schema;
    struct column_ref energy = find_input(from, true, ROLE_ENERGY);
    size_t count = setup->device_count;
    if (energy.group < 0 || !count)
        return true;
    const struct idle_power *idle = &setup->config->idle[DOMAIN_ACCEL];
    if (idle->by_socket && idle->count != count)
        return error_set(err, STATUS_UNSUPPORTED,
                         "idle_watts.accel lists %zu GPUs, and this machine has %zu; run `sensor calibrate` on it",
                         idle->count, count);
    struct accel *accel = step->state = allocate(sizeof *accel + count * sizeof *accel->devices, err);
    if (!accel)
        return false;
    *accel = (struct accel){energy,
                            find_input(from, true, ROLE_DEVICE_KNOWN),
                            {find_input(from, false, ROLE_DEVICE_BUSY), find_input(from, true, ROLE_DEVICE_BUSY)},
                            from->group_count,
                            .count = count};
    for (size_t d = 0; idle->count && d < count; d++)
        accel->devices[d].idle_uw = idle->by_socket ? idle->power_uw[d] : idle->power_uw[0] / count;
    if (!(step->schema = schema_copy(from)))
        return error_no_memory(err);
    for (int system = 0; system < 2; system++)
        if (find_input(from, system, ROLE_ENERGY).group >= 0)
            step->schema->groups[find_input(from, system, ROLE_ENERGY).group].internal = true;
    return (add_group(step->schema, GROUP_ENERGY_ACCEL, false, 1) &&
            add_group(step->schema, GROUP_ENERGY_ACCEL_TOTAL, true, sizeof total_roles / sizeof *total_roles)) ||
           error_no_memory(err);
}

static void forget_unmeasured(struct device *device)
{
    for (size_t i = 0; i < device->carried_count; i++)
        target_unref(device->carried[i].target);
    free(device->carried);
    device->carried = NULL;
    device->carried_count = 0;
    device->unmeasured = (struct use){0};
}

static void close_accel(void *state)
{
    struct accel *accel = state;
    for (size_t d = 0; d < accel->count; d++)
        forget_unmeasured(&accel->devices[d]);
    buffer_free(&accel->shares);
    free(accel);
}

static uint64_t *share_of(const struct accel *accel, size_t report, size_t device)
{
    return (uint64_t *)accel->shares.data + report * accel->count + device;
}

static uint64_t add(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static struct use add_uses(struct use a, struct use b)
{
    return (struct use){add(a.elapsed_ns, b.elapsed_ns), add(a.known_ns, b.known_ns), add(a.busy_ns, b.busy_ns)};
}

static void read_report(struct accel *accel, const struct tick *tick, size_t r)
{
    report_for_each_row (tick->schema, &tick->reports[r], row) {
        if (row->socket >= accel->count)
            continue;
        struct device *device = &accel->devices[row->socket];
        if (row->group == accel->busy[false].group)
            *share_of(accel, r, row->socket) = row->values[accel->busy[false].column];
        if (row->group == accel->busy[true].group)
            device->use.busy_ns = row->values[accel->busy[true].column];
        if (row->group == accel->known.group)
            device->use.known_ns = row->values[accel->known.column];
        if (row->group == accel->energy.group) {
            device->measured = true;
            device->energy_uj = row->values[accel->energy.column];
        }
    }
}

static struct carried_use *find_carried(const struct device *device, const struct target *target)
{
    for (size_t i = 0; i < device->carried_count; i++)
        if (strcmp(device->carried[i].target->spec.name, target->spec.name) == 0)
            return &device->carried[i];
    return NULL;
}

/* The use of a target for which there is no room stays in the whole, and so leaves its energy unattributed. */
static void carry(struct accel *accel, const struct tick *tick, size_t d)
{
    struct device *device = &accel->devices[d];
    device->unmeasured = add_uses(device->unmeasured, device->use);
    for (size_t r = 0; r < tick->report_count; r++) {
        if (!*share_of(accel, r, d))
            continue;
        struct carried_use *carried = find_carried(device, tick->reports[r].target);
        if (!carried && device->carried_count < MAX_CARRIED &&
            (carried = reallocarray(device->carried, device->carried_count + 1, sizeof *carried))) {
            device->carried = carried;
            carried += device->carried_count++;
            *carried = (struct carried_use){target_ref(tick->reports[r].target), 0};
        }
        if (carried)
            carried->busy_ns = add(carried->busy_ns, *share_of(accel, r, d));
    }
}

/*
 * A late reading is divided by the use of all the ticks that it covers. Where those are not just the ticks that had no
 * reading, the use is known for this tick alone.
 */
static struct use use_covered(struct accel *accel, const struct tick *tick, size_t d, uint64_t covered_ns)
{
    const struct device *device = &accel->devices[d];
    struct use use = device->use;
    if (covered_ns <= tick->interval_ns)
        return use;
    struct use whole = add_uses(use, device->unmeasured);
    if (MAX(whole.elapsed_ns, covered_ns) - MIN(whole.elapsed_ns, covered_ns) >
        MAX(tick->interval_ns, device->slack_ns)) {
        use.elapsed_ns = covered_ns;
        return use;
    }
    for (size_t r = 0; r < tick->report_count; r++) {
        const struct carried_use *carried = find_carried(device, tick->reports[r].target);
        *share_of(accel, r, d) = add(*share_of(accel, r, d), carried ? carried->busy_ns : 0);
    }
    return whole;
}

static void divide(struct accel *accel, const struct tick *tick, size_t d)
{
    struct device *device = &accel->devices[d];
    const struct energy_gap *gap = energy_gap_find(tick->gaps, tick->gap_count, DOMAIN_ACCEL, (unsigned)d);
    uint64_t covered_ns = gap ? gap->covered_ns : tick->interval_ns;
    uint64_t idle_ns = add(covered_ns, device->still_ns);
    device->idle_uj = (uint64_t)MIN(device->energy_uj, (__uint128_t)device->idle_uw * idle_ns / NS_PER_S);
    device->still_ns = device->energy_uj ? 0 : MIN(idle_ns, (uint64_t)MAX_STILL_NS);
    device->unattributed_uj = device->energy_uj - device->idle_uj;

    struct use use = device->use = use_covered(accel, tick, d, covered_ns);
    __uint128_t divided_uj = device->unattributed_uj;
    if (use.known_ns < use.elapsed_ns)
        divided_uj = divided_uj * use.known_ns / use.elapsed_ns;
    __uint128_t whole_ns = 0;
    for (size_t r = 0; r < tick->report_count; r++)
        whole_ns += *share_of(accel, r, d);
    whole_ns = MAX(whole_ns, use.busy_ns);
    for (size_t r = 0; whole_ns && r < tick->report_count; r++) {
        uint64_t *share = share_of(accel, r, d);
        *share = use.known_ns ? (uint64_t)(divided_uj * *share / whole_ns) : 0;
        device->unattributed_uj -= *share;
    }
    forget_unmeasured(device);
    device->slack_ns = tick->interval_ns;
}

/* Where the use is not known a target has no entry, as a 0 would say that it did not use the device. */
static void add_rows(const struct accel *accel, struct tick *tick, size_t r)
{
    struct report *report = &tick->reports[r];
    for (unsigned d = 0; d < accel->count; d++) {
        const struct device *device = &accel->devices[d];
        if (device->measured && report->target->spec.kind == TARGET_MACHINE)
            memcpy(report_add_row(tick->schema, report, accel->first_group + 1, d, 0),
                   (uint64_t[]){device->energy_uj, device->idle_uj, device->unattributed_uj}, 3 * sizeof(uint64_t));
        else if (device->measured && device->use.known_ns)
            *report_add_row(tick->schema, report, accel->first_group, d, 0) = *share_of(accel, r, d);
    }
}

static struct tick *apply(const struct step *step, struct tick *tick)
{
    struct accel *accel = step->state;
    size_t size = (tick->report_count + 1) * accel->count * sizeof(uint64_t);
    buffer_clear(&accel->shares);
    if (!buffer_reserve(&accel->shares, size)) {
        tick_unref(tick);
        return NULL;
    }
    memset(accel->shares.data, 0, size);
    for (size_t d = 0; d < accel->count; d++) {
        accel->devices[d].measured = false;
        accel->devices[d].use = (struct use){.elapsed_ns = tick->interval_ns};
    }
    for (size_t r = 0; r < tick->report_count; r++)
        read_report(accel, tick, r);
    for (size_t d = 0; d < accel->count; d++)
        (accel->devices[d].measured ? divide : carry)(accel, tick, d);
    tick = tick_extend(tick, step->schema, accel->count);
    for (size_t r = 0; tick && r < tick->report_count; r++)
        add_rows(accel, tick, r);
    return tick;
}

static json_object *describe(const struct step *step)
{
    const struct accel *accel = step->state;
    json_object *idle = json_object_new_array();
    for (size_t d = 0; d < accel->count; d++)
        json_append(idle, json_object_new_uint64(accel->devices[d].idle_uw));
    json_object *description = json_object_new_object();
    json_set(description, "estimated", json_object_new_boolean(true));
    json_set_text(description, "unit", "uJ");
    json_set_text(description, "attribution", "proportional");
    json_set_text(description, "method", "per device: (measured - idle) * target's busy time / that of all processes");
    json_set(description, "idle_uw_by_device", idle);
    return description;
}

const struct step_ops accel_step = {GROUP_ENERGY_ACCEL, open_accel, apply, describe, close_accel};
