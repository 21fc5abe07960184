/* Which meters a run reads. */
#pragma once

#include "meter_type.h"
#include "sources/plan.h"

/* Fills the plan's meters, once it has its RAPL. Fails if one that the config names is absent. */
bool meters_find(struct plan *plan, struct error *err);
/* Frees them, also after a failure. */
void meters_clear(struct plan *plan);
/* A bit for each domain that RAPL's sources read, or for each that the other meters do. */
unsigned meters_domains(const struct plan *plan, bool of_rapl);
/* Those other meters, for the `start` record; NULL without any. The caller owns it. */
json_object *meters_describe(const struct plan *plan);
