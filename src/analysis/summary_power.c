/* Keeps, for each row, node, socket and domain, the joules and the time that they cover. */
#include "summary_power.h"

#include <sensor/base/clock.h>

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct node_sum *node_sums_find(struct node_sum **list, const struct timeline *timeline)
{
    while (*list && (*list)->timeline != timeline)
        list = &(*list)->next;
    if (!*list && (*list = calloc(1, sizeof **list)))
        (*list)->timeline = timeline;
    return *list;
}

void node_sums_free(struct node_sum *list)
{
    for (struct node_sum *next = NULL; list; list = next) {
        next = list->next;
        free(list->meters);
        free(list);
    }
}

void node_sums_reset(struct node_sum *list)
{
    for (; list; list = list->next) {
        list->reported_ns = 0;
        if (list->meters)
            memset(list->meters, 0, list->socket_count * sizeof *list->meters);
    }
}

void node_sum_report(struct node_sum *node)
{
    if (node->reported_ns && node->tick_ms == node->timeline->tick_ms)
        return;
    node->tick_ms = node->timeline->tick_ms;
    node->reported_ns += node->timeline->interval_ns;
}

bool node_sum_add(struct node_sum *node, unsigned socket, size_t domain, wide_sum energy, uint64_t covered_ns)
{
    if (socket >= node->socket_count) {
        struct meter_sum(*meters)[DOMAIN_COUNT] = reallocarray(node->meters, socket + 1, sizeof *meters);
        if (!meters)
            return false;
        memset(meters + node->socket_count, 0, (socket + 1 - node->socket_count) * sizeof *meters);
        node->meters = meters;
        node->socket_count = socket + 1;
    }
    struct meter_sum *meter = &node->meters[socket][domain];
    if (meter->tick_ms == node->timeline->tick_ms)
        meter->covered_ns -= meter->tick_ns;
    meter->tick_ms = node->timeline->tick_ms;
    meter->tick_ns = covered_ns;
    meter->covered_ns += covered_ns;
    meter->energy += energy;
    return true;
}

void node_sums_uncover(struct node_sum *list, const struct timeline *timeline, unsigned socket, size_t domain,
                       int64_t from_ms)
{
    while (list && list->timeline != timeline)
        list = list->next;
    if (!list || socket >= list->socket_count || list->meters[socket][domain].tick_ms <= from_ms)
        return;
    struct meter_sum *meter = &list->meters[socket][domain];
    uint64_t still_ns = (uint64_t)(meter->tick_ms - from_ms) * NS_PER_MS;
    /* Timestamps and intervals differ by a little, which must not be left over as time at 0 W. */
    meter->covered_ns = meter->covered_ns > still_ns + meter->tick_ns / 2 ? meter->covered_ns - still_ns : 0;
    meter->tick_ns = 0;
}

struct domain_power node_sums_power(const struct node_sum *list, size_t domain)
{
    struct domain_power power = {.scale = 1};
    double recorded = 0;
    double added = 0;
    for (; list; list = list->next) {
        for (size_t socket = 0; socket < list->socket_count; socket++) {
            const struct meter_sum *meter = &list->meters[socket][domain];
            if (!meter->tick_ms)
                continue;
            power.measured |= meter->covered_ns || meter->energy || !list->reported_ns;
            if (meter->covered_ns < list->reported_ns)
                power.uncovered_ns = MAX(power.uncovered_ns, list->reported_ns - meter->covered_ns);
            recorded += (double)meter->energy;
            if (meter->covered_ns)
                added += (double)meter->energy * ((double)list->reported_ns / (double)meter->covered_ns - 1);
        }
    }
    if (recorded > 0)
        power.scale += added / recorded;
    return power;
}
