/* Lists the directories that may hold names, and reads their files, with a bound on all that a user controls. */
#include "places.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/parse.h>

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_FILE_BYTES = 4 * 1024 * 1024,
    /* Directory entries looked at for one pattern. glob() has no such bound, and users own some of these trees. */
    SYSTEM_ENTRY_BUDGET = 1024,
    USER_ENTRY_BUDGET = 64,
    PASSWD_ENTRY_BYTES = 4096,
};

static int open_regular(const char *path, uid_t owner, size_t *size)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return -1;
    /* The owner matters because a link further up the path may lead to another user's files. */
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || (owner != NAMES_ANY_OWNER && status.st_uid != owner)) {
        close(fd);
        errno = EINVAL;
        return -1;
    }
    *size = (size_t)status.st_size;
    return fd;
}

/* `size` goes in as the file's, and comes out as the text's. */
static char *read_text(int fd, size_t *size)
{
    if (*size > MAX_FILE_BYTES) {
        errno = EFBIG;
        return NULL;
    }
    auto_free char *text = malloc(*size + 1);
    ssize_t got = text ? TEMP_FAILURE_RETRY(read(fd, text, *size)) : -1;
    if (got < 0)
        return NULL;
    *size = (size_t)got;
    text[got] = '\0';
    return steal(text);
}

static json_object *read_json(int fd, size_t size)
{
    auto_free char *text = read_text(fd, &size);
    return text ? names_json_parse(text, size) : NULL;
}

int names_place_open(struct names_place *place, const char *directory, const char *file, size_t *size)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s/%s", place->path, directory, file) >= (int)sizeof path)
        return -1;
    int fd = open_regular(path, place->owner, size);
    place->denied |= fd < 0 && errno == EACCES;
    return fd;
}

char *names_place_read_text(struct names_place *place, const char *directory, const char *file)
{
    size_t size = 0;
    auto_close int fd = names_place_open(place, directory, file, &size);
    return fd < 0 ? NULL : read_text(fd, &size);
}

json_object *names_place_read(struct names_place *place, const char *directory, const char *file)
{
    static _Thread_local struct log_limit limit;
    size_t size = 0;
    auto_close int fd = names_place_open(place, directory, file, &size);
    if (fd < 0)
        return NULL;
    json_object *json = read_json(fd, size);
    if (!json && errno == EFBIG)
        log_limited(&limit, 1, LOG_LEVEL_WARNING,
                    "no names are taken from %s/%s/%s: it is over %d bytes or too complex", place->path, directory,
                    file, MAX_FILE_BYTES);
    return json;
}

struct search {
    struct names_places *places;
    const struct names_source *source;
    uid_t owner;
    int budget;
};

static void add_place(const struct search *search, const char *path, bool denied)
{
    struct names_places *places = search->places;
    struct names_place *items = reallocarray(places->items, places->count + 1, sizeof *items);
    if (!items)
        return;
    places->items = items;
    items[places->count] = (struct names_place){search->source, strdup(path), search->owner, denied, NULL};
    places->count += items[places->count].path != NULL;
}

/* `path` has no globs before the offset `from`. */
static void expand(struct search *search, const char *path, size_t from)
{
    const char *glob = strpbrk(path + from, "*?[");
    if (!glob) {
        struct stat status;
        if (stat(path, &status) == 0 ? S_ISDIR(status.st_mode) : errno == EACCES)
            add_place(search, path, faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) < 0);
        return;
    }
    const char *slash = memrchr(path, '/', (size_t)(glob - path));
    const char *start = slash ? slash + 1 : path;
    const char *rest = strchrnul(glob, '/');
    auto_free char *parent = start == path ? strdup("./") : strndup(path, (size_t)(start - path));
    auto_free char *pattern = strndup(start, (size_t)(rest - start));
    if (!parent || !pattern)
        return;
    auto_closedir DIR *dir = opendir(parent);
    if (!dir && errno == EACCES)
        add_place(search, parent, true);
    for (struct dirent *entry = NULL; dir && search->budget-- > 0 && (entry = readdir(dir));) {
        char child[PATH_MAX];
        if (fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0 &&
            snprintf(child, sizeof child, "%s%s%s", parent, entry->d_name, rest) < (int)sizeof child)
            expand(search, child, strlen(child) - strlen(rest));
    }
}

static void add_root(struct search *search, const char *prefix, const char *root)
{
    for (const char *const *directory = search->source->directories; *directory; directory++) {
        char path[PATH_MAX];
        search->budget = search->owner == NAMES_ANY_OWNER ? SYSTEM_ENTRY_BUDGET : USER_ENTRY_BUDGET;
        if (snprintf(path, sizeof path, "%s%s%s%s", prefix, root, **directory ? "/" : "", *directory) <
            (int)sizeof path)
            expand(search, path, strlen(prefix));
    }
}

static const struct strings *configured_roots(const struct names_config *config, const struct names_source *source)
{
    return (const struct strings *)((const char *)config + source->config_offset);
}

static const char *host_root(const struct names_config *config)
{
    return config->root ? config->root : "";
}

static void add_system_places(struct names_places *places, const struct names_config *config,
                              const struct names_source *source)
{
    struct search search = {places, source, NAMES_ANY_OWNER, 0};
    const struct strings *configured = configured_roots(config, source);
    for (size_t i = 0; i < configured->count; i++)
        add_root(&search, "", configured->items[i]);
    if (configured->count)
        return;
    if (source->settings_file) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s", host_root(config), source->settings_file);
        size_t size = 0;
        auto_close int fd = open_regular(path, NAMES_ANY_OWNER, &size);
        auto_json json_object *settings = fd < 0 ? NULL : read_json(fd, size);
        const char *root = names_json_text(settings, source->settings_key);
        if (root)
            add_root(&search, host_root(config), root);
    }
    for (const char *const *root = source->usual; *root; root++)
        if (**root == '/')
            add_root(&search, host_root(config), *root);
}

static char *find_home(const char *root, uid_t uid)
{
    char text[PASSWD_ENTRY_BYTES];
    struct passwd entry;
    struct passwd *user = NULL;
    if (!*root)
        return getpwuid_r(uid, &entry, text, sizeof text, &user) == 0 && user ? strdup(user->pw_dir) : NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/etc/passwd", root);
    auto_fclose FILE *file = fopen(path, "re");
    while (file && fgetpwent_r(file, &entry, text, sizeof text, &user) == 0)
        if (user->pw_uid == uid)
            return strdup(user->pw_dir);
    return NULL;
}

static const struct names_user *find_user(struct names_places *places, const char *root, uid_t uid)
{
    for (size_t i = 0; i < places->user_count; i++)
        if (places->users[i].uid == uid)
            return &places->users[i];
    if (places->user_count == NAMES_MAX_USERS)
        free(places->users[--places->user_count].home);
    places->users[places->user_count] = (struct names_user){uid, find_home(root, uid)};
    return &places->users[places->user_count++];
}

static void add_user_places(struct names_places *places, const struct names_config *config,
                            const struct names_source *source, const struct names_user *user)
{
    if (configured_roots(config, source)->count)
        return;
    struct search search = {places, source, user->uid, 0};
    for (const char *const *root = source->usual; *root; root++) {
        char prefix[PATH_MAX];
        if (**root == '~' && user->home)
            snprintf(prefix, sizeof prefix, "%s%s", host_root(config), user->home);
        else if (**root == '%')
            snprintf(prefix, sizeof prefix, "%s/run/user/%u", host_root(config), user->uid);
        else
            continue;
        add_root(&search, prefix, *root + 1);
    }
}

void names_places_add(struct names_places *places, const struct names_config *config,
                      const struct names_source *const *sources, size_t source_count, bool of_users)
{
    if (!of_users) {
        for (size_t i = 0; i < source_count; i++)
            add_system_places(places, config, sources[i]);
        return;
    }
    /* Rootless runtimes need a runtime directory, so this spares a walk over every home, which may be remote. */
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/run/user", host_root(config));
    auto_closedir DIR *dir = opendir(path);
    for (struct dirent *entry = NULL; dir && (entry = readdir(dir));) {
        struct error ignored;
        uint64_t uid = 0;
        if (!parse_u64(entry->d_name, &uid, &ignored) || uid >= NAMES_ANY_OWNER)
            continue;
        const struct names_user *user = find_user(places, host_root(config), (uid_t)uid);
        for (size_t i = 0; i < source_count; i++)
            add_user_places(places, config, sources[i], user);
    }
}

void names_places_reset(struct names_places *places)
{
    for (size_t i = 0; i < places->count; i++) {
        free(places->items[i].path);
        json_object_put(places->items[i].index);
    }
    free(places->items);
    places->items = NULL;
    places->count = 0;
}

void names_places_clear(struct names_places *places)
{
    names_places_reset(places);
    while (places->user_count)
        free(places->users[--places->user_count].home);
}
