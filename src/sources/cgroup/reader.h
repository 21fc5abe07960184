/* Reads the files of one cgroup. It keeps none open, so it follows controllers that come and go. */
#pragma once

#include "ledger.h"

struct reader {
    const struct hierarchy *hierarchy;
    const struct probe *probes;
    size_t probe_count;
    bool system;
    size_t *firsts; /* for each probe, the first that has the same file */
    char **own;     /* for each of those, probe_own_directory() */
    char *text;
};

/* The caller has set the members down to `system`. False when memory ran out. */
bool reader_init(struct reader *reader);
/* Accepts a zeroed one. */
void reader_clear(struct reader *reader);

/* A ledger_reader, whose context is a reader. */
bool reader_read(void *reader, const struct target *target, struct figure *figures);
