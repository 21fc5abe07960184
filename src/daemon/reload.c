/* Notices changed config files and applies them. */
#include "reload.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>

#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <sys/stat.h>

/* Where inotify is blind. */
#define POLL_PERIOD_NS (500 * NS_PER_MS)
/* An editor saves in several steps, and the file is missing or short between them. */
#define SETTLE_NS (100 * NS_PER_MS)

static void add_stamp(struct buffer *stamps, int dir_fd, const char *path)
{
    struct stat status;
    if (fstatat(dir_fd, path, &status, 0) < 0 || !S_ISREG(status.st_mode))
        return;
    int64_t stamp[] = {(int64_t)status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    buffer_add(stamps, stamp, sizeof stamp);
}

static struct buffer take_stamps(const struct config *config)
{
    struct buffer stamps = {0};
    if (config->file)
        add_stamp(&stamps, AT_FDCWD, config->file);
    auto_closedir DIR *rules = config->rules_directory ? opendir(config->rules_directory) : NULL;
    for (const struct dirent *entry = NULL; rules && (entry = readdir(rules));)
        if (entry->d_name[0] != '.')
            add_stamp(&stamps, dirfd(rules), entry->d_name);
    return stamps;
}

static bool watch_files(struct path_watch *watch, const struct config *config)
{
    struct stat status;
    bool is_stream = stat(config->file, &status) == 0 && !S_ISREG(status.st_mode);
    if (!is_stream && !path_watch_add(watch, config->file))
        return false;
    if (!config->rules_directory)
        return true;
    bool whole = path_watch_add(watch, config->rules_directory);
    auto_closedir DIR *rules = opendir(config->rules_directory);
    for (const struct dirent *entry = NULL; whole && rules && (entry = readdir(rules));) {
        auto_free char *path = text_format("%s/%s", config->rules_directory, entry->d_name);
        whole = entry->d_name[0] == '.' || (path && path_watch_add(watch, path));
    }
    return whole;
}

static void check_soon(struct reloader *reloader)
{
    reloader->check_ns = reloader->loaded->file ? clock_monotonic_ns() + SETTLE_NS : INT64_MAX;
}

static void keep_stamps(struct reloader *reloader)
{
    buffer_free(&reloader->stamps);
    reloader->stamps = take_stamps(reloader->loaded);
    check_soon(reloader); /* which sets the watches */
}

void reloader_start(struct reloader *reloader, struct config *config)
{
    reloader->loaded = config_ref(config);
    reloader->watch.fd = -1;
    keep_stamps(reloader);
}

void reloader_clear(struct reloader *reloader)
{
    config_unref(reloader->loaded);
    buffer_free(&reloader->stamps);
    path_watch_close(&reloader->watch);
}

int reloader_fd(const struct reloader *reloader)
{
    return reloader->check_ns == INT64_MAX ? reloader->watch.fd : -1;
}

void reloader_notice(struct reloader *reloader)
{
    check_soon(reloader);
}

/* The watches come before the stamps, so that no change falls between the two. */
void reloader_check(struct reloader *reloader)
{
    path_watch_forget(&reloader->watch);
    bool polling = !watch_files(&reloader->watch, reloader->loaded);
    if (polling && !reloader->polling)
        log_debug("inotify cannot follow the config's files, so they are looked at twice a second");
    reloader->polling = polling;
    reloader->check_ns = polling ? clock_monotonic_ns() + POLL_PERIOD_NS : INT64_MAX;
    auto_buffer struct buffer stamps = take_stamps(reloader->loaded);
    if (stamps.length != reloader->stamps.length ||
        (stamps.length && memcmp(stamps.data, reloader->stamps.data, stamps.length) != 0))
        reloader_reload(reloader);
}

void reloader_announce(const struct reloader *reloader, const struct config *config)
{
    json_object *waiting = json_object_new_array();
    struct strings keys = {0};
    config_restart_keys(reloader->running, config, &keys);
    for (size_t i = 0; i < keys.count; i++) {
        log_warning("\"%s\" has changed, and takes effect only after a restart", keys.items[i]);
        json_append(waiting, json_new_text(keys.items[i]));
    }
    strings_clear(&keys);

    json_object *fields = json_object_new_object();
    json_set(fields, "config", config_describe(config));
    json_set(fields, "not_applied", waiting);
    outputs_record(reloader->outputs, "reload", clock_wall_ns() / NS_PER_MS, fields);
}

static void reload(struct reloader *reloader)
{
    /* Stamped before it is read, so that a change in between is not missed. */
    keep_stamps(reloader);
    struct error err;
    struct config *config = config_load(reloader->arguments, &err);
    if (!config) {
        reloader->health->failed_reloads++;
        log_error("cannot reload, so the old config stays: %s", err.message);
        return;
    }
    if (reloader->discovery)
        discovery_reload(reloader->discovery, config);
    reloader_announce(reloader, config);
    log_info("reloaded the config");

    const char *before = reloader->loaded->rules_directory;
    bool same_directory = strcmp(before ? before : "", config->rules_directory ? config->rules_directory : "") == 0;
    config_unref(reloader->loaded);
    reloader->loaded = config;
    if (!same_directory)
        keep_stamps(reloader);
}

void reloader_reload(struct reloader *reloader)
{
    reload(reloader);
    malloc_trim(0); /* or the daemon stays as large as the largest file that it has parsed */
}
