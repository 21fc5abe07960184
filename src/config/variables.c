/* Expands ${VAR} and ${VAR:-default} in a config's strings. No message shows a value: it may be a secret. */
#include "parts.h"

#include <sensor/base/buffer.h>

#include <json-c/json.h>
#include <string.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define LITERAL_ADVICE "write $${ for a literal ${"

/* `text` is just behind "${". Returns what follows the "}", or NULL. */
static const char *add_variable(struct buffer *out, const char *text, struct error *err)
{
    size_t length = strspn(text, NAME_CHARACTERS);
    const char *end = strchr(text, '}');
    const char *fallback = strncmp(text + length, ":-", 2) == 0 ? text + length + 2 : NULL;
    if (!length || length > MAX_NAME_BYTES || !end || (!fallback && end != text + length)) {
        error_format(err, STATUS_INVALID, "expected ${NAME} or ${NAME:-default}; " LITERAL_ADVICE);
        return NULL;
    }
    char name[MAX_NAME_BYTES + 1];
    snprintf(name, sizeof name, "%.*s", (int)length, text);
    const char *value = getenv(name);
    if (fallback && (!value || !*value)) {
        buffer_add(out, fallback, (size_t)(end - fallback));
    } else if (value) {
        buffer_add_text(out, value);
    } else {
        error_format(err, STATUS_INVALID, "the environment variable %s is not set; set it, or " LITERAL_ADVICE, name);
        return NULL;
    }
    return end + 1;
}

static bool expand_string(json_object *string, struct error *err)
{
    const char *text = json_object_get_string(string);
    /* A string with a NUL in it stays as it is, for its reader to refuse. */
    if (!strstr(text, "${") || strlen(text) != (size_t)json_object_get_string_len(string))
        return true;
    auto_buffer struct buffer out = {0};
    while (*text) {
        if (strncmp(text, "$${", 3) == 0) {
            buffer_add_text(&out, "${");
            text += 3;
        } else if (strncmp(text, "${", 2) != 0) {
            buffer_add_char(&out, *text++);
        } else if (!(text = add_variable(&out, text + 2, err))) {
            return false;
        }
        if (out.length > FIELD_MAX_STRING_BYTES)
            return error_set(err, STATUS_INVALID, "expected at most %d bytes once variables are expanded",
                             FIELD_MAX_STRING_BYTES);
    }
    text = buffer_text(&out);
    return (text && json_object_set_string(string, text)) || error_no_memory(err);
}

bool variables_expand(json_object *json, struct error *err)
{
    if (json_object_is_type(json, json_type_string))
        return expand_string(json, err);
    if (json_object_is_type(json, json_type_array)) {
        for (size_t i = 0; i < json_object_array_length(json); i++)
            if (!variables_expand(json_object_array_get_idx(json, i), err))
                return error_wrap(err, "item %zu", i + 1);
    } else if (json_object_is_type(json, json_type_object)) {
        json_object_object_foreach (json, key, value) {
            if (!variables_expand(value, err))
                return error_wrap(err, "%.64s", key);
        }
    }
    return true;
}
