/* Compares paths by whole components. */
#include <sensor/base/paths.h>

#include <string.h>

const char *path_below(const char *path, const char *directory)
{
    size_t length = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    return strncmp(path, directory, length) == 0 && (path[length] == '/' || !path[length]) ? path + length : NULL;
}

bool path_is_inside(const char *path, const char *directory)
{
    const char *rest = path_below(path, directory);
    return rest && rest[0] && rest[1];
}
