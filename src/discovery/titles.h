/* What reports call targets: the path or a template's result, and never the same for two at once. */
#pragma once

#include <sensor/data/metadata.h>

/* Starts zeroed, and holds nothing once every title is released. */
struct titles {
    void *taken; /* for tsearch() */
};

/*
 * The title that a target would have if it were alone, for the caller to free; NULL when memory ran out. It is the
 * path if `format` is NULL, names a key that `known` lacks, or gives a formula.
 */
char *title_wish(const char *format, const struct metadata *known, const char *path);
/* Whether a title is this wish, with or without a suffix. */
bool title_grants(const char *title, const char *wish);
/* The wish, with a suffix made from the path if it is taken or reserved. NULL when memory ran out. */
const char *titles_claim(struct titles *titles, const char *wish, const char *path);
/* Frees it. Accepts NULL. */
void titles_release(struct titles *titles, const char *title);
