/* The kinds of value that several parts of a config share. */
#include "parts.h"

#include <sensor/base/text.h>

#include <string.h>

bool name_check(const char *name, size_t max_bytes, struct error *err)
{
    if (!*name || strlen(name) > max_bytes)
        return error_set(err, STATUS_INVALID, "expected a name of 1 to %zu bytes, not %zu", max_bytes, strlen(name));
    auto_free char *printable = text_printable(name);
    if (!printable)
        return error_no_memory(err);
    return strcmp(printable, name) == 0 ||
           error_set(err, STATUS_INVALID, "expected a name in UTF-8 without control characters");
}

bool read_name(json_object *value, void *destination, struct error *err)
{
    return field_string(value, destination, err) && name_check(*(char **)destination, MAX_NAME_BYTES, err);
}

bool read_directory(json_object *value, void *destination, struct error *err)
{
    if (!field_text(value, destination, err))
        return false;
    char *path = *(char **)destination;
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
        path[length - 1] = '\0';
    return true;
}

bool read_port(json_object *value, void *destination, struct error *err)
{
    uint64_t port = 0;
    if (!field_number(value, 1, MAX_PORT, &port, err))
        return false;
    *(unsigned *)destination = (unsigned)port;
    return true;
}

bool default_to(char **string, const char *text, struct error *err)
{
    if (!*string)
        *string = strdup(text);
    return *string || error_no_memory(err);
}

bool member_set(json_object *object, const char *key, json_object *value, struct error *err)
{
    if (value && json_object_object_add(object, key, value) == 0)
        return true;
    json_object_put(value);
    return error_no_memory(err);
}
