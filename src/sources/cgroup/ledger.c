/* Turns the totals of nested cgroups into each target's own steps and levels. */
#include "ledger.h"

#include <sensor/base/clock.h>
#include <sensor/base/paths.h>

#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

bool ledger_init(struct ledger *ledger)
{
    ledger->figures = calloc(2 * ledger->probe_count + 1, sizeof *ledger->figures);
    return ledger->figures != NULL;
}

void ledger_clear(struct ledger *ledger)
{
    free(ledger->figures);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* A cgroup that is dismissed and admitted again has two accounts for a moment, the new one inside the old. */
static bool is_part_of_outer(const struct probe *probe, const struct account *account)
{
    const struct account *outer = account->outer;
    return outer && (probe->event->adds_over_cgroups || compare_paths(outer, account) == 0);
}

static void put_inside(struct ledger *ledger, struct account *account, struct account *outer)
{
    account->outer = outer;
    if (outer)
        LIST_INSERT_HEAD(&outer->inner, account, among_inner);
    else
        LIST_INSERT_HEAD(&ledger->outermost, account, among_inner);
}

static void pass_outward(const struct ledger *ledger, struct account *account, size_t p)
{
    if (ledger->probes[p].is_level || !is_part_of_outer(&ledger->probes[p], account))
        return;
    account->outer->tallies[p].own += account->tallies[p].own;
    account->tallies[p].own = 0;
}

void ledger_note_gone(struct ledger *ledger, struct account *account)
{
    if (account->gone)
        return;
    account->gone = true;
    /* Inner accounts have had steps that its own files will never show, and the files around it hold those too. */
    for (size_t p = 0; p < ledger->probe_count; p++)
        if (account->tallies[p].own < 0)
            pass_outward(ledger, account, p);
    for (struct account *inner = NULL; (inner = LIST_FIRST(&account->inner));) {
        LIST_REMOVE(inner, among_inner);
        put_inside(ledger, inner, account->outer);
    }
    LIST_REMOVE(account, among_inner);
    struct account **place = tfind(account, &ledger->by_path, compare_paths);
    if (place && *place == account && account->outer && compare_paths(account->outer, account) == 0)
        *place = account->outer;
    else if (place && *place == account)
        tdelete(account, &ledger->by_path, compare_paths);
    account->outer = NULL;
}

/* Of what a new cgroup did before it was found, it gets only as much as the account around it has not paid out. */
static uint64_t bound_past(struct ledger *ledger, const struct account *account, size_t p, uint64_t past,
                           const struct account **peeked)
{
    const struct account *outer = account->outer;
    struct figure *figures = ledger->figures + ledger->probe_count;
    if (!past || !is_part_of_outer(&ledger->probes[p], account))
        return past;
    while (outer->tallies[p].from_birth && is_part_of_outer(&ledger->probes[p], outer))
        outer = outer->outer;
    if (!outer->tallies[p].known)
        return past;
    if (*peeked != outer)
        *peeked = ledger->read(ledger->context, outer->target, figures) ? outer : NULL;
    if (!*peeked)
        return past;
    return figures[p].cause ? past : MIN(past, figures[p].value - MIN(figures[p].value, outer->tallies[p].reported));
}

static void take_figure(struct ledger *ledger, struct account *account, size_t p, const struct account **peeked)
{
    const struct probe *probe = &ledger->probes[p];
    struct figure figure = ledger->figures[p];
    struct tally *tally = &account->tallies[p];
    tally->cause = figure.cause;
    if (figure.cause) {
        tally->known = false;
        /* A controller that is enabled counts from 0, whereas pressure is only hidden. */
        tally->from_birth |= figure.cause == ENOENT && probe->layout != LAYOUT_PRESSURE;
        return;
    }
    if (probe->is_level) {
        tally->own = (int64_t)figure.value;
    } else if (tally->from_birth || (tally->known && figure.value >= tally->total)) {
        uint64_t step =
            tally->from_birth ? bound_past(ledger, account, p, figure.value, peeked) : figure.value - tally->total;
        if (tally->from_birth)
            tally->reported = figure.value - step;
        tally->own += (int64_t)step;
        struct tally *around = is_part_of_outer(probe, account) ? &account->outer->tallies[p] : NULL;
        if (around && (around->known || around->from_birth))
            around->own -= (int64_t)step;
    } else {
        tally->cause = tally->known ? ERANGE : EAGAIN;
        tally->reported = figure.value;
    }
    tally->total = figure.value;
    tally->known = true;
    tally->from_birth = false;
}

static void look_at_one(struct ledger *ledger, struct account *account)
{
    if (!ledger->read(ledger->context, account->target, ledger->figures)) {
        ledger_note_gone(ledger, account);
        return;
    }
    int64_t now_ns = clock_monotonic_ns();
    const struct account *peeked = NULL;
    for (size_t s = 0; s < ledger->span_count; s++) {
        const struct span *span = &ledger->spans[s];
        bool whole = true;
        for (size_t p = span->first; p < span->first + span->count; p++) {
            take_figure(ledger, account, p, &peeked);
            whole &= !account->tallies[p].cause;
        }
        if (whole)
            account->states[s].to_ns = now_ns;
    }
}

static void look_inside(struct ledger *ledger, struct account *account)
{
    for (struct account *inner = LIST_FIRST(&account->inner), *next = NULL; inner; inner = next) {
        next = LIST_NEXT(inner, among_inner);
        look_at_one(ledger, inner);
        for (size_t p = 0; p < ledger->probe_count; p++) {
            const struct tally *tally = &inner->tallies[p];
            if (ledger->probes[p].is_level && tally->known && account->tallies[p].known &&
                is_part_of_outer(&ledger->probes[p], inner))
                account->tallies[p].own -= (int64_t)tally->total;
        }
    }
}

void ledger_look(struct ledger *ledger, struct account *account)
{
    if (!account->gone)
        look_at_one(ledger, account);
    look_inside(ledger, account);
}

bool ledger_pay_out(const struct ledger *ledger, struct account *account, size_t span, uint64_t *values)
{
    struct span_state *state = &account->states[span];
    bool whole = state->to_ns != 0;
    for (size_t e = 0; e < ledger->spans[span].count; e++) {
        size_t p = ledger->spans[span].first + e;
        struct tally *tally = &account->tallies[p];
        uint64_t own = (uint64_t)MAX(0, tally->own);
        tally->reported = tally->total;
        if (whole)
            values[COLUMN_FIRST_EVENT + e] = own + (ledger->probes[p].is_level ? 0 : values[COLUMN_FIRST_EVENT + e]);
        if (!ledger->probes[p].is_level)
            tally->own = whole ? MIN(0, tally->own) : 0;
        account->has_counted |= own != 0;
    }
    if (whole) {
        values[COLUMN_TIME_ENABLED] += (uint64_t)(state->to_ns - state->from_ns);
        values[COLUMN_TIME_RUNNING] += (uint64_t)(state->to_ns - state->from_ns);
    }
    state->from_ns = whole ? state->to_ns : clock_monotonic_ns();
    state->to_ns = 0;
    return whole;
}

struct account *ledger_find(const struct ledger *ledger, const char *path)
{
    struct account **place = tfind(&path, &ledger->by_path, compare_paths);
    return place ? *place : NULL;
}

static struct account *find_outer(struct ledger *ledger, const struct target_spec *spec)
{
    struct account *namesake = NULL;
    while ((namesake = ledger_find(ledger, spec->path)) && namesake->target->spec.cgroup_id != spec->cgroup_id)
        ledger_note_gone(ledger, namesake);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", spec->path);
    struct account *found = namesake;
    for (char *slash = NULL; !found && (slash = strrchr(path, '/'));) {
        *slash = '\0';
        found = ledger_find(ledger, *path ? path : "/");
    }
    return found;
}

/* What they have done so far is taken off their old outer account, as the new one counts only from here on. */
static void adopt_inner(struct ledger *ledger, struct account *account)
{
    struct account *next = account->outer ? LIST_FIRST(&account->outer->inner) : LIST_FIRST(&ledger->outermost);
    for (struct account *each = next; each; each = next) {
        next = LIST_NEXT(each, among_inner);
        if (!path_is_inside(each->path, account->path))
            continue;
        look_at_one(ledger, each);
        if (each->gone)
            continue;
        LIST_REMOVE(each, among_inner);
        put_inside(ledger, each, account);
        for (size_t p = 0; p < ledger->probe_count; p++)
            account->tallies[p].from_birth = false;
    }
}

struct account *ledger_open(struct ledger *ledger, const struct target *target)
{
    struct account *account = calloc(1, sizeof *account + ledger->span_count * sizeof(struct span_state) +
                                            ledger->probe_count * sizeof(struct tally));
    if (!account)
        return NULL;
    const struct target_spec *spec = &target->spec;
    struct account *outer = find_outer(ledger, spec);
    account->path = spec->path;
    struct account **place = tsearch(account, &ledger->by_path, compare_paths);
    if (!place) {
        free(account);
        return NULL;
    }
    *place = account;
    account->target = target_ref((struct target *)target);
    account->states = (struct span_state *)(account + 1);
    account->tallies = (struct tally *)(account->states + ledger->span_count);
    for (size_t s = 0; s < ledger->span_count; s++)
        account->states[s].from_ns = clock_monotonic_ns();
    for (size_t p = 0; p < ledger->probe_count; p++)
        account->tallies[p].from_birth = spec->born && !spec->existed;
    put_inside(ledger, account, outer);
    if (spec->encloses || spec->existed || strcmp(spec->path, "/") == 0)
        adopt_inner(ledger, account);
    return account;
}

void ledger_close(struct ledger *ledger, struct account *account)
{
    for (size_t p = 0; p < ledger->probe_count; p++)
        pass_outward(ledger, account, p);
    ledger_note_gone(ledger, account);
    target_unref(account->target);
    free(account);
}
