/* Keeps the debts of outer targets. */
#include "nesting.h"

#include "reading.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const char *path_of(const struct member *member)
{
    return member->actor.target->spec.path;
}

bool nesting_add_outer(struct nesting *nesting, struct member *member)
{
    if (!member->debt)
        member->debt = calloc(2 * nesting->layout->value_count + 1, sizeof *member->debt);
    if (!member->debt)
        return false;
    member->own = member->debt + nesting->layout->value_count;
    LIST_INSERT_HEAD(&nesting->outers, member, among_outers);
    member->is_outer = true;
    return true;
}

void nesting_remove_outer(struct member *member)
{
    LIST_REMOVE(member, among_outers);
    member->is_outer = false;
}

bool nesting_is_inside(const struct member *inner, const struct member *outer)
{
    size_t length = strcmp(path_of(outer), "/") == 0 ? 0 : strlen(path_of(outer));
    const char *path = path_of(inner);
    return strncmp(path, path_of(outer), length) == 0 && path[length] == '/' && path[length + 1];
}

struct member *nesting_find_outer(const struct nesting *nesting, const struct member *member)
{
    struct member *found = NULL;
    for (struct member *outer = LIST_FIRST(&nesting->outers); outer; outer = LIST_NEXT(outer, among_outers))
        if (nesting_is_inside(member, outer) && (!found || nesting_is_inside(outer, found)))
            found = outer;
    return found;
}

unsigned nesting_depth(const struct member *member)
{
    unsigned depth = 0;
    while ((member = member->outer))
        depth++;
    return depth;
}

static void charge(const struct nesting *nesting, const struct member *member, int sign)
{
    if (member->outer)
        debt_add(member->outer->debt, &member->actor.reading, sign, nesting->layout);
}

/* The next tick charges the whole reading to the new outer member, so the part that is not its own is credited now. */
void nesting_move(const struct nesting *nesting, struct member *member, struct member *outer)
{
    charge(nesting, member, +1);
    if (member->outer)
        member->outer->inner_count--;
    member->outer = outer;
    if (outer)
        outer->inner_count++;
    charge(nesting, member, -1);
}

void nesting_suspend(const struct nesting *nesting, struct member *outer, struct actor *const *inner, size_t count)
{
    for (size_t i = 0; i < count; i++)
        charge(nesting, member_of(inner[i]), +1);
    for (size_t i = 0; i < nesting->layout->value_count; i++)
        outer->own[i] = MAX(0, (int64_t)outer->actor.reading.values[i] - MAX(0, outer->debt[i]));
    outer->suspended = true;
}

void nesting_forfeit(struct member *outer)
{
    outer->suspended = true;
}

/* Has a suspended member owe all of its reading but what is known to be its own. */
static void write_off(const struct nesting *nesting, struct member *outer)
{
    for (size_t i = 0; i < nesting->layout->value_count; i++)
        outer->debt[i] = (int64_t)outer->actor.reading.values[i] - outer->own[i];
}

static void clear_own(const struct nesting *nesting, struct member *outer)
{
    memset(outer->own, 0, nesting->layout->value_count * sizeof *outer->own);
}

void nesting_resume(const struct nesting *nesting, struct member *outer, struct actor *const *inner, size_t count)
{
    write_off(nesting, outer);
    clear_own(nesting, outer);
    for (size_t i = 0; i < count; i++)
        charge(nesting, member_of(inner[i]), -1);
    outer->suspended = false;
}

void nesting_restart(const struct nesting *nesting, struct member *member)
{
    if (!member->debt)
        return;
    memset(member->debt, 0, nesting->layout->value_count * sizeof *member->debt);
    clear_own(nesting, member);
    member->suspended = member->is_outer;
}

static void collect(const struct nesting *nesting, struct member *outer)
{
    if (outer->suspended) {
        write_off(nesting, outer);
        clear_own(nesting, outer);
    }
    debt_collect(outer->debt, &outer->actor.reading, nesting->layout);
}

void nesting_settle(const struct nesting *nesting, struct member *const *members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        charge(nesting, members[i], +1);
    for (size_t i = 0; i < count; i++)
        if (members[i]->debt && members[i]->actor.reading.values && !member_is_held(members[i]))
            collect(nesting, members[i]);
    /* A held reading is not cleared, and comes round again. */
    for (size_t i = 0; i < count; i++)
        if (members[i]->outer && member_is_held(members[i]))
            charge(nesting, members[i], -1);
}
