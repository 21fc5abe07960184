/* A summary's steps on standard output. */
#pragma once

#include <sensor/analysis/summary.h>

struct summary_printer {
    bool series; /* rows say which step they are of */
    bool begun;
};

/* Each takes a struct summary_printer as its context. */
summary_visitor summary_print_table, summary_print_csv, summary_print_json;

/* Fails if standard output did not take all that was printed. */
bool summary_flush(struct error *err);
