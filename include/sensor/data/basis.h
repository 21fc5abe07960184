/* What joules per target rest on: the method, the baseline and a model's error, all summed from ticks alone. */
#pragma once

#include <sensor/data/tick.h>

enum method {
    METHOD_PROPORTIONAL,
    METHOD_LEARNED,
    METHOD_COUNT,
};

#define METHOD_MIXED_NAME "mixed"

extern const char *const method_names[METHOD_COUNT];

/* Of one domain of one node. */
struct domain_basis {
    unsigned methods; /* a bit for each that divided some socket's energy; 0 if none was divided */
    bool with_baseline;
    bool without_baseline;
    uint64_t divided_ns;            /* the time that the divided readings cover */
    double method_ns[METHOD_COUNT]; /* that time by method, as a mean over the sockets */
    uint64_t unknown_ns;            /* in which the use of some device was not known, so no target got its energy */
    double baseline_uj;
    /* Each socket's |predicted - measured| / measured counts by its tick's length, so a last sliver cannot swamp it. */
    double error_ns;
    double judged_ns;
};

/* Starts zeroed. */
struct basis {
    struct domain_basis domains[DOMAIN_COUNT];
};

struct basis basis_of_tick(const struct tick *tick);
void basis_add(struct basis *basis, const struct basis *other);

/* A name of `method_names`, "mixed", or NULL if nothing was divided. */
const char *basis_method(const struct domain_basis *basis);
/* The mean power that was taken out before the rest was divided; or NAN. */
double basis_baseline_watts(const struct domain_basis *basis);
/* The mean absolute percentage error of the model, over the ticks that it divided; or NAN. */
double basis_error_percent(const struct domain_basis *basis);
