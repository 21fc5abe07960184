/* Builds JSON for run records and for commands. Each takes over its value, and does nothing to a NULL container. */
#pragma once

#include <json-c/json_object.h>
#include <stdint.h>

/* A NULL value leaves the key out. */
void json_set(json_object *object, const char *key, json_object *value);
/* Made printable (text.h); NULL leaves the key out. */
void json_set_text(json_object *object, const char *key, const char *text);
void json_set_u64(json_object *object, const char *key, uint64_t value);
void json_append(json_object *array, json_object *value);
/* A printable string for the caller to own; NULL for NULL, and when memory ran out. */
json_object *json_new_text(const char *text);
/* The member as text, which lives as long as the object; "" if there is none. `object` may be any value, or NULL. */
const char *json_text(json_object *object, const char *key);

/*
 * At least the memory that json-c takes to parse the text. An empty object costs 250 times its text, so the size of
 * the text is no bound.
 */
size_t json_tree_bytes(const char *text, size_t size);
