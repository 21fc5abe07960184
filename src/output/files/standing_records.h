/* The run records that still hold, and so open each new part of an output's files. */
#pragma once

#include <sensor/base/buffer.h>

/* What a record means for the part that it goes into. */
struct record_role {
    int64_t timestamp_ms;
    bool starts_run;
    bool of_next_tick; /* it tells of the tick with its timestamp, which follows it */
    char subject[96];  /* a later record with the same one replaces it; "" for none */
    int64_t until_ms;  /* the last tick that it holds for */
};

/* A list, which starts as NULL. */
struct standing_record;

struct record_role record_role_of(const char *json);
/* Takes in a record that has been written. Without the memory for it, later parts lack it. */
void standing_records_note(struct standing_record **list, const char *json, const struct record_role *role);
/* Adds a line for each that holds at that time. */
void standing_records_repeat(const struct standing_record *list, int64_t from_ms, struct buffer *out);
void standing_records_clear(struct standing_record **list);
