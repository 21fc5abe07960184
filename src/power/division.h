/* The arithmetic of attribution: one tick's energy, divided. */
#pragma once

#include "inputs.h"

#include <sensor/base/buffer.h>
#include <sensor/config/config.h>

enum total_column {
    MEASURED,
    IDLE,
    UNATTRIBUTED,
    TOTAL_COLUMNS
};

struct meter_energy {
    const struct column *column; /* that it was read from in this tick; or NULL, and then it holds 0 */
    uint64_t measured;           /* in that column's unit */
    uint64_t total_uj[TOTAL_COLUMNS];
    uint64_t predicted_uj;                  /* 0 unless a model divided it */
    uint32_t fraction;                      /* of a microjoule, carried from tick to tick */
    double unmeasured_activity[TERM_COUNT]; /* of the ticks since its last reading */
};

struct socket_energy {
    uint16_t id;
    uint32_t lowest_cpu;
    bool measured;                 /* in this tick, in some domain */
    uint64_t activity[TERM_COUNT]; /* of the whole socket */
    struct meter_energy meters[DOMAIN_COUNT];
};

/* What one report has on one socket. */
struct share {
    uint64_t activity[TERM_COUNT];
    uint64_t energy_uj[DOMAIN_COUNT];
};

/* The activity of the ticks since a relayed meter last advanced. Its next step pays for them too. */
struct arrears {
    uint64_t time_ns;
    uint64_t activity[TERM_COUNT];
    struct buffer targets; /* of struct target_arrears, by name */
};

/* Starts zeroed but for the first two. With a relayed meter it has one socket, which stands for all. */
struct division {
    struct power_inputs inputs;
    const struct idle_power *idle; /* by domain */
    struct socket_energy *sockets; /* by id */
    size_t socket_count;
    struct buffer shares; /* by report and socket */
    uint64_t span_ns;     /* the time whose activity the shares hold; 0 while a relayed meter has not advanced */
    struct arrears arrears;
};

void division_clear(struct division *division);
/* Adds it if it is new: one whose CPUs were all offline shows up later. NULL when memory ran out. */
struct socket_energy *division_socket(struct division *division, uint16_t id);
/* What idle_watts gives the socket at this index; NAN if it does not name the domain. */
double division_idle_w(const struct division *division, enum domain domain, size_t socket);
/* Divides each meter by its model, if `model` has one for it, and else in proportion. False when memory ran out. */
bool division_divide(struct division *division, const struct tick *tick, const struct power_model *model);

static inline struct share *division_share(const struct division *division, size_t report, size_t socket)
{
    return (struct share *)division->shares.data + report * division->socket_count + socket;
}
