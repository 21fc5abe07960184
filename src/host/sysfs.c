/* Reads small files and directories below the host's root. */
#include <sensor/host/host.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/parse.h>

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>

enum {
    MAX_FILE_BYTES = 64 * 1024
};

static char *read_trimmed(const struct host *host, const char *path_format, va_list arguments)
{
    char path[PATH_MAX];
    vsnprintf(path, sizeof path, path_format, arguments);
    struct error err;
    size_t size;
    char *text = file_read(host->root_fd, path, MAX_FILE_BYTES, &size, &err);
    if (!text) {
        errno = err.cause;
        return NULL;
    }
    while (size && isspace((unsigned char)text[size - 1]))
        text[--size] = '\0';
    return text;
}

char *host_read(const struct host *host, const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    char *text = read_trimmed(host, path_format, arguments);
    va_end(arguments);
    return text;
}

static bool malformed(void)
{
    errno = EINVAL;
    return false;
}

bool host_read_u64(const struct host *host, uint64_t *value, const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    auto_free char *text = read_trimmed(host, path_format, arguments);
    va_end(arguments);
    struct error err;
    return text && (parse_u64(text, value, &err) || malformed());
}

bool host_read_cpus(const struct host *host, struct cpu_list *cpus, const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    auto_free char *text = read_trimmed(host, path_format, arguments);
    va_end(arguments);
    struct error err;
    return text && (cpu_list_parse(text, cpus, &err) || malformed());
}

bool host_list(const struct host *host, const char *path, bool (*visit)(void *context, const char *name), void *context)
{
    struct dirent **entries = NULL;
    int count = scandirat(host->root_fd, path, &entries, NULL, versionsort);
    bool going = true;
    for (int i = 0; i < count; i++) {
        if (going && entries[i]->d_name[0] != '.')
            going = visit(context, entries[i]->d_name);
        free(entries[i]);
    }
    free((void *)entries);
    return going;
}
