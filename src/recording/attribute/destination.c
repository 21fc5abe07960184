/* Keeps a result, and a saved model, from harming what is already on disk. */
#include "destination.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/text.h>
#include <sensor/recording/attribute.h>

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define DRAFT_NAME ".unfinished"

enum {
    WALK_DESCRIPTORS = 8
};

/* The real path of `path`, or of the nearest directory above it that exists. */
static bool resolve_nearest(const char *path, char real[PATH_MAX], struct error *err)
{
    auto_free char *copy = strdup(path);
    if (!copy)
        return error_no_memory(err);
    for (char *rest = copy; !realpath(rest, real); rest = dirname(rest))
        if (errno != ENOENT || strcmp(rest, ".") == 0 || strcmp(basename(rest), "..") == 0)
            return error_set_errno(err, STATUS_INVALID, "cannot write to %s", path);
    return true;
}

bool destination_check_apart(const char *path, const char *recording, struct error *err)
{
    char inner[PATH_MAX];
    char outer[PATH_MAX];
    if (!realpath(recording, outer))
        return error_set_errno(err, STATUS_INVALID, "cannot read %s", recording);
    if (!resolve_nearest(path, inner, err))
        return false;
    size_t length = strlen(outer);
    return strncmp(inner, outer, length) != 0 || (inner[length] && inner[length] != '/') ||
           error_set(err, STATUS_INVALID, "%s would be written into the recording %s; choose a place outside it", path,
                     recording);
}

static int is_entry(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static bool check_vacant(struct destination *destination, struct error *err)
{
    const char *path = destination->path;
    auto_closedir DIR *dir = opendir(path);
    if (!dir && errno != ENOENT)
        return error_set_errno(err, STATUS_INVALID, "cannot write to %s", path);
    for (const struct dirent *entry = NULL; dir && (entry = readdir(dir));) {
        if (strcmp(entry->d_name, DRAFT_NAME) == 0)
            return error_set(err, STATUS_INVALID,
                             "%s holds an unfinished result; remove it, unless that is still being written", path);
        if (is_entry(entry))
            return error_set(err, STATUS_INVALID, "%s is not empty; name a new directory for the result", path);
    }
    /* Readers take a directory with all that is below it. */
    char above[PATH_MAX];
    if (!resolve_nearest(path, above, err))
        return false;
    auto_free char *journal = text_format("%s/%s.sensor-files", above, dir ? "../" : "");
    if (journal && access(journal, F_OK) == 0)
        return error_set(err, STATUS_INVALID, "%s would become part of the recording around it; choose another place",
                         path);
    destination->made = !dir;
    return true;
}

bool destination_open(struct destination *destination, const char *path, const char *recording, struct error *err)
{
    destination->path = path;
    if (!destination_check_apart(path, recording, err) || !check_vacant(destination, err) || !directory_make(path, err))
        return false;
    auto_free char *draft = text_format("%s/" DRAFT_NAME, path);
    if (!draft)
        return error_no_memory(err);
    if (mkdir(draft, 0777) != 0)
        return error_set_errno(err, STATUS_FAILED, "cannot write to %s", path);
    destination->draft = steal(draft);
    return true;
}

bool destination_publish(struct destination *destination, struct error *err)
{
    auto_close int from = open(destination->draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_close int to = open(destination->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct dirent **entries = NULL;
    int count = from < 0 || to < 0 ? -1 : scandir(destination->draft, &entries, is_entry, alphasort);
    int moved = 0;
    while (moved < count && renameat(from, entries[moved]->d_name, to, entries[moved]->d_name) == 0)
        moved++;
    bool whole = moved == count || error_set_errno(err, STATUS_FAILED, "cannot write to %s", destination->path);
    for (int i = 0; i < count; i++) {
        if (!whole && i < moved)
            renameat(to, entries[i]->d_name, from, entries[i]->d_name);
        free(entries[i]);
    }
    free((void *)entries);
    return whole;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type, UNUSED struct FTW *walk)
{
    return remove(path);
}

void destination_clear(struct destination *destination)
{
    if (destination->draft)
        nftw(destination->draft, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
    /* This fails, as it should, once something has been published. */
    if (destination->made)
        rmdir(destination->path);
    free(destination->draft);
    *destination = (struct destination){0};
}

bool model_file_check(const char *path, struct error *err)
{
    if (!*path || path[strlen(path) - 1] == '/')
        return error_set(err, STATUS_INVALID, "expected the name of a file for the model, not \"%s\"", path);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && errno != ENOENT)
        return error_set_errno(err, STATUS_INVALID, "cannot write %s", path);
    struct power_model earlier = {0};
    bool replaceable =
        !exists || (S_ISREG(status.st_mode) && (!status.st_size || power_model_load(&earlier, path, err)));
    power_model_clear(&earlier);
    if (!replaceable)
        return error_set(err, STATUS_INVALID, "%s exists and is no model, so it is not replaced; choose another name",
                         path);
    /* Only making a file shows that one can be made: root passes access() in /proc and /sys too. */
    auto_free char *trial = text_format("%s.XXXXXX", path);
    auto_close int fd = trial ? mkostemp(trial, O_CLOEXEC) : -1;
    return (fd >= 0 && unlink(trial) == 0) || error_set_errno(err, STATUS_INVALID, "cannot write %s", path);
}
