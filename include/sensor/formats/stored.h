/* What every decoder yields: pieces of stored ticks, which come in any order and may repeat one another. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/base/error.h>
#include <sensor/data/tick.h>

enum {
    MAX_STORED_COLUMNS = 4096,
};

/*
 * The groups met so far. They are only ever added, so a group has the same index in every schema that is made of them.
 * A group that is met with other columns is another group of the same name.
 */
struct catalog;

struct stored_cell {
    const char *name;
    uint64_t value; /* for the caller's use */
};

/* NULL when memory ran out. */
struct catalog *catalog_new(void);
/* Accepts NULL. */
void catalog_free(struct catalog *catalog);
/* Sorts the cells into the group's order, and returns the group's index, or -1. Names may be any bytes. */
int catalog_find(struct catalog *catalog, const char *group, bool system, struct stored_cell *cells, size_t count,
                 struct error *err);
size_t catalog_size(const struct catalog *catalog);
/* The first group that has this one's name and scope. */
size_t catalog_first_namesake(const struct catalog *catalog, size_t group);
/*
 * One reference to a schema of the groups so far, or NULL. `described` is the `columns` of a start record, or NULL; a
 * column that is not among them goes by its name.
 */
struct schema *catalog_schema(const struct catalog *catalog, const char *sensor, json_object *described);

/* A run record, or a target's metadata or rows, or both. */
struct stored_item {
    int64_t timestamp_ms;
    const char *sensor;  /* printable text, as is `name` */
    const char *name;    /* of the target; "" for a record */
    json_object *record; /* or NULL */
    bool has_metadata;
    struct metadata metadata;
    uint64_t interval_ns;     /* the time that the tick covers; 0 if the item does not say */
    struct tick_part part;    /* of a summed tick, if the target was there for no more */
    struct buffer rows;       /* of struct row; only stored_item_add_row() may grow it */
    struct stored_item *next; /* for whoever holds it */

    /* For stored_assemble(). */
    size_t origin;         /* a number for its file or document; of two copies the lower one counts */
    struct target *target; /* the item's own reference, unless it borrows it */
    bool borrows_target;
    const struct stored_item *copy_of; /* set if it repeats rows of that item, which are then left out */
    bool differs;                      /* set if those have other values */
};

/* NULL when memory ran out. */
struct stored_item *stored_item_new(int64_t timestamp_ms, const char *sensor, const char *name);
/* The same for names that are printable already, and with room for that many bytes of rows. */
struct stored_item *stored_item_of_text(int64_t timestamp_ms, const char *sensor, size_t sensor_length,
                                        const char *name, size_t name_length, size_t row_bytes);
/* Accepts NULL. */
void stored_item_free(struct stored_item *item);
/* Makes its interval that of its target alone, from this long after the start of the tick. */
void stored_item_set_offset(struct stored_item *item, uint64_t offset_ns);
/* Adds a row, and returns its `count` values for the caller to fill; or NULL. */
uint64_t *stored_item_add_row(struct stored_item *item, int group, unsigned socket, unsigned cpu, size_t count);
/* Finds the group of the cells, each a struct stored_cell, and adds a row of their values unless there are none. */
bool stored_item_add_cells(struct stored_item *item, struct catalog *catalog, const char *group, unsigned socket,
                           unsigned cpu, struct buffer *cells, struct error *err);

/* The time that the items of one tick say it covers; 0 if none does. */
uint64_t stored_interval_ns(struct stored_item *const *items, size_t count);
/* False for the types of record that are stamped by the wall clock, and so may lie ahead of a tick that follows them.
 */
bool record_keeps_time(const char *type);

/*
 * Makes a tick, with `spare_words` of room, of one or more items of one node and timestamp, which it sorts. They all
 * have rows and a target. Returns one reference, or NULL when memory ran out.
 */
struct tick *stored_assemble(const struct catalog *catalog, struct schema *schema, struct stored_item **items,
                             size_t count, size_t spare_words);

#define stored_for_each_row(schema, item, each)                                                                        \
    for (const struct row *(each) = (const struct row *)(item)->rows.data;                                             \
         (const char *)(each) < (item)->rows.data + (item)->rows.length; (each) = row_next((schema), (each)))
