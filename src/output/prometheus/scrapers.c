/* Remembers the last scrapes of the most recent clients. */
#include "scrapers.h"

#include <sensor/base/clock.h>

#include <string.h>

#define YOUTH_NS (300 * NS_PER_S)

static size_t find(const struct scrapers *scrapers, const struct scraper_id *id)
{
    size_t i = 0;
    while (i < scrapers->count && (strcmp(scrapers->each[i].id.address, id->address) != 0 ||
                                   strcmp(scrapers->each[i].id.agent, id->agent) != 0))
        i++;
    return i;
}

/*
 * A stranger may be a Prometheus that has moved, and would count everything again after a 0. Only soon after the start
 * is it taken for one that has seen nothing of this run.
 */
struct served scrapers_recall(const struct scrapers *scrapers, const struct scraper_id *id, bool periodic,
                              uint64_t changes)
{
    size_t i = find(scrapers, id);
    if (i < scrapers->count)
        return scrapers->each[i].served;
    bool is_first =
        periodic && scrapers->count < MAX_SCRAPERS && clock_monotonic_ns() - scrapers->started_ns < YOUTH_NS;
    return is_first ? (struct served){0} : (struct served){changes, changes};
}

void scrapers_note(struct scrapers *scrapers, const struct scraper_id *id, struct served served)
{
    size_t i = find(scrapers, id);
    if (i < scrapers->count && scrapers->each[i].served.last > served.last)
        return; /* a scrape that began later has overtaken this one */
    if (i == MAX_SCRAPERS)
        i--;
    else if (i == scrapers->count)
        scrapers->count++;
    memmove(&scrapers->each[1], &scrapers->each[0], i * sizeof scrapers->each[0]);
    scrapers->each[0] = (struct scraper){*id, served};
}
