/* Loads a JSON file through json-c, and says where in it a mistake is. */
#include <sensor/config/fields.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/json.h>

#include <errno.h>
#include <fcntl.h>
#include <json-c/json.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    MAX_FILE_BYTES = 1024 * 1024,
    MAX_TREE_BYTES = 24 * 1024 * 1024, /* a reload holds up to four trees */
};

static void name_position(const char *text, const char *position, struct error *err)
{
    size_t line = 1;
    size_t column = 1;
    for (; text < position; text++) {
        if (*text == '\n') {
            line++;
            column = 1;
        } else if (((unsigned char)*text & 0xc0U) != 0x80U) {
            column++;
        }
    }
    error_prefix(err, "line %zu, column %zu", line, column);
}

/* json-c would keep the last of two equal keys in silence, and shows them only in its state before the colon. */
static bool check_key_is_new(const json_tokener *tokener, struct error *err)
{
    const struct json_tokener_srec *level = &tokener->stack[tokener->depth];
    if (level->saved_state != json_tokener_state_object_field_end || !level->obj_field_name ||
        !json_object_object_get_ex(level->current, level->obj_field_name, NULL))
        return true;
    auto_free char *shown = secrets_hide(level->obj_field_name);
    return shown ? error_set(err, STATUS_INVALID, "the key \"%.64s\" is there twice; keep one", shown)
                 : error_no_memory(err);
}

/* Feeds the text up to each colon in turn, and leaves `position` where parsing ended. */
static json_object *parse(json_tokener *tokener, const char **position, struct error *err)
{
    for (;;) {
        const char *end = **position ? strchrnul(*position + 1, ':') : *position;
        json_object *json = json_tokener_parse_ex(tokener, *position, (int)(end - *position) + !*end);
        enum json_tokener_error outcome = json_tokener_get_error(tokener);
        size_t used = json_tokener_get_parse_end(tokener);
        *position = used < (size_t)(end - *position) ? *position + used : end;
        if (json)
            return json;
        if (outcome == json_tokener_success) {
            error_format(err, STATUS_INVALID, "expected an object in { }, not null");
            return NULL;
        }
        if (outcome != json_tokener_continue || !*end) {
            outcome = outcome == json_tokener_continue ? json_tokener_error_parse_eof : outcome;
            error_format(err, STATUS_INVALID, "not valid JSON: %s", json_tokener_error_desc(outcome));
            return NULL;
        }
        if (!check_key_is_new(tokener, err))
            return NULL;
    }
}

json_object *json_text_load(const char *text, size_t size, struct error *err)
{
    if (strlen(text) != size) {
        error_format(err, STATUS_INVALID, "expected JSON in UTF-8, not UTF-16 or binary data; save it as UTF-8");
        return NULL;
    }
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    if (json_tree_bytes(text, strlen(text)) > MAX_TREE_BYTES) {
        error_format(err, STATUS_INVALID, "too many values: the limit is 24 MiB of memory, or about 20,000 objects");
        return NULL;
    }
    json_tokener *tokener = json_tokener_new();
    if (!tokener) {
        error_no_memory(err);
        return NULL;
    }
    json_tokener_set_flags(tokener, JSON_TOKENER_VALIDATE_UTF8);
    const char *position = text;
    auto_json json_object *json = parse(tokener, &position, err);
    json_tokener_free(tokener);
    if (json && !*position)
        return steal(json);
    if (json)
        error_format(err, STATUS_INVALID, "not valid JSON: expected the end of the file");
    name_position(text, position, err);
    return NULL;
}

json_object *json_file_load(const char *path, struct error *err)
{
    size_t size = 0;
    auto_free char *text = file_read(AT_FDCWD, path, MAX_FILE_BYTES, &size, err);
    if (!text) {
        if (err->cause == EFBIG)
            error_format(err, STATUS_INVALID, "%s: the file is larger than the limit of 1 MiB", path);
        else if (err->cause != ENOMEM)
            err->status = STATUS_INVALID;
        return NULL;
    }
    json_object *json = json_text_load(text, size, err);
    if (!json)
        error_prefix(err, "%s", path);
    return json;
}
