/* Tells the log, the run records and the tick what the meters failed to measure. */
#pragma once

#include <sensor/base/log.h>
#include <sensor/sampling/sampler.h>

/* Starts zeroed. */
struct meter_faults {
    struct buffer gaps; /* of struct energy_gap: those of the last tick */
    int64_t repeat_ms;  /* when faults that go on are recorded again */
    struct log_limit log;
};

/* After a tick's last read. */
void meter_faults_tell(struct meter_faults *faults, const struct sampler_setup *setup, const struct tick_bounds *tick);
