/* The groups that the BPF program reads on each CPU. For one thread at a time. */
#pragma once

#include "program.h"
#include "sources/plan.h"

/* One group on one CPU. */
struct station {
    const struct group *group;
    const struct place *place;
    unsigned first_event;  /* among those of all groups */
    unsigned first_column; /* in a ledger's sums */
    unsigned stamp;        /* the place's when its events were opened; 0 while they are not */
    const struct station *next_on_cpu;
};

struct cpu_watch {
    const struct station *stations;
    uint64_t events;  /* those that the program is to read */
    uint32_t trouble; /* the FLUSH_ bits since the tick before */
};

/* Places whose indexes follow one another. */
struct place_span {
    uint32_t first;
    uint32_t count;
};

struct cpus {
    struct charge_settings settings;
    size_t station_count;
    struct station *stations;
    /* Where nothing is missing from this tick, so that a target with no count there was idle. */
    struct place_span *whole;
    size_t whole_count;
    unsigned limit;            /* one more than the highest CPU number */
    struct cpu_watch *watches; /* by CPU number */
    unsigned ledger;           /* the one being written */
    uint64_t lost_charges;     /* ever */
    bool lost_notices;         /* the caller clears it */
};

/* Lays out the plan's BPF groups. Release it after a failure too. */
bool cpus_init(struct cpus *cpus, const struct plan *plan, struct error *err);
void cpus_release(struct cpus *cpus);

/* Opens and closes groups as their places say. It goes on after a failure, and the next call tries that again. */
bool cpus_follow_plan(struct cpus *cpus, struct program *program, struct error *err);
/*
 * Has every CPU charge what it has counted and turn to the other ledger. It goes on after a failure. An idle CPU is
 * woken only `with_root`, since all that it has yet to charge is the root cgroup's.
 */
bool cpus_turn_ledger(struct cpus *cpus, struct program *program, bool with_root, struct error *err);
/* Judges which stations were whole in this tick, and marks for reopening those that could not be read. */
bool cpus_end_tick(struct cpus *cpus, struct error *err);
