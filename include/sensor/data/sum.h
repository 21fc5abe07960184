/* Sums of reports over CPUs and ticks: the one core behind metrics, totals, `top` and summaries. */
#pragma once

#include <sensor/data/tick_cover.h>

/* No sum of 64-bit readings overflows it, where RAPL fills 64 bits in a few months. */
typedef unsigned __int128 wide_sum;

/*
 * Starts zeroed. It takes any reports of one node, in the order of time, as long as each group keeps its index and
 * columns in their schemas.
 */
struct sum {
    uint64_t reported_ns;    /* the time of the ticks that it has a report of */
    int64_t tick_ms;         /* the latest of those */
    struct tick_cover cover; /* of that one */
    uint32_t slot_count;
    uint32_t meter_count;
    wide_sum *slots; /* for each group, the number of its rows and then its columns */
    struct meter_sum *meters;
    /* Once it has had a group of cgroup files. */
    struct level_sum *levels; /* one for each slot */
    uint64_t path_hash;       /* of the target of those reports */
    bool several_targets;
};

/* A domain's energy, over all sockets. */
struct energy_sum {
    bool measured;         /* at some time, by some meter; if not, its 0 is no measurement */
    wide_sum energy;       /* in 2^-32 microjoules, of which both units of energy are whole multiples */
    double weighted;       /* the same, had each meter's mean power held for all the time that was reported */
    uint64_t uncovered_ns; /* the most that one meter lacks of that time */
};

#define ENERGY_SUM_PER_UJ ((wide_sum)1 << 32U)

/* Frees what it holds, and zeroes it. */
void sum_clear(struct sum *sum);
/* Empties it, and keeps its memory. */
void sum_reset(struct sum *sum);

/* Adds each column of the report. False, with nothing added, when memory ran out. */
bool sum_add(struct sum *sum, const struct tick *tick, const struct report *report);
/* Adds the columns of another sum of the same schema; its levels as those of other ticks. False when memory ran out. */
bool sum_add_sum(struct sum *sum, const struct sum *other);
/*
 * Adds the report's energy, once for each socket and domain, with the time that it covers. `part` is ROLE_ENERGY, for
 * which a meter's own column stands in where nothing is attributed, or the role of its idle or unattributed part.
 * False when memory ran out.
 */
bool sum_add_energy(struct sum *sum, const struct tick *tick, const struct report *report, enum role part);
/* Before a tick's energy is added: takes back the time in which, by its gaps, a meter had been standing still. */
void sum_discount_frozen(struct sum *sum, const struct tick *tick);

/* Whether it has had a row of the group. */
bool sum_has_group(const struct sum *sum, const struct schema *schema, size_t group);
/* Whether it has a figure for the column. For one that does not add up over cgroups, several targets have none. */
bool sum_has_column(const struct sum *sum, const struct schema *schema, struct column_ref column);
/* 0 for no column. For a level it is the mean over the time of the ticks that had it, each tick's targets together. */
wide_sum sum_of_column(const struct sum *sum, const struct schema *schema, struct column_ref column);
/* The time over which that mean is taken. */
uint64_t sum_time_of_level(const struct sum *sum, const struct schema *schema, struct column_ref column);
/* The most that a level was in one tick; 0 if it had none. */
wide_sum sum_peak_of_level(const struct sum *sum, const struct schema *schema, struct column_ref column);
/* Adds what it has of the domain to `energy`, which starts zeroed and may gather several nodes. */
void sum_of_domain(const struct sum *sum, enum domain domain, struct energy_sum *energy);
/* Whether it has had a column of the domain, if only one that held no reading. */
bool sum_has_meter(const struct sum *sum, enum domain domain);
/* The least time that one of the domain's meters covers; 0 without any. */
uint64_t sum_covered_ns(const struct sum *sum, enum domain domain);

/* Whether any row of the report has a column with this role. */
bool report_has_role(const struct schema *schema, const struct report *report, enum role role);
