/* The common flags, for the parser of command lines. */
#pragma once

#include <sensor/config/syntax.h>

enum {
    COMMON_FLAG_COUNT = 22
};

struct flag_use;
struct flag_parser;

struct flag {
    unsigned kind;     /* of enum common_flags; 0 if every command takes it */
    char letter;       /* or 0 */
    const char *name;  /* or NULL */
    const char *value; /* its name in the help; NULL if it takes none */
    bool (*apply)(struct flag_parser *parser, const struct flag_use *use, struct error *err);
    const char *key;
    const char *help;
};

/* A common flag as it was typed. */
struct flag_use {
    const struct flag *flag;
    const char *value;
};

extern const struct flag common_flags[COMMON_FLAG_COUNT];

/* They come all at once, because what -c means depends on what follows it. */
bool flags_apply(const struct flag_use *uses, size_t count, struct arguments *arguments, struct error *err);
