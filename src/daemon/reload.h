/* Loads the config again, on request or when its files change. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/base/path_watch.h>
#include <sensor/discovery/discovery.h>
#include <sensor/output/outputs.h>

struct reloader {
    const struct arguments *arguments;
    const struct config *running; /* the one that the sensor started with */
    struct discovery *discovery;  /* or NULL */
    struct outputs *outputs;
    struct health *health;

    struct config *loaded;
    struct buffer stamps; /* of the files as they were last read */
    struct path_watch watch;
    bool polling;     /* the watch cannot see every change */
    int64_t check_ns; /* monotonic: when to call reloader_check() next */
};

/* For one whose first members are set and whose others are zero. */
void reloader_start(struct reloader *reloader, struct config *config);
void reloader_clear(struct reloader *reloader);
/* When it is readable, call reloader_notice(). It is -1 while a check is due anyway. */
int reloader_fd(const struct reloader *reloader);
void reloader_notice(struct reloader *reloader);
/* Reloads if the config file or a drop-in has changed. */
void reloader_check(struct reloader *reloader);
/* A config that is not valid is logged, and the old one stays. */
void reloader_reload(struct reloader *reloader);
/* Records that `config` is in force, and names the keys of it that wait for a restart. */
void reloader_announce(const struct reloader *reloader, const struct config *config);
