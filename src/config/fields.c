/* Reads JSON objects through tables of keys, and the plain kinds of value. */
#include <sensor/config/fields.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/parse.h>
#include <sensor/base/text.h>

#include <ctype.h>
#include <inttypes.h>
#include <json-c/json.h>
#include <math.h>
#include <string.h>

/* Up to here a double holds every whole number. */
#define MAX_EXACT_NUMBER (UINT64_C(1) << 53U)

static int fold(char c)
{
    return c == '-' ? '_' : tolower((unsigned char)c);
}

bool field_key_equal(const char *a, const char *b)
{
    for (; *a && fold(*a) == fold(*b); a++)
        b++;
    return !*a && !*b;
}

static bool is_spelling(const char *typed, const char *key, const char *alias)
{
    return field_key_equal(typed, key) || (alias && field_key_equal(typed, alias));
}

static const char *first_spelling(json_object *json, const char *key, const char *alias)
{
    json_object_object_foreach (json, typed, value) {
        if (is_spelling(typed, key, alias))
            return typed;
    }
    return NULL;
}

json_object *field_get(json_object *json, const char *key, const char *alias)
{
    const char *typed = json_object_is_type(json, json_type_object) ? first_spelling(json, key, alias) : NULL;
    return typed ? json_object_object_get(json, typed) : NULL;
}

size_t field_item_count(json_object *one_or_many)
{
    return json_object_is_type(one_or_many, json_type_array) ? json_object_array_length(one_or_many) : 1;
}

json_object *field_item_at(json_object *one_or_many, size_t index)
{
    return json_object_is_type(one_or_many, json_type_array) ? json_object_array_get_idx(one_or_many, index)
                                                             : one_or_many;
}

static bool refuse_key(const char *typed, const struct field *fields, size_t count, struct error *err)
{
    const char *nearest = "";
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < 2 * count; i++) {
        const char *valid = i < count ? fields[i].key : fields[i - count].alias;
        size_t distance = valid ? text_distance(typed, valid) : SIZE_MAX;
        if (distance < least) {
            least = distance;
            nearest = valid;
        }
    }
    auto_free char *shown = secrets_hide(typed);
    if (!shown)
        return error_no_memory(err);
    error_format(err, STATUS_INVALID, "unknown key \"%.64s\"", shown);
    if (least <= 1 + strlen(nearest) / 3)
        return error_advise(err, "did you mean \"%s\"?", nearest);

    auto_buffer struct buffer keys = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&keys, "%s%s", i ? ", " : "", fields[i].key);
    const char *list = buffer_text(&keys);
    return list ? error_advise(err, "the nearest is \"%s\", of: %s", nearest, list) : error_no_memory(err);
}

bool fields_read(json_object *json, const struct field *fields, size_t count, void *object, struct error *err)
{
    if (!json_object_is_type(json, json_type_object))
        return field_refuse(json, "an object in { }", err);
    json_object_object_foreach (json, typed, value) {
        const struct field *field = fields;
        while (field < fields + count && !is_spelling(typed, field->key, field->alias))
            field++;
        if (field == fields + count)
            return refuse_key(typed, fields, count, err);
        const char *first = first_spelling(json, field->key, field->alias);
        if (first != typed)
            return error_set(err, STATUS_INVALID, "\"%s\" and \"%s\" are the same key; keep one", first, typed);
        if (value && !field->read(value, (char *)object + field->offset, err))
            return error_wrap(err, "%s", typed);
    }
    return true;
}

bool field_refuse(json_object *value, const char *expected, struct error *err)
{
    if (json_object_is_type(value, json_type_object))
        return error_set(err, STATUS_INVALID, "expected %s, not an object", expected);
    if (json_object_is_type(value, json_type_array))
        return error_set(err, STATUS_INVALID, "expected %s, not %s list", expected,
                         json_object_array_length(value) ? "a" : "an empty");
    auto_free char *shown = secrets_hide(value ? json_object_get_string(value) : "null");
    if (!shown)
        return error_no_memory(err);
    const char *quote = json_object_is_type(value, json_type_string) ? "\"" : "";
    return error_set(err, STATUS_INVALID, "expected %s, not %s%.64s%s", expected, quote, shown, quote);
}

/* The text of a string, number or boolean; NULL for any other value, and for a string that holds a NUL. */
static const char *scalar_text(json_object *value)
{
    if (!value || json_object_is_type(value, json_type_object) || json_object_is_type(value, json_type_array))
        return NULL;
    const char *text = json_object_get_string(value);
    return text && strlen(text) >= (size_t)json_object_get_string_len(value) ? text : NULL;
}

bool field_string(json_object *value, void *destination, struct error *err)
{
    const char *text = scalar_text(value);
    if (!text && json_object_is_type(value, json_type_string))
        return error_set(err, STATUS_INVALID, "expected text without \\u0000");
    if (!text || json_object_is_type(value, json_type_boolean))
        return field_refuse(value, "a string", err);
    if (strlen(text) > FIELD_MAX_STRING_BYTES)
        return error_set(err, STATUS_INVALID, "expected at most %d bytes, not %zu", FIELD_MAX_STRING_BYTES,
                         strlen(text));
    char **string = destination;
    free(*string);
    *string = strdup(text);
    return *string || error_no_memory(err);
}

bool field_text(json_object *value, void *destination, struct error *err)
{
    return field_string(value, destination, err) &&
           (**(char **)destination || error_set(err, STATUS_INVALID, "expected a string that is not empty"));
}

void field_trim(char *text)
{
    const char *start = text + strspn(text, " \t\r\n");
    size_t length = strlen(start);
    while (length && isspace((unsigned char)start[length - 1]))
        length--;
    memmove(text, start, length);
    text[length] = '\0';
}

bool field_choice(json_object *value, const char *const *words, unsigned *index, struct error *err)
{
    const char *text = scalar_text(value);
    char word[64];
    snprintf(word, sizeof word, "%s", text && strlen(text) < sizeof word ? text : "");
    field_trim(word);
    auto_buffer struct buffer expected = {0};
    for (unsigned i = 0; words[i]; i++) {
        if (field_key_equal(word, words[i])) {
            *index = i;
            return true;
        }
        buffer_printf(&expected, "%s\"%s\"", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
    }
    const char *list = buffer_text(&expected);
    return list ? field_refuse(value, list, err) : error_no_memory(err);
}

bool field_bool(json_object *value, void *destination, struct error *err)
{
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on", NULL};
    unsigned index = 0;
    if (!field_choice(value, words, &index, err))
        return field_refuse(value, "true or false", err);
    *(bool *)destination = index % 2;
    return true;
}

static bool whole_number(json_object *value, uint64_t *number, struct error *err)
{
    if (!json_object_is_type(value, json_type_double)) {
        const char *text = scalar_text(value);
        return text && parse_u64(text, number, err);
    }
    double real = json_object_get_double(value);
    if (!(real >= 0 && real <= (double)MAX_EXACT_NUMBER && real == floor(real)))
        return false;
    *number = (uint64_t)real;
    return true;
}

bool field_number(json_object *value, uint64_t least, uint64_t most, uint64_t *number, struct error *err)
{
    if (whole_number(value, number, err) && *number >= least && *number <= most)
        return true;
    char expected[96];
    snprintf(expected, sizeof expected, "a whole number from %" PRIu64 " to %" PRIu64, least, most);
    return field_refuse(value, expected, err);
}

bool field_count(json_object *value, void *destination, struct error *err)
{
    return field_number(value, 0, INT32_MAX, destination, err);
}

bool field_duration(json_object *value, void *destination, struct error *err)
{
    const char *text = scalar_text(value);
    return (text && parse_duration_ms(text, destination, err)) ||
           field_refuse(value, "a duration such as 250ms, 30s, 5m, 2h or 7d", err);
}

bool field_size(json_object *value, void *destination, struct error *err)
{
    const char *text = scalar_text(value);
    return (text && parse_size_bytes(text, destination, err)) ||
           field_refuse(value, "a size such as 64K, 256M or 2G", err);
}

static bool add_item(struct strings *strings, json_object *item, struct error *err)
{
    auto_free char *text = NULL;
    return field_string(item, (void *)&text, err) && (strings_add(strings, text) || error_no_memory(err));
}

bool field_strings(json_object *value, void *destination, struct error *err)
{
    if (json_object_is_type(value, json_type_object) || json_object_is_type(value, json_type_boolean))
        return field_refuse(value, "a list of strings", err);
    if (!json_object_is_type(value, json_type_array))
        return add_item(destination, value, err);
    size_t count = json_object_array_length(value);
    if (count > FIELD_MAX_ITEMS)
        return error_set(err, STATUS_INVALID, "expected at most %d items, not %zu", FIELD_MAX_ITEMS, count);
    for (size_t i = 0; i < count; i++)
        if (!add_item(destination, json_object_array_get_idx(value, i), err))
            return error_wrap(err, "item %zu", i + 1);
    return true;
}

bool strings_add(struct strings *strings, const char *text)
{
    char **items = (char **)reallocarray((void *)strings->items, strings->count + 1, sizeof *items);
    if (!items)
        return false;
    strings->items = items;
    items[strings->count] = strdup(text);
    if (!items[strings->count])
        return false;
    strings->count++;
    return true;
}

void strings_clear(struct strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free((void *)strings->items);
    *strings = (struct strings){0};
}
