/* What a command takes on its command line. */
#pragma once

#include <sensor/config/config.h>

/* The common flags, a bit for each kind. Every command takes -v, -h and --version. */
enum common_flags {
    FLAGS_CONFIG = 1 << 0,      /* -c FILE, -x */
    FLAGS_NAME = 1 << 1,        /* -n */
    FLAGS_PERIOD = 1 << 2,      /* -f */
    FLAGS_RESCAN = 1 << 3,      /* --cgroup-discovery-interval */
    FLAGS_BASEPATH = 1 << 4,    /* -p */
    FLAGS_DURATION = 1 << 5,    /* --duration */
    FLAGS_LABEL = 1 << 6,       /* --label */
    FLAGS_GROUPS = 1 << 7,      /* -s, -c GROUP, -e, -o */
    FLAGS_OUTPUT = 1 << 8,      /* -r, -U, -D, -C */
    FLAGS_PORT = 1 << 9,        /* -P */
    FLAGS_ATTRIBUTION = 1 << 10 /* --attribution, --model, --idle-watts: set `estimates` for these */
};

enum {
    FLAGS_ALL = FLAGS_ATTRIBUTION - 1
};

/* A command's flag that may be repeated. */
struct list_flag {
    const char *name;       /* without its dashes */
    struct strings *values; /* each is added; the caller clears it */
};

/* What to tell someone who gives a common flag that the command does not take. */
struct flag_advice {
    unsigned flags; /* of enum common_flags */
    const char *text;
};

struct command_syntax {
    const char *help; /* the usage line, what it does, and its own flags */
    /* Each hides a common flag of its name. A name such as "o|output" gives it a letter too. */
    const struct command_flag *flags;
    size_t flag_count;
    bool takes_operands;
    bool takes_command;               /* after "--" */
    bool estimates;                   /* it takes the flags of attribution */
    unsigned common;                  /* the other common flags that it uses; the rest are refused */
    const struct list_flag *lists;    /* ends in a zeroed one; or NULL */
    const struct flag_advice *advice; /* likewise */
};

/*
 * As arguments_parse(). If the command takes no operands it stops at the first, which is left in `operands` for the
 * caller to refuse: what follows may be another program's flags.
 */
bool syntax_parse(const struct command_syntax *syntax, int argc, char **argv, struct arguments *arguments,
                  struct error *err);
/* The help text of the common flags that the command takes, a line for each. */
void syntax_print_flags(const struct command_syntax *syntax, FILE *out);
