/* What the files that build a config share. */
#pragma once

#include <sensor/base/cleanup.h>
#include <sensor/config/config.h>

enum {
    MAX_NAME_BYTES = 255,
    MAX_PORT = 65535,
};

/* The keys at the top of a config. */
extern const struct field config_fields[];
extern const size_t config_field_count;

/* Validates `json`, which it does not change. `file` may be NULL. Errors do not name the file. */
struct config *config_from_json(json_object *json, const char *file, struct error *err);
/* The same for a capture into `directory`. It changes `json`, and expands the variables in what it keeps. */
struct config *capture_config_from_json(json_object *json, const char *file, const char *directory, struct error *err);

/* A copy of `file_json` (which may be NULL) with the flags applied. */
json_object *overrides_apply(json_object *file_json, json_object *overrides, struct error *err);
/* Replaces ${VAR} in every string below `json`. */
bool variables_expand(json_object *json, struct error *err);

/* Their destination is the config. */
field_reader read_system_groups;
field_reader read_container_groups;
field_reader read_outputs;
field_reader read_idle_watts;

/* Their destination is the member of the config that has the key's name. */
field_reader read_labels;
field_reader read_meters;
field_reader read_names;
field_reader read_kubernetes;
field_reader read_limits;
field_reader read_http;
field_reader read_totals; /* into a struct http_config */
/* Warns of each key of http.totals_by that no report can have. */
void config_review_totals(const struct config *config);

field_reader read_name;      /* char *: printable, not empty and at most MAX_NAME_BYTES */
field_reader read_directory; /* char *, without trailing slashes */
field_reader read_port;      /* unsigned */

/* Once every key is read, these add the defaults and check what involves several keys. */
bool groups_finish(struct config *config, struct error *err);
bool outputs_config_finish(struct config *config, struct error *err);

/* Logs each key that another setting leaves without effect. */
void config_warn_of_unused_keys(const struct config *config);

/* The `enum output_keys` that an output takes, by its `type` as it was typed. */
unsigned output_keys_of(json_object *output);
bool output_has_type(json_object *output, const char *type);
/* Turns a socket output's `uri` as people write it into a bare host and a port, or a path. */
bool socket_address_finish(struct output_config *output, struct error *err);

/* For a URI that was typed where a file, a group or a pattern belongs, and that the message quotes. */
void secrets_hide_in_error(struct error *err);

bool name_check(const char *name, size_t max_bytes, struct error *err);
/* Sets a string that is still NULL. */
bool default_to(char **string, const char *text, struct error *err);
/* Takes over `value`, also when it fails; NULL stands for memory that ran out. */
bool member_set(json_object *object, const char *key, json_object *value, struct error *err);
