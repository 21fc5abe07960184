/* Sleeps until what a path leads to may have changed: through a write, a rename, a swapped link or a new directory. */
#pragma once

#include <sensor/base/buffer.h>

/* Starts zeroed, but for `fd`, which is -1. For one thread at a time. */
struct path_watch {
    int fd;            /* readable after a change, until path_watch_forget() */
    struct buffer ids; /* of int: inotify's watches */
};

/*
 * Watches each step of the path as it resolves now, and a directory's list of names. The path need not exist. False if
 * a change could go unseen, as on a network file system or at a limit of inotify.
 */
bool path_watch_add(struct path_watch *watch, const char *path);
/* Drops every path, and the changes so far. */
void path_watch_forget(struct path_watch *watch);
/* It takes the kernel 10 ms less if path_watch_forget() was called a while before. */
void path_watch_close(struct path_watch *watch);
