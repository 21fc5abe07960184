/* One period's readings of every target, as one flat batch that outputs share by reference. */
#pragma once

#include <sensor/data/schema.h>
#include <sensor/data/target.h>

/* One CPU's entry in one group: a delta for each of the group's columns. */
struct row {
    uint16_t group; /* an index into the schema */
    uint16_t socket;
    uint32_t cpu;
    uint64_t values[];
};

/* A stretch of a tick's time. */
struct tick_part {
    uint64_t offset_ns; /* from the tick's start */
    uint64_t length_ns;
};

/* Its rows lie back to back, sorted by group, socket and CPU. In a published tick there is at least one. */
struct report {
    struct target *target;
    const uint64_t *words;
    size_t word_count;
    struct tick_part part; /* zeroed, unless the tick is a sum of others and some of those lacked the target */
};

/* A domain of one socket whose energy in a tick does not cover just that tick's time. */
struct energy_gap {
    enum domain domain;
    unsigned socket;
    uint64_t covered_ns;     /* 0 without a reading; more than the tick's interval when a reading comes late */
    int64_t frozen_since_ms; /* if not 0, the meter is found to have stood still since the tick with this timestamp */
    /* Only in a sum of ticks: the time for which targets got none of its energy, and the stretch in which that lies. */
    uint64_t unshared_ns;
    struct tick_part unshared_in;
};

struct basis;

/* Whoever holds the only reference may change it. Once it is published it is immutable, and for any thread. */
struct tick {
    atomic_uint references;
    struct schema *schema;
    int64_t timestamp_ms;
    uint64_t interval_ns; /* the time that it covers */
    bool irregular;       /* it is the last one, or follows an overrun, and so does not cover one period */
    size_t size_bytes;    /* the memory that it holds, for bounds on queues */
    size_t report_count;
    struct report *reports; /* sorted bytewise by target name; no name comes twice */
    size_t word_count;      /* of the rows, and of the room between reports */
    uint64_t *words;
    size_t gap_count; /* they are not stored: a recording has them from `meter_fault` records */
    const struct energy_gap *gaps;
    const struct basis *basis; /* of a stored sum of ticks, whose rows do not show it; or NULL. No copy has it. */
};

/* An empty tick, in one allocation, with room for that many reports and words. Returns one reference, or NULL. */
struct tick *tick_new(struct schema *schema, size_t max_reports, size_t max_words);
/* Starts the next report, and takes a reference to its target. */
void tick_add_report(struct tick *tick, struct target *target);
/* Adds a row to the last report, and returns its values for the caller to fill. */
uint64_t *tick_add_row(struct tick *tick, size_t group, unsigned socket, unsigned cpu);
/* Takes the last report out again if it got no row. */
void tick_drop_empty_report(struct tick *tick);
/* Copies the gaps into the room after the last row. They take gap_words() of it. */
void tick_set_gaps(struct tick *tick, const struct energy_gap *gaps, size_t count);
/* Returns it, with one more reference. */
struct tick *tick_ref(struct tick *tick);
/* Accepts NULL. */
void tick_unref(struct tick *tick);

/*
 * A step adds rows in room that each report has at its end, so that no value is copied. This many words hold
 * `rows` rows of each group of `all`, or of cgroups, that `to` has after those of `from`.
 */
size_t report_room(const struct schema *from, const struct schema *to, bool system, size_t rows);
/*
 * Takes the only reference to a tick, and returns one with `schema` and with that room. It is the same tick if the room
 * was there. NULL, with the tick freed, when memory ran out.
 */
struct tick *tick_extend(struct tick *tick, struct schema *schema, size_t rows);
/* The same, but it always makes a new tick, of the least size. */
struct tick *tick_repack(struct tick *tick, struct schema *schema, size_t rows);
/*
 * A tick of the caller's own, with `schema`; NULL when memory ran out. `places`, unless it is NULL, gives each of the
 * first `place_count` groups its index there plus one, in rising order. The rows of other groups are left out.
 */
struct tick *tick_copy(const struct tick *tick, struct schema *schema, const uint16_t *places, size_t place_count);
/* Adds a row in the report's room, and returns its values for the caller to fill. */
uint64_t *report_add_row(const struct schema *schema, struct report *report, size_t group, unsigned socket,
                         unsigned cpu);

/* For an encoder that is at one of the tick's reports: a hint that it needs the names of those that follow. */
void tick_prefetch_names(const struct tick *tick, const struct report *report, bool json);

/* The gap of this domain and socket, or NULL. */
const struct energy_gap *energy_gap_find(const struct energy_gap *gaps, size_t count, enum domain domain,
                                         unsigned socket);

/* The time within a part of the tick for which targets got none of a meter's energy. `gap` is its gap, or NULL. */
uint64_t energy_gap_unshared_ns(const struct tick *tick, const struct energy_gap *gap, struct tick_part part);

/* The time that the report covers. */
static inline uint64_t report_interval_ns(const struct tick *tick, const struct report *report)
{
    return report->part.length_ns ? report->part.length_ns : tick->interval_ns;
}

/* What a column of a row of counters would have counted had it run for all of its enabled time; 0 if it never ran. */
static inline uint64_t entry_scaled(const uint64_t *entry, size_t column)
{
    if (entry[COLUMN_TIME_RUNNING] >= entry[COLUMN_TIME_ENABLED])
        return entry[column];
    if (!entry[COLUMN_TIME_RUNNING])
        return 0;
    __uint128_t scaled = (__uint128_t)entry[column] * entry[COLUMN_TIME_ENABLED] / entry[COLUMN_TIME_RUNNING];
    return scaled > INT64_MAX ? INT64_MAX : (uint64_t)scaled;
}

static inline bool values_are_zero(const uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i])
            return false;
    return true;
}

static inline size_t gap_words(size_t count)
{
    return count * sizeof(struct energy_gap) / sizeof(uint64_t);
}

static inline size_t row_words(const struct schema *schema, size_t group)
{
    return 1 + schema->groups[group].column_count;
}

/* A number that orders rows by group, socket and CPU. */
static inline uint64_t row_place(const struct row *row)
{
    return (uint64_t)row->group << 48U | (uint64_t)row->socket << 32U | row->cpu;
}

static inline const struct row *row_next(const struct schema *schema, const struct row *row)
{
    return (const struct row *)(row->values + schema->groups[row->group].column_count);
}

#define report_for_each_row(schema, report, each)                                                                      \
    for (const struct row *(each) = (const struct row *)(report)->words;                                               \
         (const uint64_t *)(each) < (report)->words + (report)->word_count; (each) = row_next((schema), (each)))
