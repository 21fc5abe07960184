/* Loads a JSON file through json-c, and says where in it a mistake is. */
#include <sensor/config/fields.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/json.h>

#include <errno.h>
#include <fcntl.h>
#include <json-c/json.h>
#include <string.h>
#include <sys/param.h>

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

/* Steps over a string, a comment or any other character. json-c takes comments, and strings in single quotes. */
static const char *next_token(const char *at)
{
    if (*at == '/' && at[1]) {
        const char *closing = at[1] == '*' ? "*/" : "\n";
        const char *end = strstr(at + 2, closing);
        return end ? end + strlen(closing) : strchr(at, '\0');
    }
    if (*at == '"' || *at == '\'')
        for (char quote = *at++; *at && *at != quote; at++)
            at += *at == '\\' && at[1];
    return at + (*at != '\0');
}

static bool add_key(json_tokener *tokener, json_object *keys, const char *string, const char *colon, struct error *err)
{
    json_tokener_reset(tokener);
    auto_json json_object *key = json_tokener_parse_ex(tokener, string, (int)(colon + 1 - string));
    const char *text = json_object_get_string(key);
    if (!keys || !text)
        return error_no_memory(err);
    if (!json_object_object_get_ex(keys, text, NULL))
        return json_object_object_add(keys, text, NULL) == 0 || error_no_memory(err);
    auto_free char *shown = secrets_hide(text);
    return shown ? error_set(err, STATUS_INVALID, "the key \"%.64s\" is there twice; keep one", shown)
                 : error_no_memory(err);
}

/* json-c keeps the last of two equal keys in silence. Goes through valid text to the end of the current object. */
static bool check_keys(json_tokener *tokener, const char **position, unsigned depth, struct error *err)
{
    auto_json json_object *keys = json_object_new_object();
    for (const char *string = NULL; **position && **position != '}'; *position = next_token(*position)) {
        if (**position == '"' || **position == '\'')
            string = *position;
        if (**position == ':' && string && !add_key(tokener, keys, string, *position, err))
            return false;
        if (**position == '{' && depth < JSON_TOKENER_DEFAULT_DEPTH) {
            ++*position;
            if (!check_keys(tokener, position, depth + 1, err))
                return false;
        }
    }
    return true;
}

/* A failure leaves `position` at the mistake. */
static json_object *parse(json_tokener *tokener, const char **position, struct error *err)
{
    size_t size = strlen(*position);
    auto_json json_object *json = json_tokener_parse_ex(tokener, *position, (int)size + 1);
    enum json_tokener_error outcome = json_tokener_get_error(tokener);
    size_t used = MIN(json_tokener_get_parse_end(tokener), size);
    if (json && used == size)
        return check_keys(tokener, position, 0, err) ? steal(json) : NULL;
    *position += used;
    if (json)
        error_format(err, STATUS_INVALID, "not valid JSON: expected the end of the file");
    else if (outcome == json_tokener_success)
        error_format(err, STATUS_INVALID, "expected an object in { }, not null");
    else
        error_format(
            err, STATUS_INVALID, "not valid JSON: %s",
            json_tokener_error_desc(outcome == json_tokener_continue ? json_tokener_error_parse_eof : outcome));
    return NULL;
}

json_object *json_text_parse(const char *text, size_t size, struct error *err)
{
    if (strlen(text) != size) {
        error_format(err, STATUS_INVALID, "expected JSON in UTF-8, not UTF-16 or binary data; save it as UTF-8");
        return NULL;
    }
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    json_tokener *tokener = json_tokener_new();
    if (!tokener) {
        error_no_memory(err);
        return NULL;
    }
    json_tokener_set_flags(tokener, JSON_TOKENER_VALIDATE_UTF8);
    const char *position = text;
    json_object *json = parse(tokener, &position, err);
    json_tokener_free(tokener);
    if (!json)
        name_position(text, position, err);
    return json;
}

json_object *json_text_load(const char *text, size_t size, struct error *err)
{
    if (json_tree_bytes(text, strlen(text)) > MAX_TREE_BYTES) {
        error_format(err, STATUS_INVALID, "too many values: the limit is 24 MiB of memory, or about 20,000 objects");
        return NULL;
    }
    return json_text_parse(text, size, err);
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
