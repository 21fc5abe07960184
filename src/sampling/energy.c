/* Attributes energy, in integers, so that the parts add up to the measured whole exactly. */
#include "energy.h"

#include "reading.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>

#include <string.h>
#include <sys/param.h>

#define UJ_PER_J 1000000U
#define RAPL_UNIT_BITS 32U

enum total_column {
    MEASURED,
    IDLE,
    UNATTRIBUTED,
    TOTAL_COLUMNS
};

struct socket_energy {
    uint16_t id;
    uint32_t lowest_cpu;
    bool measured; /* in this tick, in some domain; the others hold 0 */
    uint64_t total_uj[DOMAIN_COUNT][TOTAL_COLUMNS];
    uint32_t fraction[DOMAIN_COUNT];               /* of a microjoule, carried from tick to tick */
    __uint128_t unmeasured_activity[DOMAIN_COUNT]; /* of the ticks since the domain's last reading */
};

struct energy {
    struct energy_setup setup;
    size_t target_group;
    size_t total_group;
    const struct idle_power *idle[DOMAIN_COUNT];
    struct socket_energy *sockets; /* by id */
    size_t socket_count;
    size_t target_count;
    uint64_t *shares; /* by target, socket and domain: first activity, then microjoules */
    size_t share_capacity;
};

static bool add_group(struct energy *energy, bool system, size_t *index)
{
    static const enum role parts[TOTAL_COLUMNS] = {ROLE_ENERGY, ROLE_IDLE_ENERGY, ROLE_UNATTRIBUTED_ENERGY};
    *index = energy->setup.schema->group_count;
    struct schema_group *group =
        schema_add_group(energy->setup.schema, system ? GROUP_ENERGY_TOTAL : GROUP_ENERGY, system);
    for (size_t d = 0; group && d < energy->setup.input_count; d++) {
        for (size_t part = 0; part < (system ? TOTAL_COLUMNS : 1); part++) {
            char name[64];
            if (!schema_add_column(group, column_of_energy(name, parts[part], energy->setup.inputs[d].domain)))
                return false;
        }
    }
    return group != NULL;
}

/* Sockets are only ever added: one whose CPUs were all offline shows up later. */
static struct socket_energy *socket_of(struct energy *energy, uint16_t id)
{
    size_t at = 0;
    while (at < energy->socket_count && energy->sockets[at].id < id)
        at++;
    struct socket_energy *socket = &energy->sockets[at];
    if (at == energy->socket_count || socket->id != id) {
        memmove(socket + 1, socket, (energy->socket_count++ - at) * sizeof *socket);
        *socket = (struct socket_energy){.id = id, .lowest_cpu = UINT32_MAX};
        /* Rounds to the nearest, so that whole microjoules from powercap come back from RAPL's unit as they were. */
        for (size_t d = 0; d < DOMAIN_COUNT; d++)
            socket->fraction[d] = 1U << (RAPL_UNIT_BITS - 1);
    }
    return socket;
}

static bool match_idle_power(struct energy *energy, struct error *err)
{
    const struct config *config = energy->setup.config;
    for (size_t d = 0; d < energy->setup.input_count; d++) {
        enum domain domain = energy->setup.inputs[d].domain;
        const struct idle_power *idle = &config->idle[domain];
        if (idle->by_socket && idle->count != energy->socket_count)
            return error_set(err, STATUS_UNSUPPORTED,
                             "idle_watts.%s lists %zu sockets, and this machine has %zu; run `sensor calibrate` on it",
                             energy_domains[domain].name, idle->count, energy->socket_count);
        energy->idle[d] = idle;
    }
    return true;
}

static bool init(struct energy *energy, struct error *err)
{
    const struct layout *layout = energy->setup.system_layout;
    energy->sockets = calloc(layout->slot_count + 1, sizeof *energy->sockets);
    if (!energy->sockets || !add_group(energy, false, &energy->target_group) ||
        !add_group(energy, true, &energy->total_group))
        return error_no_memory(err);
    for (size_t i = 0; i < layout->slot_count; i++)
        if (layout->slots[i].group == energy->setup.inputs[0].measured.group)
            socket_of(energy, layout->slots[i].socket);
    return match_idle_power(energy, err);
}

struct energy *energy_new(const struct energy_setup *setup, struct error *err)
{
    struct energy *energy = calloc(1, sizeof *energy);
    if (!energy) {
        error_no_memory(err);
        return NULL;
    }
    energy->setup = *setup;
    if (init(energy, err))
        return energy;
    energy_free(energy);
    return NULL;
}

void energy_free(struct energy *energy)
{
    if (!energy)
        return;
    free(energy->sockets);
    free(energy->shares);
    free(energy);
}

/* Converts each socket's RAPL readings, and finds its lowest CPU. */
static void measure(struct energy *energy, const struct reading *machine)
{
    for (size_t s = 0; s < energy->socket_count; s++) {
        energy->sockets[s].measured = false;
        memset(energy->sockets[s].total_uj, 0, sizeof energy->sockets[s].total_uj);
        energy->sockets[s].lowest_cpu = UINT32_MAX;
    }
    const struct layout *layout = energy->setup.system_layout;
    for (const struct slot *slot = layout->slots; slot < layout->slots + layout->slot_count; slot++) {
        if (!machine->present[slot->index])
            continue;
        struct socket_energy *socket = socket_of(energy, slot->socket);
        socket->lowest_cpu = MIN(socket->lowest_cpu, slot->cpu);
        for (size_t d = 0; d < energy->setup.input_count; d++) {
            struct column_ref measured = energy->setup.inputs[d].measured;
            if (measured.group != slot->group)
                continue;
            __uint128_t exact =
                (__uint128_t)machine->values[slot->offset + (size_t)measured.column] * UJ_PER_J + socket->fraction[d];
            socket->total_uj[d][MEASURED] = (uint64_t)(exact >> RAPL_UNIT_BITS);
            socket->fraction[d] = (uint32_t)exact;
            socket->measured = true;
        }
    }
}

/* One column summed over a socket's CPUs, each scaled for the time that it was multiplexed out. */
static uint64_t activity(const struct reading *reading, const struct slot *first, const struct slot *end, int column)
{
    uint64_t sum = 0;
    for (const struct slot *slot = first; slot < end; slot++)
        if (reading->present[slot->index])
            sum += entry_scaled(reading->values + slot->offset, (size_t)column);
    return sum;
}

/* The slots of one group on one socket, which lie together. */
static const struct slot *find_slots(const struct layout *layout, int group, uint16_t socket, const struct slot **end)
{
    const struct slot *last = layout->slots + layout->slot_count;
    const struct slot *first = layout->slots;
    while (first < last && (first->group != group || first->socket != socket))
        first++;
    for (*end = first; *end < last && (*end)->group == group && (*end)->socket == socket;)
        (*end)++;
    return first;
}

static uint64_t idle_uw(const struct energy *energy, size_t domain, size_t socket)
{
    const struct idle_power *idle = energy->idle[domain];
    if (!idle->count)
        return 0;
    if (idle->by_socket)
        return socket < idle->count ? idle->power_uw[socket] : 0;
    return idle->power_uw[0] / energy->socket_count;
}

static uint64_t *share_of(const struct energy *energy, size_t target, size_t socket)
{
    return energy->shares + (target * energy->socket_count + socket) * energy->setup.input_count;
}

/*
 * A reading that comes late also covers earlier ticks, in which other work ran. This tick's targets get no more of it
 * than their tick's part, by time and by activity; the rest is unattributed.
 */
static uint64_t part_of_tick(uint64_t active_uj, uint64_t covered_ns, uint64_t interval_ns, __uint128_t activity,
                             __uint128_t earlier_activity)
{
    if (covered_ns <= interval_ns || !activity)
        return active_uj;
    double part =
        MIN((double)interval_ns / (double)covered_ns, (double)activity / (double)(activity + earlier_activity));
    return MIN(active_uj, (uint64_t)((double)active_uj * part));
}

static void split(struct energy *energy, size_t s, size_t d, const struct energy_period *period)
{
    const struct energy_input *input = &energy->setup.inputs[d];
    struct socket_energy *socket = &energy->sockets[s];
    const struct energy_gap *gap = energy_gap_find(period->gaps, period->gap_count, input->domain, socket->id);
    uint64_t covered_ns = gap ? gap->covered_ns : period->interval_ns;
    uint64_t *total_uj = socket->total_uj[d];
    total_uj[IDLE] = (uint64_t)MIN(total_uj[MEASURED], (__uint128_t)idle_uw(energy, d, s) * covered_ns / NS_PER_S);
    total_uj[UNATTRIBUTED] = total_uj[MEASURED] - total_uj[IDLE];

    const struct slot *end = NULL;
    const struct slot *first = find_slots(energy->setup.cgroup_layout, input->target.group, socket->id, &end);
    __uint128_t whole = 0;
    for (size_t t = 0; t < energy->target_count; t++)
        whole += share_of(energy, t, s)[d] = activity(period->targets[t], first, end, input->target.column);
    first = find_slots(energy->setup.system_layout, input->machine.group, socket->id, &end);
    uint64_t of_machine = activity(period->machine, first, end, input->machine.column);
    whole = MAX(whole, of_machine);

    uint64_t divided_uj =
        part_of_tick(total_uj[UNATTRIBUTED], covered_ns, period->interval_ns, whole, socket->unmeasured_activity[d]);
    socket->unmeasured_activity[d] = covered_ns ? 0 : socket->unmeasured_activity[d] + whole;
    for (size_t t = 0; whole && t < energy->target_count; t++) {
        uint64_t *share = &share_of(energy, t, s)[d];
        if (*share)
            *share = (uint64_t)((__uint128_t)divided_uj * *share / whole);
        total_uj[UNATTRIBUTED] -= *share;
    }
}

bool energy_attribute(struct energy *energy, const struct energy_period *period)
{
    measure(energy, period->machine);
    size_t needed = period->target_count * energy->socket_count * energy->setup.input_count;
    if (needed > energy->share_capacity) {
        uint64_t *shares = reallocarray(energy->shares, needed * 2, sizeof *shares);
        if (!shares)
            return false;
        energy->shares = shares;
        energy->share_capacity = needed * 2;
    }
    energy->target_count = period->target_count;
    for (size_t s = 0; s < energy->socket_count; s++)
        for (size_t d = 0; d < energy->setup.input_count; d++)
            split(energy, s, d, period);
    return true;
}

size_t energy_word_count(const struct energy *energy)
{
    const struct schema *schema = energy->setup.schema;
    return energy->socket_count *
           (energy->target_count * row_words(schema, energy->target_group) + row_words(schema, energy->total_group));
}

void energy_add_target_rows(const struct energy *energy, size_t target, struct tick *tick)
{
    for (size_t s = 0; s < energy->socket_count; s++) {
        const struct socket_energy *socket = &energy->sockets[s];
        if (socket->measured)
            memcpy(tick_add_row(tick, energy->target_group, socket->id, socket->lowest_cpu),
                   share_of(energy, target, s), energy->setup.input_count * sizeof(uint64_t));
    }
}

void energy_add_total_rows(const struct energy *energy, struct tick *tick)
{
    for (size_t s = 0; s < energy->socket_count; s++) {
        const struct socket_energy *socket = &energy->sockets[s];
        if (socket->measured)
            memcpy(tick_add_row(tick, energy->total_group, socket->id, socket->lowest_cpu), socket->total_uj,
                   energy->setup.input_count * sizeof socket->total_uj[0]);
    }
}

json_object *energy_describe(const struct energy *energy)
{
    json_object *domains = json_object_new_object();
    for (size_t d = 0; d < energy->setup.input_count; d++) {
        json_object *idle = json_object_new_array();
        for (size_t s = 0; s < energy->socket_count; s++)
            json_append(idle, json_object_new_uint64(idle_uw(energy, d, s)));
        json_object *domain = json_object_new_object();
        json_set_text(domain, "basis", energy->setup.inputs[d].basis);
        json_set(domain, "idle_uw_by_socket", idle);
        json_set(domains, energy_domains[energy->setup.inputs[d].domain].name, domain);
    }
    json_object *description = json_object_new_object();
    json_set(description, "estimated", json_object_new_boolean(true));
    json_set_text(description, "unit", "uJ");
    json_set_text(description, "method",
                  "per socket and domain: (measured - idle) * target's activity / max(machine's, all targets')");
    json_set(description, "domains", domains);
    return description;
}
