/* Divides energy in integers, so that the parts add up to the measured whole exactly. */
#include "division.h"

#include <sensor/base/clock.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define UJ_PER_J 1000000U
#define RAPL_UNIT_BITS 32U
/* A model's joules are weighed in this many parts: fine enough for one cycle, and far from overflow. */
#define WEIGHT_PER_J 1e10

struct target_arrears {
    struct target *target;
    uint64_t activity[TERM_COUNT];
};

static void arrears_clear(struct arrears *arrears)
{
    for (size_t i = 0; i < arrears->targets.length / sizeof(struct target_arrears); i++)
        target_unref(((struct target_arrears *)arrears->targets.data)[i].target);
    buffer_free(&arrears->targets);
    *arrears = (struct arrears){0};
}

void division_clear(struct division *division)
{
    arrears_clear(&division->arrears);
    free(division->inputs.groups);
    free(division->sockets);
    buffer_free(&division->shares);
}

struct socket_energy *division_socket(struct division *division, uint16_t id)
{
    if (division->inputs.relayed && division->socket_count)
        return division->sockets;
    size_t at = 0;
    while (at < division->socket_count && division->sockets[at].id < id)
        at++;
    if (at < division->socket_count && division->sockets[at].id == id)
        return &division->sockets[at];
    struct socket_energy *sockets = reallocarray(division->sockets, division->socket_count + 1, sizeof *sockets);
    if (!sockets)
        return NULL;
    division->sockets = sockets;
    memmove(sockets + at + 1, sockets + at, (division->socket_count++ - at) * sizeof *sockets);
    sockets[at] = (struct socket_energy){.id = id, .lowest_cpu = UINT32_MAX};
    /* Rounds to the nearest, so that whole microjoules from powercap come back from RAPL's unit as they were. */
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        sockets[at].meters[d].fraction = 1U << (RAPL_UNIT_BITS - 1);
    return &sockets[at];
}

static uint64_t idle_uw(const struct division *division, enum domain domain, size_t socket)
{
    const struct idle_power *idle = &division->idle[domain];
    if (!idle->count)
        return 0;
    if (idle->by_socket)
        return socket < idle->count ? idle->power_uw[socket] : 0;
    return idle->power_uw[0] / division->socket_count;
}

double division_idle_w(const struct division *division, enum domain domain, size_t socket)
{
    return division->idle[domain].count ? (double)idle_uw(division, domain, socket) / UJ_PER_J : NAN;
}

/* A recording may have a meter on each CPU, and attributed as well as raw. The first counts, and the former. */
static bool read_meters(struct division *division, const struct schema *schema, const struct report *machine)
{
    report_for_each_row (schema, machine, row) {
        if (!group_is_by_socket(&schema->groups[row->group]))
            continue;
        struct socket_energy *socket = division_socket(division, row->socket);
        if (!socket)
            return false;
        socket->lowest_cpu = MIN(socket->lowest_cpu, row->cpu);
        for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
            int c = division->inputs.groups[row->group].meters[d];
            struct meter_energy *meter = &socket->meters[d];
            if (c < 0 || (meter->column && meter->column->role >= schema->groups[row->group].columns[c].role))
                continue;
            meter->column = &schema->groups[row->group].columns[c];
            meter->measured = row->values[c];
            socket->measured = true;
        }
    }
    return true;
}

static uint64_t measured_uj(struct meter_energy *meter)
{
    if (!meter->column || meter->column->role == ROLE_ENERGY)
        return meter->column ? meter->measured : 0;
    __uint128_t exact = (__uint128_t)meter->measured * UJ_PER_J + meter->fraction;
    meter->fraction = (uint32_t)exact;
    return (uint64_t)(exact >> RAPL_UNIT_BITS);
}

/*
 * Sums a report's activity over each socket's CPUs, each scaled for the time that it was multiplexed out. Of two groups
 * that count a term, the first does. Returns the terms that it has.
 */
static unsigned sum_activity(const struct division *division, const struct tick *tick, size_t r)
{
    unsigned found = 0;
    unsigned wanted = 0;
    int current = -1;
    size_t s = 0;
    report_for_each_row (tick->schema, &tick->reports[r], row) {
        const struct group_inputs *inputs = &division->inputs.groups[row->group];
        if (row->group != current) {
            current = row->group;
            wanted = inputs->has_terms & ~found;
            found |= wanted;
            s = 0;
        }
        bool by_socket = !division->inputs.relayed;
        while (wanted && by_socket && s < division->socket_count && division->sockets[s].id < row->socket)
            s++;
        if (!wanted || s == division->socket_count || (by_socket && division->sockets[s].id != row->socket))
            continue;
        const struct schema_group *group = &tick->schema->groups[row->group];
        bool raw = !group->scaled && group->column_count > COLUMN_FIRST_EVENT &&
                   group->columns[COLUMN_TIME_RUNNING].role == ROLE_TIME_RUNNING;
        for (unsigned left = wanted; left; left &= left - 1) {
            size_t column = (size_t)inputs->terms[__builtin_ctz(left)];
            division_share(division, r, s)->activity[__builtin_ctz(left)] +=
                raw ? entry_scaled(row->values, column) : row->values[column];
        }
    }
    return found;
}

/* Where only the targets count a term, the work outside them is taken to be like theirs, cycle for cycle. */
static void total_activity(struct division *division, const struct tick *tick, size_t machine, unsigned machine_terms,
                           size_t s)
{
    uint64_t of_targets[TERM_COUNT] = {0};
    for (size_t r = 0; r < tick->report_count; r++)
        for (enum term t = 0; r != machine && t < TERM_COUNT; t++)
            if (__builtin_add_overflow(of_targets[t], division_share(division, r, s)->activity[t], &of_targets[t]))
                of_targets[t] = UINT64_MAX;
    uint64_t *whole = division->sockets[s].activity;
    for (enum term t = 0; t < TERM_COUNT; t++) {
        whole[t] = MAX(of_targets[t], machine_terms >> t & 1 ? division_share(division, machine, s)->activity[t] : 0);
        if (!(machine_terms >> t & 1) && t != TERM_CYCLES && t != TERM_CPU_TIME && of_targets[TERM_CYCLES])
            whole[t] = (uint64_t)MIN(UINT64_MAX, (__uint128_t)whole[t] * whole[TERM_CYCLES] / of_targets[TERM_CYCLES]);
    }
}

static void add_activity(uint64_t into[TERM_COUNT], const uint64_t from[TERM_COUNT])
{
    for (enum term t = 0; t < TERM_COUNT; t++)
        into[t] += from[t];
}

/* A target that has ended meanwhile stays in the socket's activity, so its joules are unattributed. */
static void add_arrears(struct division *division, const struct tick *tick)
{
    const struct arrears *arrears = &division->arrears;
    division->span_ns += arrears->time_ns;
    add_activity(division->sockets->activity, arrears->activity);
    const struct target_arrears *each = (const struct target_arrears *)arrears->targets.data;
    for (size_t i = 0, r = 0; i < arrears->targets.length / sizeof *each && r < tick->report_count;) {
        int order = strcmp(each[i].target->spec.name, tick->reports[r].target->spec.name);
        if (!order)
            add_activity(division_share(division, r, 0)->activity, each[i].activity);
        i += order <= 0;
        r += order >= 0;
    }
}

/* A host's ticks are not its guest's, so the guest's activity waits for the energy. False when memory ran out. */
static bool settle_arrears(struct division *division, const struct tick *tick)
{
    const struct socket_energy *socket = division->sockets;
    bool sound = socket->measured && !energy_gap_find(tick->gaps, tick->gap_count, DOMAIN_PKG, socket->id);
    if (sound)
        add_arrears(division, tick);
    struct arrears *arrears = &division->arrears;
    arrears_clear(arrears);
    if (!sound || socket->meters[DOMAIN_PKG].measured)
        return true;
    arrears->time_ns = division->span_ns;
    division->span_ns = 0;
    add_activity(arrears->activity, socket->activity);
    for (size_t r = 0; r < tick->report_count; r++) {
        struct target_arrears owed = {tick->reports[r].target, {0}};
        add_activity(owed.activity, division_share(division, r, 0)->activity);
        buffer_add(&arrears->targets, &owed, sizeof owed);
        if (arrears->targets.failed)
            return false;
        target_ref(owed.target);
    }
    return true;
}

/* What activity is weighed by: a model, or else one term. */
struct weights {
    const struct meter_model *model;
    enum term basis;
};

static double weigh_exactly(const struct weights *weights, const double activity[TERM_COUNT])
{
    if (!weights->model)
        return weights->basis < TERM_COUNT ? activity[weights->basis] : 0;
    double joules = 0;
    for (enum term t = 0; t < TERM_COUNT; t++)
        joules += weights->model->weights_j[t] * activity[t];
    return joules * WEIGHT_PER_J;
}

static uint64_t to_count(double value)
{
    return value < (double)INT64_MAX ? (uint64_t)value : INT64_MAX;
}

static uint64_t weigh(const struct weights *weights, const uint64_t activity[TERM_COUNT])
{
    if (!weights->model)
        return weights->basis < TERM_COUNT ? activity[weights->basis] : 0;
    double amounts[TERM_COUNT];
    for (enum term t = 0; t < TERM_COUNT; t++)
        amounts[t] = (double)activity[t];
    return to_count(weigh_exactly(weights, amounts));
}

/*
 * A reading that comes late also covers earlier ticks, in which other work ran. This tick's targets get no more of it
 * than their tick's part, by time and by activity; the rest is unattributed.
 */
static uint64_t part_of_tick(uint64_t active_uj, uint64_t covered_ns, uint64_t interval_ns, double activity,
                             double earlier_activity)
{
    if (covered_ns <= interval_ns || activity <= 0)
        return active_uj;
    double part = MIN((double)interval_ns / (double)covered_ns, activity / (activity + earlier_activity));
    return MIN(active_uj, (uint64_t)((double)active_uj * part));
}

/* Sets the prediction, and returns the baseline over the time that the meter covers. */
static uint64_t apply_model(struct meter_model model, double idle_w, const struct socket_energy *socket,
                            uint64_t interval_ns, uint64_t covered_ns, struct meter_energy *meter)
{
    meter->predicted_uj = 1; /* which says that a model divided it */
    if (!interval_ns)
        return 0;
    if (!isnan(idle_w))
        model.idle_w = idle_w;
    double rates[TERM_COUNT];
    for (enum term t = 0; t < TERM_COUNT; t++)
        rates[t] = (double)socket->activity[t] * NS_PER_S / (double)interval_ns;
    meter->predicted_uj = MAX(1, to_count(model_predict_w(&model, rates) * (double)interval_ns / NS_PER_US));
    return to_count(model_baseline_w(&model, rates) * (double)covered_ns / NS_PER_US);
}

static void split(struct division *division, const struct tick *tick, size_t machine, size_t s, enum domain d,
                  const struct weights *weights)
{
    struct socket_energy *socket = &division->sockets[s];
    struct meter_energy *meter = &socket->meters[d];
    const struct energy_gap *gap = energy_gap_find(tick->gaps, tick->gap_count, d, socket->id);
    uint64_t covered_ns = gap ? gap->covered_ns : division->span_ns;
    meter->predicted_uj = 0;
    __uint128_t baseline_uj = weights->model ? apply_model(*weights->model, division_idle_w(division, d, s), socket,
                                                           division->span_ns, covered_ns, meter)
                                             : (__uint128_t)idle_uw(division, d, s) * covered_ns / NS_PER_S;
    uint64_t *total_uj = meter->total_uj;
    total_uj[MEASURED] = measured_uj(meter);
    total_uj[IDLE] = (uint64_t)MIN(total_uj[MEASURED], baseline_uj);
    total_uj[UNATTRIBUTED] = total_uj[MEASURED] - total_uj[IDLE];

    __uint128_t whole = 0;
    for (size_t r = 0; r < tick->report_count; r++) {
        struct share *share = division_share(division, r, s);
        whole += share->energy_uj[d] = r == machine ? 0 : weigh(weights, share->activity);
    }
    whole = MAX(whole, weigh(weights, socket->activity));
    uint64_t divided_uj = part_of_tick(total_uj[UNATTRIBUTED], covered_ns, division->span_ns, (double)whole,
                                       weigh_exactly(weights, meter->unmeasured_activity));
    for (enum term t = 0; t < TERM_COUNT; t++)
        meter->unmeasured_activity[t] =
            covered_ns || !gap ? 0 : meter->unmeasured_activity[t] + (double)socket->activity[t];
    for (size_t r = 0; whole && r < tick->report_count; r++) {
        uint64_t *share = &division_share(division, r, s)->energy_uj[d];
        if (*share)
            *share = (uint64_t)((__uint128_t)divided_uj * *share / whole);
        total_uj[UNATTRIBUTED] -= *share;
    }
}

bool division_divide(struct division *division, const struct tick *tick, const struct power_model *model)
{
    for (struct socket_energy *socket = division->sockets; socket < division->sockets + division->socket_count;
         socket++) {
        socket->measured = false;
        socket->lowest_cpu = UINT32_MAX;
        for (enum domain d = 0; d < DOMAIN_COUNT; d++)
            socket->meters[d].column = NULL;
    }
    size_t machine = 0;
    while (machine < tick->report_count && tick->reports[machine].target->spec.kind != TARGET_MACHINE)
        machine++;
    if (machine < tick->report_count && !read_meters(division, tick->schema, &tick->reports[machine]))
        return false;
    size_t size = tick->report_count * division->socket_count * sizeof(struct share);
    buffer_clear(&division->shares);
    if (!buffer_reserve(&division->shares, size))
        return false;
    memset(division->shares.data, 0, size);
    unsigned machine_terms = 0;
    for (size_t r = 0; r < tick->report_count; r++)
        machine_terms |= sum_activity(division, tick, r) * (r == machine);
    division->span_ns = tick->interval_ns;
    for (size_t s = 0; s < division->socket_count; s++) {
        total_activity(division, tick, machine, machine_terms, s);
        if (division->inputs.relayed && !settle_arrears(division, tick))
            return false;
        for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
            const struct modelled_meter *meter =
                model && tick->interval_ns ? power_model_find(model, division->sockets[s].id, d) : NULL;
            struct weights weights = {meter && meter->model.terms ? &meter->model : NULL,
                                      inputs_basis(&division->inputs, d)};
            if (division->inputs.domains >> d & 1)
                split(division, tick, machine, s, d, &weights);
        }
    }
    return true;
}
