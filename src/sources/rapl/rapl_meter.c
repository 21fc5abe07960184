/* RAPL as a type of meter, so that no other is read for the same sockets. */
#include "rapl.h"
#include "sources/meters/meter_type.h"

static bool find_meters(struct meter_search *search, struct error *err)
{
    enum source_id source;
    unsigned found = rapl_choose(search->plan->rapl, DIVIDED_DOMAINS, &source);
    for (unsigned d = 0; d < RAPL_DOMAIN_COUNT; d++)
        if ((found >> d & 1) && !meter_search_add(search, (struct found_meter){.domain = d, .name = "RAPL"}, err))
            return false;
    return found || rapl_explain(search->plan->rapl, search->host, DIVIDED_DOMAINS, err);
}

const struct meter_type rapl_meter = {.find = find_meters};
