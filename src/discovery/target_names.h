/* What reports call targets: the path or a template's result, and never the same for two at once. */
#pragma once

#include <sensor/data/metadata.h>

/* Starts zeroed, and holds nothing once every name is released. */
struct target_names {
    void *taken; /* for tsearch() */
};

/*
 * The name that a target would have if it were alone, for the caller to free; NULL when memory ran out. It is the
 * path if `format` is NULL, names a key that `known` lacks, or gives a formula.
 */
char *target_name_wanted(const char *format, const struct metadata *known, const char *path);
/* Whether a name is the wanted one, with or without a suffix. */
bool target_name_matches(const char *name, const char *wanted);
/* The wanted name, with a suffix made from the path if it is taken or reserved. NULL when memory ran out. */
const char *target_names_claim(struct target_names *names, const char *wanted, const char *path);
/* Frees it. Accepts NULL. */
void target_names_release(struct target_names *names, const char *name);
