/* Keeps the indexes of members in step. */
#include "roster.h"

static size_t hash_id(const void *id)
{
    return *(const uint64_t *)id;
}

static int compare_ids(const void *a, const void *b)
{
    return *(const uint64_t *)a != *(const uint64_t *)b;
}

/*
 * An enclosing target goes after all that are inside it, so that it counts only while none of them is refused and would
 * be charged to it. The rest of the machine is there to take just that work.
 */
static unsigned rank_of(const struct target_spec *spec)
{
    if (strcmp(spec->path, "/") == 0)
        return TARGET_MACHINE;
    if (!spec->encloses)
        return spec->kind;
    unsigned rank = RANK_COUNT;
    for (const char *slash = spec->path; slash && rank > FIRST_OUTER_RANK; slash = strchr(slash + 1, '/'))
        rank--;
    return rank;
}

static void enqueue(struct roster *roster, struct member *member, enum member_state state)
{
    member->state = state;
    member->rank = rank_of(&member->actor.target->spec);
    TAILQ_INSERT_TAIL(&roster->queues[state][member->rank], member, in_state);
    roster->in_state[state]++;
}

static void dequeue(struct roster *roster, struct member *member)
{
    TAILQ_REMOVE(&roster->queues[member->state][member->rank], member, in_state);
    roster->in_state[member->state]--;
}

static bool grow(struct roster *roster)
{
    size_t capacity = roster->capacity ? roster->capacity * 2 : 64;
    struct member **members = reallocarray(roster->members, capacity, sizeof(struct member *));
    if (!members)
        return false;
    roster->members = members;
    struct actor **scratch = reallocarray(roster->scratch, capacity + 1, sizeof(struct actor *));
    if (!scratch)
        return false;
    roster->scratch = scratch;
    roster->capacity = capacity;
    return true;
}

bool roster_init(struct roster *roster)
{
    for (size_t state = 0; state < MEMBER_STATE_COUNT; state++)
        for (size_t rank = 0; rank < RANK_COUNT; rank++)
            TAILQ_INIT(&roster->queues[state][rank]);
    roster->by_id = zhashx_new();
    zhashx_set_key_hasher(roster->by_id, hash_id);
    zhashx_set_key_comparator(roster->by_id, compare_ids);
    zhashx_set_key_duplicator(roster->by_id, NULL);
    zhashx_set_key_destructor(roster->by_id, NULL);
    return grow(roster);
}

static void member_free(struct member *member)
{
    actor_clear(&member->actor);
    free(member->debt);
    free(member);
}

void roster_clear(struct roster *roster)
{
    zhashx_destroy(&roster->by_id);
    for (size_t i = 0; i < roster->count; i++)
        member_free(roster->members[i]);
    free(roster->members);
    free(roster->scratch);
}

struct member *roster_add(struct roster *roster, struct target *target)
{
    if (roster->count == roster->capacity && !grow(roster))
        return NULL;
    struct member *member = calloc(1, sizeof *member);
    if (!member)
        return NULL;
    member->id = target->spec.id;
    actor_update(&member->actor, target);
    zhashx_insert(roster->by_id, &member->id, member);
    roster->members[roster->count++] = member;
    roster->sorted = false;
    enqueue(roster, member, MEMBER_WAITING);
    return member;
}

struct member *roster_find(const struct roster *roster, uint64_t id)
{
    return zhashx_lookup(roster->by_id, &id);
}

void roster_update(struct roster *roster, struct member *member, struct target *target)
{
    actor_update(&member->actor, target);
    roster->sorted = false;
    if (member->rank != rank_of(&target->spec))
        roster_move(roster, member, member->state);
}

void roster_forget(struct roster *roster, struct member *member)
{
    zhashx_delete(roster->by_id, &member->id);
    member->removed = true;
    roster->sorted = false;
}

void roster_move(struct roster *roster, struct member *member, enum member_state state)
{
    dequeue(roster, member);
    enqueue(roster, member, state);
}

struct member *roster_first(const struct roster *roster, enum member_state state, size_t from_rank)
{
    for (size_t rank = from_rank; rank < RANK_COUNT; rank++)
        if (!TAILQ_EMPTY(&roster->queues[state][rank]))
            return TAILQ_FIRST(&roster->queues[state][rank]);
    return NULL;
}

struct member *roster_last(const struct roster *roster, enum member_state state)
{
    for (size_t rank = RANK_COUNT; rank-- > 0;)
        if (!TAILQ_EMPTY(&roster->queues[state][rank]))
            return TAILQ_LAST(&roster->queues[state][rank], member_queue);
    return NULL;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = *(struct member *const *)left;
    const struct member *b = *(struct member *const *)right;
    int order = strcmp(a->actor.target->spec.name, b->actor.target->spec.name);
    if (!order)
        order = b->removed - a->removed;
    return order ? order : (a->id > b->id) - (a->id < b->id);
}

void roster_sort(struct roster *roster)
{
    if (!roster->sorted)
        qsort(roster->members, roster->count, sizeof(struct member *), compare_members);
    roster->sorted = true;
}

void roster_sweep(struct roster *roster)
{
    if (!roster->in_state[MEMBER_ENDED])
        return;
    size_t kept = 0;
    for (size_t i = 0; i < roster->count; i++) {
        struct member *member = roster->members[i];
        if (member->state == MEMBER_ENDED) {
            dequeue(roster, member);
            member_free(member);
        } else {
            roster->members[kept++] = member;
        }
    }
    roster->count = kept;
}
