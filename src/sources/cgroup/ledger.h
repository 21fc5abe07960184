/*
 * Keeps what each target's files have counted, less the targets inside it. For one thread at a time.
 *
 * A file counts a cgroup with its descendants, whatever back end counts the other events. So each step of an inner
 * account is also taken off the account around it, which is read first: it can fall short for a tick, and is not over.
 */
#pragma once

#include "probe.h"

#include <sys/queue.h>

/* What one look at a file found. */
struct figure {
    uint64_t value;
    int cause; /* an errno value, or 0 */
};

/* One event of one account. */
struct tally {
    uint64_t total;    /* the file's value at the last look */
    uint64_t reported; /* the part of it that has been paid out, by this account or one around it */
    int64_t own;       /* a count that is yet to be paid out, or a debt; or a level less the inner ones */
    int cause;         /* why the last look gave no step, or 0 */
    bool known;        /* `total` holds */
    bool from_birth;   /* all that the file will first show is new */
};

/* One group of one account. */
struct span_state {
    int64_t from_ns; /* where the last one ended */
    int64_t to_ns;   /* the last look that had all its events, if there has been one since; else 0 */
    bool lacking;    /* the source has told of that */
};

struct account {
    const char *path; /* the target's; first, as the key */
    struct target *target;
    struct account *outer;
    LIST_HEAD(, account) inner;
    LIST_ENTRY(account) among_inner;
    bool gone;
    struct span_state *states; /* by span */
    struct tally *tallies;     /* by probe */

    /* The source keeps these. */
    struct cgroup_files *source;
    LIST_ENTRY(account) among_expected;
    bool expected;       /* it has no set yet */
    bool empty;          /* it had no process when it was last looked at, and none is known to have come since */
    bool has_counted;    /* something other than 0 */
    bool closed_out;     /* its end has been judged */
    uint64_t first_tick; /* the number of the tick in which it was expected, and then opened */
    uint64_t round;      /* in which its outer account looked at it for it; else 0 */
    int events_fd;
};

/* The probes of one group. */
struct span {
    const struct group *group;
    size_t first;
    size_t count;
};

/* Fills a figure for each probe. False if the cgroup is gone. */
typedef bool ledger_reader(void *context, const struct target *target, struct figure *figures);

/* The caller sets the members down to `context`. */
struct ledger {
    struct probe *probes;
    size_t probe_count;
    struct span *spans;
    size_t span_count;
    ledger_reader *read;
    void *context;

    void *by_path; /* for tsearch() */
    LIST_HEAD(, account) outermost;
    struct figure *figures; /* room for two looks */
};

/* False when memory ran out. */
bool ledger_init(struct ledger *ledger);
/* After every account is closed. Accepts one that was never initialised. */
void ledger_clear(struct ledger *ledger);

/* Puts it between the accounts around and inside it, without a look at its own files. NULL when memory ran out. */
struct account *ledger_open(struct ledger *ledger, const struct target *target);
/* What it has not paid out goes to the account around it. */
void ledger_close(struct ledger *ledger, struct account *account);
/* The newest account with that path whose cgroup is not known to be gone, or NULL. */
struct account *ledger_find(const struct ledger *ledger, const char *path);
/* It keeps what it has, and is looked at no more. What it falls short goes to the account around it. */
void ledger_note_gone(struct ledger *ledger, struct account *account);

/* Reads its files, and then those of the accounts directly inside it. */
void ledger_look(struct ledger *ledger, struct account *account);
/* Adds one group's times and counts to `values`, and sets its levels. False, with its counts dropped, if it has none.
 */
bool ledger_pay_out(const struct ledger *ledger, struct account *account, size_t span, uint64_t *values);
