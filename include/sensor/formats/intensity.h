/* The carbon intensity of electricity over time, in grams of CO2e for each kWh. */
#pragma once

#include <sensor/base/buffer.h>

/* Starts zeroed. */
struct intensity {
    struct buffer spans; /* in the order of time */
};

/* Takes a figure that holds at all times, or the path of a CSV file of times and figures. */
bool intensity_load(struct intensity *intensity, const char *figure_or_path, struct error *err);
void intensity_clear(struct intensity *intensity);
/* The mean over the time that ends at `end_ms`, or NAN if it is not known for all of that time. */
double intensity_mean(const struct intensity *intensity, int64_t end_ms, int64_t length_ms);
