/* The tables of a recording's page. Each adds nothing if it would be empty. */
#pragma once

#include "history.h"
#include "page.h"

/* A row for each domain: what was measured, its parts, and their basis. */
void add_domain_table(struct page *page, const struct overview *view);
/* The top workloads and the other scopes, then the nodes, then the notes of both. */
void add_workload_tables(struct page *page, const struct overview *view);
/* These three have a heading. */
void add_phase_table(struct page *page, const struct overview *view, const struct history *history);
void add_run_table(struct page *page, const struct run_log *log);
void add_incident_table(struct page *page, const struct run_log *log);
/* Adds a column such as "pkg energy". */
void add_measure_title(struct table *table, const struct summary_measure *measure, const char *what);
