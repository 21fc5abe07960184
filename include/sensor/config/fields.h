/* JSON objects read through tables of keys. Every error is STATUS_INVALID and names the key. */
#pragma once

#include <sensor/base/error.h>

#include <json-c/json_object.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FIELD_MAX_STRING_BYTES = 4096,
    FIELD_MAX_ITEMS = 1024,
};

/* Stores a checked value at `destination`, or says what was expected. */
typedef bool field_reader(json_object *value, void *destination, struct error *err);

/* Keys ignore letter case, and '-' equals '_'. */
struct field {
    const char *key;
    const char *alias; /* or NULL */
    field_reader *read;
    size_t offset; /* of the destination within the object being filled */
};

/*
 * Reads every member of `json` into `object`. An unknown key is refused with the nearest valid one, and so is a key
 * that is there in two spellings. A member that is null counts as absent.
 */
bool fields_read(json_object *json, const struct field *fields, size_t count, void *object, struct error *err);
bool field_key_equal(const char *a, const char *b);
/* Lends the value of `key` or `alias` (which may be NULL) in any spelling; NULL if none, or if `json` is no object. */
json_object *field_get(json_object *json, const char *key, const char *alias);
/* One value may stand for a list of one. `index` is below the count, and the item is borrowed. */
size_t field_item_count(json_object *one_or_many);
json_object *field_item_at(json_object *one_or_many, size_t index);

field_reader field_string;   /* char *, to free; a number gives its digits */
field_reader field_text;     /* the same, but never empty */
field_reader field_bool;     /* bool */
field_reader field_count;    /* uint64_t */
field_reader field_duration; /* uint64_t, in milliseconds */
field_reader field_size;     /* uint64_t, in bytes */

/* A whole number within bounds, in quotes or not. */
bool field_number(json_object *value, uint64_t least, uint64_t most, uint64_t *number, struct error *err);
/* The index of the value among `words`, which end in NULL and are compared as keys are. It may go into an enum. */
bool field_choice(json_object *value, const char *const *words, unsigned *index, struct error *err);
/* Takes off the white space around it, such as the newline that a variable brings from a file. */
void field_trim(char *text);
/* Sets the error "expected EXPECTED, not VALUE", with no secret in it, and returns false. */
bool field_refuse(json_object *value, const char *expected, struct error *err);

/* A list of strings; one string alone is a list of one. */
struct strings {
    char **items;
    size_t count;
};

field_reader field_strings;
/* Appends a copy. False when memory ran out. */
bool strings_add(struct strings *strings, const char *text);
/* Frees them, and leaves the list empty. */
void strings_clear(struct strings *strings);

/* A JSON file of at most 1 MiB, as users save it, for the caller to own. A syntax error names its place. */
json_object *json_file_load(const char *path, struct error *err);
/* The same from `size` bytes that a NUL follows. */
json_object *json_text_load(const char *text, size_t size, struct error *err);
/* The same for text whose values the caller has bounded, with json_tree_bytes(). */
json_object *json_text_parse(const char *text, size_t size, struct error *err);

/* A copy to free, or NULL, in which a URI's user, password and secret options are "***". */
char *secrets_hide(const char *text);
