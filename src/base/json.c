/* Adds to json-c containers without leaking on failure, and tells what parsing will cost. */
#include <sensor/base/json.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>

/* About what json-c allocates. */
enum {
    OBJECT_BYTES = 800,
    ARRAY_BYTES = 200,
    VALUE_BYTES = 100,
    KEY_BYTES = 150,
};

void json_set(json_object *object, const char *key, json_object *value)
{
    if (!object || !value || json_object_object_add(object, key, value) != 0)
        json_object_put(value);
}

void json_set_text(json_object *object, const char *key, const char *text)
{
    json_set(object, key, json_new_text(text));
}

void json_set_u64(json_object *object, const char *key, uint64_t value)
{
    json_set(object, key, json_object_new_uint64(value));
}

void json_append(json_object *array, json_object *value)
{
    if (!array || !value || json_object_array_add(array, value) != 0)
        json_object_put(value);
}

json_object *json_new_text(const char *text)
{
    auto_free char *printable = text ? text_printable(text) : NULL;
    return printable ? json_object_new_string(printable) : NULL;
}

const char *json_text(json_object *object, const char *key)
{
    const char *text = json_object_get_string(json_object_object_get(object, key));
    return text ? text : "";
}

size_t json_tree_bytes(const char *text, size_t size)
{
    size_t bytes = 3 * size; /* a string, and the buffer that it grows in */
    char quote = 0;
    bool commented = false; /* a comment may hold a lone quote, so behind one the punctuation in strings counts too */
    for (size_t i = 0; i < size; i++) {
        char c = text[i];
        if (!quote) {
            commented |= c == '/';
            if (!commented && (c == '"' || c == '\''))
                quote = c;
            bytes += (size_t)((c == '{') * OBJECT_BYTES + (c == '[') * ARRAY_BYTES + (c == ',') * VALUE_BYTES +
                              (c == ':') * KEY_BYTES);
        } else if (c == '\\') {
            i++;
        } else if (c == quote) {
            quote = 0;
        }
    }
    return bytes;
}
