/* The events that are read from a cgroup's own files: what each is, and where cgroup v1 keeps it. */
#pragma once

#include <sensor/data/column.h>

enum cgroup_quantity {
    CGROUP_EVENTS,
    CGROUP_MICROSECONDS,
    CGROUP_BYTES,
    CGROUP_BYTES_IN_USE,
    CGROUP_TASKS,
};

enum v1_unit {
    V1_SAME,
    V1_NANOSECONDS,
    V1_CLOCK_TICKS,
};

struct cgroup_event {
    const char *name; /* FILE or FILE:KEY, as on cgroup v2 */
    enum cgroup_quantity quantity;
    bool adds_over_cgroups;
    const char *description;
    const char *v1_name; /* in the same form; NULL where v1 has none */
    enum v1_unit v1_unit;
};

/* Ends with a row that has no name. */
extern const struct cgroup_event cgroup_events[];

/* In any letter case. NULL for any other name. */
const struct cgroup_event *cgroup_event_find(const char *name);
/* It borrows `name`. */
struct column cgroup_event_column(const struct cgroup_event *event, const char *name);
/* The reverse, by its unit and by whether it adds up over time. */
enum cgroup_quantity column_quantity(const struct column *column);
