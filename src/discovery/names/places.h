/* Works out which directories on this node may hold names. */
#pragma once

#include "source.h"

enum {
    NAMES_MAX_USERS = 256
};

struct names_user {
    uid_t uid;
    char *home; /* NULL if unknown */
};

/* Starts zeroed. */
struct names_places {
    size_t count;
    struct names_place *items;
    /* Kept between listings, as the user database may be remote. */
    size_t user_count;
    struct names_user users[NAMES_MAX_USERS];
};

/* Adds the places of the system, or those of each user who has a runtime directory. */
void names_places_add(struct names_places *places, const struct names_config *config,
                      const struct names_source *const *sources, size_t source_count, bool of_users);
/* Forgets the places, but not the users. */
void names_places_reset(struct names_places *places);
void names_places_clear(struct names_places *places);
