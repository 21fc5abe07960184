/* Where a daemon's control socket is when its config names no path. */
#include <sensor/daemon/control.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define SYSTEM_DIRECTORY "/run/sensor"
#define SOCKET_NAME "/control"

/* A user's own directories, the best first. */
struct own_places {
    size_t count;
    char directories[2][PATH_MAX];
};

/* Whether it is this user's own directory, and no link, with none of the `forbidden` permissions. */
static bool is_own(const char *directory, mode_t forbidden)
{
    struct stat file;
    return lstat(directory, &file) == 0 && S_ISDIR(file.st_mode) && file.st_uid == geteuid() &&
           !(file.st_mode & forbidden);
}

static bool is_private(const char *directory)
{
    return is_own(directory, S_IWGRP | S_IWOTH);
}

static void find_own_places(struct own_places *places)
{
    places->count = 0;
    if (geteuid() == 0)
        return;
    /* After `su`, the variable may still name another user's, and under cron it is not set. */
    char usual[32];
    snprintf(usual, sizeof usual, "/run/user/%u", geteuid());
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (!runtime || *runtime != '/' || !is_own(runtime, 0))
        runtime = usual;
    if (is_own(runtime, 0))
        snprintf(places->directories[places->count++], PATH_MAX, "%s/sensor", runtime);
    snprintf(places->directories[places->count++], PATH_MAX, "/tmp/sensor-%u", geteuid());
}

static bool make_private(const char *directory, struct error *err)
{
    if (mkdir(directory, 0700) < 0 && errno != EEXIST)
        return error_set_errno(err, STATUS_FAILED, "cannot make %s", directory);
    return is_private(directory) ||
           error_set(err, STATUS_FAILED, "%s is not a directory that only this user can write to", directory);
}

char *control_prepare_place(const char *path, struct error *err)
{
    struct own_places places;
    find_own_places(&places);
    /* The service has a user of its own, for which systemd makes the machine's directory. */
    if (!path && (!places.count || faccessat(AT_FDCWD, SYSTEM_DIRECTORY, W_OK, AT_EACCESS) == 0))
        path = SYSTEM_DIRECTORY SOCKET_NAME;
    auto_free char *chosen = path ? strdup(path) : text_format("%s" SOCKET_NAME, places.directories[0]);
    auto_free char *copy = chosen ? strdup(chosen) : NULL;
    if (!copy) {
        error_no_memory(err);
        return NULL;
    }
    return (path ? directory_make : make_private)(dirname(copy), err) ? steal(chosen) : NULL;
}

int control_connect_usual(struct error *err)
{
    struct own_places places;
    find_own_places(&places);
    auto_buffer struct buffer tried = {0};
    for (size_t i = 0; i <= places.count; i++) {
        bool own = i < places.count;
        char path[PATH_MAX + sizeof SOCKET_NAME];
        snprintf(path, sizeof path, "%s" SOCKET_NAME, own ? places.directories[i] : SYSTEM_DIRECTORY);
        buffer_printf(&tried, "%s%s", i ? " or " : "", path);
        /* Another user may have made a directory of that name, to pose as the sensor. */
        if (own && !is_private(places.directories[i]))
            continue;
        int fd = control_connect(path, err);
        if (fd >= 0)
            return fd;
        if (err->cause != ENOENT) {
            error_prefix(err, "%s", path);
            return -1;
        }
    }
    error_format(err, STATUS_FAILED, "no sensor answers at %s", buffer_text(&tried) ? tried.data : SYSTEM_DIRECTORY);
    err->cause = ENOENT;
    return -1;
}
