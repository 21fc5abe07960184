/* What each client has been served, so that a counter which is new to it can start at 0. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_SCRAPERS = 64
};

/* A client is an address and a program, so that curl does not take the zeros of a Prometheus beside it. */
struct scraper_id {
    char address[INET6_ADDRSTRLEN];
    char agent[64];
};

/* What `series.changes` was when each of a client's last two whole scrapes began. */
struct served {
    uint64_t last;
    uint64_t before_last;
};

/* Starts zeroed, but for `started_ns`. The one that was served last comes first. */
struct scrapers {
    struct scraper {
        struct scraper_id id;
        struct served served;
    } each[MAX_SCRAPERS];
    size_t count;
    int64_t started_ns;
};

/* `periodic` is whether the client says that it scrapes again and again. `changes` is that of this moment. */
struct served scrapers_recall(const struct scrapers *scrapers, const struct scraper_id *id, bool periodic,
                              uint64_t changes);
/* After a whole scrape. When there is no room, the client that was served longest ago is forgotten. */
void scrapers_note(struct scrapers *scrapers, const struct scraper_id *id, struct served served);
