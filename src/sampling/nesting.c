/* Keeps track of how much of an outer target's reading is the work of inner ones. */
#include "nesting.h"

#include "reading.h"

#include <sensor/base/paths.h>

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const char *path_of(const struct monitor *monitor)
{
    return monitor->actor.target->spec.path;
}

bool nesting_add_outer(struct nesting *nesting, struct monitor *monitor)
{
    if (!monitor->overlap)
        monitor->overlap = calloc(2 * nesting->layout->value_count + 1, sizeof *monitor->overlap);
    if (!monitor->overlap)
        return false;
    monitor->own = monitor->overlap + nesting->layout->value_count;
    LIST_INSERT_HEAD(&nesting->outers, monitor, among_outers);
    monitor->is_outer = true;
    return true;
}

void nesting_remove_outer(struct monitor *monitor)
{
    LIST_REMOVE(monitor, among_outers);
    monitor->is_outer = false;
}

bool nesting_is_inside(const struct monitor *inner, const struct monitor *outer)
{
    return path_is_inside(path_of(inner), path_of(outer));
}

struct monitor *nesting_find_outer(const struct nesting *nesting, const struct monitor *monitor)
{
    struct monitor *found = NULL;
    for (struct monitor *outer = LIST_FIRST(&nesting->outers); outer; outer = LIST_NEXT(outer, among_outers))
        if (nesting_is_inside(monitor, outer) && (!found || nesting_is_inside(outer, found)))
            found = outer;
    return found;
}

unsigned nesting_depth(const struct monitor *monitor)
{
    unsigned depth = 0;
    while ((monitor = monitor->outer))
        depth++;
    return depth;
}

static void charge(const struct nesting *nesting, const struct monitor *monitor, int sign)
{
    if (monitor->outer)
        overlap_add(monitor->outer->overlap, &monitor->actor.reading, sign, nesting->layout);
}

/* The next tick charges the whole reading to the new outer monitor, so the part that is not its own is credited now. */
void nesting_move(const struct nesting *nesting, struct monitor *monitor, struct monitor *outer)
{
    charge(nesting, monitor, +1);
    if (monitor->outer)
        monitor->outer->inner_count--;
    monitor->outer = outer;
    if (outer)
        outer->inner_count++;
    charge(nesting, monitor, -1);
}

void nesting_suspend(const struct nesting *nesting, struct monitor *outer, struct actor *const *inner, size_t count)
{
    for (size_t i = 0; i < count; i++)
        charge(nesting, monitor_of(inner[i]), +1);
    for (size_t i = 0; i < nesting->layout->value_count; i++)
        outer->own[i] = MAX(0, (int64_t)outer->actor.reading.values[i] - MAX(0, outer->overlap[i]));
    outer->suspended = true;
}

void nesting_forfeit(struct monitor *outer)
{
    outer->suspended = true;
}

/* Takes all of a suspended monitor's reading for overlap, but for what is known to be its own. */
static void take_for_overlap(const struct nesting *nesting, struct monitor *outer)
{
    for (size_t i = 0; i < nesting->layout->value_count; i++) {
        outer->overlap[i] = (int64_t)outer->actor.reading.values[i] - outer->own[i];
        outer->own[i] = 0;
    }
}

void nesting_resume(const struct nesting *nesting, struct monitor *outer, struct actor *const *inner, size_t count)
{
    take_for_overlap(nesting, outer);
    for (size_t i = 0; i < count; i++)
        charge(nesting, monitor_of(inner[i]), -1);
    if (outer->blind)
        reading_drop_files(&outer->actor.reading, nesting->layout);
    outer->suspended = outer->blind = false;
}

void nesting_restart(const struct nesting *nesting, struct monitor *monitor)
{
    if (!monitor->overlap)
        return;
    memset(monitor->overlap, 0, nesting->layout->value_count * sizeof *monitor->overlap);
    memset(monitor->own, 0, nesting->layout->value_count * sizeof *monitor->own);
    monitor->suspended = monitor->is_outer;
}

static void collect(const struct nesting *nesting, struct monitor *outer)
{
    if (outer->blind)
        reading_drop_files(&outer->actor.reading, nesting->layout);
    if (outer->suspended)
        take_for_overlap(nesting, outer);
    overlap_subtract(outer->overlap, &outer->actor.reading, nesting->layout);
}

void nesting_settle(const struct nesting *nesting, struct monitor *const *monitors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        charge(nesting, monitors[i], +1);
    for (size_t i = 0; i < count; i++)
        if (monitors[i]->overlap && monitors[i]->actor.reading.values && !monitor_is_held(monitors[i]))
            collect(nesting, monitors[i]);
    /* A held reading is not cleared, and comes round again. */
    for (size_t i = 0; i < count; i++)
        if (monitors[i]->outer && monitor_is_held(monitors[i]))
            charge(nesting, monitors[i], -1);
}
