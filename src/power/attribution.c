/* Attributes energy, in integers, so that the parts add up to the measured whole exactly. */
#include <sensor/power/attribution.h>

#include <sensor/base/buffer.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/config/config.h>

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

/* The columns that the attribution of one domain reads. */
struct input {
    enum domain domain;
    struct column_ref meter;   /* on `all`, in 2^-32 J, one entry per socket */
    struct column_ref machine; /* on `all`: the whole machine's activity on each CPU, without idle time */
    struct column_ref target;  /* on cgroups: the same quantity */
};

struct attribution {
    const struct idle_power *idle; /* by domain */
    struct input inputs[DOMAIN_COUNT];
    size_t input_count;
    struct socket_energy *sockets; /* by id */
    size_t socket_count;
    struct buffer shares; /* of uint64_t, by report, socket and input: first activity, then microjoules */
};

static struct column_ref find_input(const struct schema *schema, enum domain domain, bool system, bool meter)
{
    for (size_t g = 0; g < schema->group_count; g++) {
        const struct schema_group *group = &schema->groups[g];
        for (size_t c = 0; group->system == system && c < group->column_count; c++)
            if ((group->columns[c].input_of >> domain & 1) && (group->columns[c].role == ROLE_METER) == meter)
                return (struct column_ref){(int)g, (int)c};
    }
    return (struct column_ref){-1, -1};
}

static bool add_group(const struct attribution *attribution, struct schema *schema, bool system)
{
    static const enum role parts[TOTAL_COLUMNS] = {ROLE_ENERGY, ROLE_IDLE_ENERGY, ROLE_UNATTRIBUTED_ENERGY};
    struct schema_group *group = schema_add_group(schema, system ? GROUP_ENERGY_TOTAL : GROUP_ENERGY, system);
    for (size_t d = 0; group && d < attribution->input_count; d++) {
        for (size_t part = 0; part < (system ? TOTAL_COLUMNS : 1); part++) {
            char name[64];
            if (!schema_add_column(group, column_of_energy(name, parts[part], attribution->inputs[d].domain)))
                return false;
        }
    }
    return group != NULL;
}

/* Sockets are only ever added: one whose CPUs were all offline shows up later. NULL when memory ran out. */
static struct socket_energy *socket_of(struct attribution *attribution, uint16_t id)
{
    size_t at = 0;
    while (at < attribution->socket_count && attribution->sockets[at].id < id)
        at++;
    if (at < attribution->socket_count && attribution->sockets[at].id == id)
        return &attribution->sockets[at];
    struct socket_energy *sockets = reallocarray(attribution->sockets, attribution->socket_count + 1, sizeof *sockets);
    if (!sockets)
        return NULL;
    attribution->sockets = sockets;
    memmove(sockets + at + 1, sockets + at, (attribution->socket_count++ - at) * sizeof *sockets);
    sockets[at] = (struct socket_energy){.id = id, .lowest_cpu = UINT32_MAX};
    /* Rounds to the nearest, so that whole microjoules from powercap come back from RAPL's unit as they were. */
    for (size_t d = 0; d < DOMAIN_COUNT; d++)
        sockets[at].fraction[d] = 1U << (RAPL_UNIT_BITS - 1);
    return &sockets[at];
}

static bool open_attribution(struct step *step, const struct step_setup *setup, struct error *err)
{
    struct attribution *attribution = step->state = calloc(1, sizeof *attribution);
    if (!attribution)
        return error_no_memory(err);
    attribution->idle = setup->config->idle;
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        struct input input = {domain, find_input(setup->schema, domain, true, true),
                              find_input(setup->schema, domain, true, false),
                              find_input(setup->schema, domain, false, false)};
        if (input.meter.group < 0)
            continue;
        const struct idle_power *idle = &attribution->idle[domain];
        if (idle->by_socket && idle->count != setup->socket_count)
            return error_set(err, STATUS_UNSUPPORTED,
                             "idle_watts.%s lists %zu sockets, and this machine has %zu; run `sensor calibrate` on it",
                             energy_domains[domain].name, idle->count, setup->socket_count);
        attribution->inputs[attribution->input_count++] = input;
    }
    if (!attribution->input_count)
        return true;
    for (size_t s = 0; s < setup->socket_count; s++)
        if (!socket_of(attribution, setup->sockets[s]))
            return error_no_memory(err);
    step->schema = schema_copy(setup->schema);
    return (step->schema && add_group(attribution, step->schema, false) &&
            add_group(attribution, step->schema, true)) ||
           error_no_memory(err);
}

static void close_attribution(void *state)
{
    struct attribution *attribution = state;
    free(attribution->sockets);
    buffer_free(&attribution->shares);
    free(attribution);
}

/* Converts each socket's RAPL readings, and finds its lowest CPU. False when memory ran out. */
static bool measure(struct attribution *attribution, const struct schema *schema, const struct report *machine)
{
    for (size_t s = 0; s < attribution->socket_count; s++) {
        attribution->sockets[s].measured = false;
        memset(attribution->sockets[s].total_uj, 0, sizeof attribution->sockets[s].total_uj);
        attribution->sockets[s].lowest_cpu = UINT32_MAX;
    }
    report_for_each_row (schema, machine, row) {
        struct socket_energy *socket = socket_of(attribution, row->socket);
        if (!socket)
            return false;
        socket->lowest_cpu = MIN(socket->lowest_cpu, row->cpu);
        for (size_t d = 0; d < attribution->input_count; d++) {
            struct column_ref meter = attribution->inputs[d].meter;
            if (meter.group != row->group)
                continue;
            __uint128_t exact = (__uint128_t)row->values[meter.column] * UJ_PER_J + socket->fraction[d];
            socket->total_uj[d][MEASURED] = (uint64_t)(exact >> RAPL_UNIT_BITS);
            socket->fraction[d] = (uint32_t)exact;
            socket->measured = true;
        }
    }
    return true;
}

static uint64_t *share_of(const struct attribution *attribution, size_t report, size_t socket)
{
    return (uint64_t *)attribution->shares.data +
           (report * attribution->socket_count + socket) * attribution->input_count;
}

/* Sums one input over each socket's CPUs, each scaled for the time that it was multiplexed out. */
static void sum_activity(const struct attribution *attribution, const struct tick *tick, size_t r, size_t d,
                         struct column_ref activity)
{
    const struct row *row = (const struct row *)tick->reports[r].words;
    const struct row *end = (const struct row *)(tick->reports[r].words + tick->reports[r].word_count);
    while (row < end && row->group < activity.group)
        row = row_next(tick->schema, row);
    for (size_t s = 0; s < attribution->socket_count; s++) {
        uint16_t id = attribution->sockets[s].id;
        uint64_t sum = 0;
        for (; row < end && row->group == activity.group && row->socket <= id; row = row_next(tick->schema, row))
            if (row->socket == id)
                sum += tick->schema->groups[row->group].scaled ? row->values[activity.column]
                                                               : entry_scaled(row->values, (size_t)activity.column);
        share_of(attribution, r, s)[d] = sum;
    }
}

static uint64_t idle_uw(const struct attribution *attribution, size_t input, size_t socket)
{
    const struct idle_power *idle = &attribution->idle[attribution->inputs[input].domain];
    if (!idle->count)
        return 0;
    if (idle->by_socket)
        return socket < idle->count ? idle->power_uw[socket] : 0;
    return idle->power_uw[0] / attribution->socket_count;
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

static void split(struct attribution *attribution, const struct tick *tick, size_t machine, size_t s, size_t d)
{
    struct socket_energy *socket = &attribution->sockets[s];
    const struct energy_gap *gap =
        energy_gap_find(tick->gaps, tick->gap_count, attribution->inputs[d].domain, socket->id);
    uint64_t covered_ns = gap ? gap->covered_ns : tick->interval_ns;
    uint64_t *total_uj = socket->total_uj[d];
    total_uj[IDLE] = (uint64_t)MIN(total_uj[MEASURED], (__uint128_t)idle_uw(attribution, d, s) * covered_ns / NS_PER_S);
    total_uj[UNATTRIBUTED] = total_uj[MEASURED] - total_uj[IDLE];

    __uint128_t whole = 0;
    for (size_t r = 0; r < tick->report_count; r++)
        whole += r == machine ? 0 : share_of(attribution, r, s)[d];
    if (machine < tick->report_count)
        whole = MAX(whole, share_of(attribution, machine, s)[d]);

    uint64_t divided_uj =
        part_of_tick(total_uj[UNATTRIBUTED], covered_ns, tick->interval_ns, whole, socket->unmeasured_activity[d]);
    socket->unmeasured_activity[d] = covered_ns ? 0 : socket->unmeasured_activity[d] + whole;
    for (size_t r = 0; whole && r < tick->report_count; r++) {
        uint64_t *share = &share_of(attribution, r, s)[d];
        if (r == machine || !*share)
            continue;
        *share = (uint64_t)((__uint128_t)divided_uj * *share / whole);
        total_uj[UNATTRIBUTED] -= *share;
    }
}

static void add_rows(const struct attribution *attribution, struct tick *tick, size_t r, bool is_machine)
{
    size_t group = tick->schema->group_count - (is_machine ? 1 : 2);
    for (size_t s = 0; s < attribution->socket_count; s++) {
        const struct socket_energy *socket = &attribution->sockets[s];
        if (socket->measured)
            memcpy(report_add_row(tick->schema, &tick->reports[r], group, socket->id, socket->lowest_cpu),
                   is_machine ? (const void *)socket->total_uj : share_of(attribution, r, s),
                   tick->schema->groups[group].column_count * sizeof(uint64_t));
    }
}

static struct tick *attribute(const struct step *step, struct tick *tick)
{
    struct attribution *attribution = step->state;
    size_t machine = 0;
    while (machine < tick->report_count && tick->reports[machine].target->spec.kind != TARGET_MACHINE)
        machine++;
    buffer_clear(&attribution->shares);
    if (!measure(attribution, tick->schema,
                 machine < tick->report_count ? &tick->reports[machine] : &(struct report){0}) ||
        !buffer_reserve(&attribution->shares,
                        tick->report_count * attribution->socket_count * attribution->input_count * sizeof(uint64_t))) {
        tick_unref(tick);
        return NULL;
    }
    for (size_t r = 0; r < tick->report_count; r++)
        for (size_t d = 0; d < attribution->input_count; d++)
            sum_activity(attribution, tick, r, d,
                         r == machine ? attribution->inputs[d].machine : attribution->inputs[d].target);
    for (size_t s = 0; s < attribution->socket_count; s++)
        for (size_t d = 0; d < attribution->input_count; d++)
            split(attribution, tick, machine, s, d);
    tick = tick_extend(tick, step->schema, attribution->socket_count);
    for (size_t r = 0; tick && r < tick->report_count; r++)
        add_rows(attribution, tick, r, r == machine);
    return tick;
}

static json_object *describe(const struct step *step)
{
    const struct attribution *attribution = step->state;
    json_object *domains = json_object_new_object();
    for (size_t d = 0; d < attribution->input_count; d++) {
        const struct input *input = &attribution->inputs[d];
        json_object *idle = json_object_new_array();
        for (size_t s = 0; s < attribution->socket_count; s++)
            json_append(idle, json_object_new_uint64(idle_uw(attribution, d, s)));
        json_object *domain = json_object_new_object();
        json_set_text(domain, "basis",
                      input->target.group < 0 ? "none" : role_name(schema_column(step->schema, input->target)->role));
        json_set(domain, "idle_uw_by_socket", idle);
        json_set(domains, energy_domains[input->domain].name, domain);
    }
    json_object *description = json_object_new_object();
    json_set(description, "estimated", json_object_new_boolean(true));
    json_set_text(description, "unit", "uJ");
    json_set_text(description, "method",
                  "per socket and domain: (measured - idle) * target's activity / max(machine's, all targets')");
    json_set(description, "domains", domains);
    return description;
}

const struct step_ops attribution_step = {"energy", open_attribution, attribute, describe, close_attribution};
