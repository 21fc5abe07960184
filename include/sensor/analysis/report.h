/* Reports: one HTML page that works offline, of recordings or of a comparison. */
#pragma once

#include <sensor/analysis/summary.h>

/*
 * Writes the page of the recordings to `path`. Unless `figures` is NULL, each chart is also saved in that directory as
 * an SVG file. The request gives the recordings, the carbon and whether to share the idle energy.
 */
bool report_recordings(const struct summary_request *request, const char *path, const char *figures, struct error *err);
/* The same for a comparison, as `sensor compare --json` writes it, which is borrowed. */
bool report_comparison(json_object *comparison, const char *path, const char *figures, struct error *err);
