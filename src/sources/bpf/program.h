/* Loads the BPF program, and is the only way to it and its maps. For one thread at a time. */
#pragma once

#include "shared.h"

#include <sensor/base/error.h>

#include <stddef.h>
#include <stdint.h>

typedef void notice_handler(void *context, const struct cgroup_notice *notice);
typedef void charge_handler(void *context, const struct charge_key *key, const uint64_t *sums);

struct program_options {
    struct charge_settings settings;
    uint32_t cpu_limit;       /* one more than the highest CPU number */
    uint32_t ledger_capacity; /* pairs of a cgroup and a CPU, beyond the sheets */
    notice_handler *on_notice;
    charge_handler *on_charge;
    void *context;
};

struct program;

/* Whether the kernel tells a program a counter's enabled and running time. Some releases of Linux 6.12 do not. */
bool program_can_read_times(void);
/* Loads and attaches it. A failure names what the machine lacks. No CPU counts until a flush names its events. */
struct program *program_open(const struct program_options *options, struct error *err);
/* Accepts NULL. */
void program_close(struct program *program);

/* The kernel keeps the event, so the caller may close `fd`. The CPU must not be reading that event. */
bool program_set_counter(struct program *program, unsigned cpu, unsigned event, int fd, struct error *err);
/*
 * Has the CPU charge what it has counted so far and then follow `request`. `trouble` gets the FLUSH_ bits. The cause
 * ENXIO means that the CPU is offline.
 */
bool program_flush(struct program *program, unsigned cpu, struct flush_request request, uint32_t *trouble,
                   struct error *err);
/* Turns an idle CPU to `ledger` without waking it. It keeps the root cgroup's counts. False if it needs a flush. */
bool program_turn_resting(struct program *program, unsigned cpu, unsigned ledger);
/* Passes the waiting notices to their handler, oldest first. */
void program_read_notices(struct program *program);
/* Empties a ledger that no CPU writes to into the charge handler. */
bool program_drain(struct program *program, unsigned ledger, struct error *err);
