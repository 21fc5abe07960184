/* Reads `output` and `outputs`, and keeps any two from writing to one place. */
#include "parts.h"

#include <sensor/base/text.h>

#include <inttypes.h>
#include <json-c/json.h>
#include <string.h>

#define AT(member) offsetof(struct output_config, member)
#define DEFAULT_SPOOL_BYTES (UINT64_C(1) << 30U)
#define DEFAULT_PART_BYTES (UINT64_C(256) << 20U)

enum {
    MAX_OUTPUTS = 16,
    MAX_EVERY_MS = 24 * 60 * 60 * 1000, /* within a week, a socket's RAPL counts could outgrow a signed 64-bit number */
    MAX_DATABASE_BYTES = 63,
    MAX_COLLECTION_BYTES = 160, /* with the database and a sibling's suffix, within MongoDB's 235 for a sharded one */
};

static bool read_file_path(json_object *value, void *destination, struct error *err)
{
    if (!read_directory(value, destination, err))
        return false;
    return !strstr(*(char **)destination, "://") ||
           error_set(err, STATUS_INVALID,
                     "expected a path, not a URI; for a server, set \"type\" (or -r) to mongodb or socket");
}

static bool read_spool(json_object *value, void *destination, struct error *err)
{
    static const struct field fields[] = {
        {"path", NULL, read_file_path, offsetof(struct spool_config, path)},
        {"max_size", NULL, field_size, offsetof(struct spool_config, max_size_bytes)},
    };
    struct spool_config *spool = destination;
    if (!fields_read(value, fields, COUNT_OF(fields), spool, err))
        return false;
    if (!spool->max_size_bytes)
        return error_set(err, STATUS_INVALID, "max_size: expected a size above 0");
    return spool->path || error_set(err, STATUS_INVALID, "expected \"path\": the spool's file");
}

static bool read_compression(json_object *value, void *destination, struct error *err)
{
    static const char *const words[] = {"none", "zstd", NULL};
    unsigned index = 0;
    if (!field_choice(value, words, &index, err))
        return false;
    *(bool *)destination = index;
    return true;
}

static bool read_every(json_object *value, void *destination, struct error *err)
{
    return field_duration(value, destination, err) &&
           (*(uint64_t *)destination <= MAX_EVERY_MS || field_refuse(value, "a time of at most 1d", err));
}

static bool read_rotation(json_object *value, void *destination, struct error *err)
{
    static const struct field fields[] = {
        {"every", NULL, field_duration, offsetof(struct rotation_config, every_ms)},
        {"size", NULL, field_size, offsetof(struct rotation_config, size_bytes)},
        {"keep_size", NULL, field_size, offsetof(struct rotation_config, keep_size_bytes)},
        {"keep_for", NULL, field_duration, offsetof(struct rotation_config, keep_for_ms)},
        {"compress", NULL, read_compression, offsetof(struct rotation_config, compress)},
    };
    struct rotation_config *rotation = destination;
    if (!fields_read(value, fields, COUNT_OF(fields), rotation, err))
        return false;
    /* Only finished parts are compressed, so there must be some. */
    if (rotation->compress && !rotation_is_set(rotation))
        rotation->size_bytes = DEFAULT_PART_BYTES;
    return true;
}

static bool read_mongodb_uri(json_object *value, void *destination, struct error *err)
{
    if (!field_text(value, destination, err))
        return false;
    char *uri = *(char **)destination;
    field_trim(uri);
    return strstr(uri, "mongodb://") == uri || strstr(uri, "mongodb+srv://") == uri ||
           error_set(err, STATUS_INVALID, "expected a URI that starts with mongodb:// or mongodb+srv://");
}

static bool read_database(json_object *value, void *destination, struct error *err)
{
    char **name = destination;
    return field_string(value, destination, err) && name_check(*name, MAX_DATABASE_BYTES, err) &&
           (!strpbrk(*name, "/\\. \"$") || field_refuse(value, "a name without spaces or any of / \\ . \" $", err));
}

static bool read_collection(json_object *value, void *destination, struct error *err)
{
    char **name = destination;
    return field_string(value, destination, err) && name_check(*name, MAX_COLLECTION_BYTES, err) &&
           ((!strchr(*name, '$') && !strstr(*name, "://") && strstr(*name, "system.") != *name) ||
            field_refuse(value, "a name without $ that does not start with \"system.\"", err));
}

#define TYPE_NAME(id, name, ...) #name,
static const char *const type_names[] = {OUTPUT_TYPES(TYPE_NAME) NULL};

#define TYPE_SYNTAX(id, name, keys, default_path) {keys, default_path},
static const struct {
    unsigned keys;
    const char *default_path;
} types[] = {OUTPUT_TYPES(TYPE_SYNTAX)};

static bool read_type(json_object *value, void *destination, struct error *err)
{
    return field_choice(value, type_names, destination, err);
}

static const struct {
    unsigned set; /* 0 for the keys that every type takes */
    struct field field;
} output_keys[] = {
    {0, {"type", NULL, read_type, AT(type)}},
    {KEYS_DIRECTORY, {"directory", "outdir", read_file_path, AT(path)}},
    {KEYS_PATH, {"path", NULL, read_file_path, AT(path)}},
    {KEYS_HOST, {"uri", "host", field_text, AT(uri)}},
    {KEYS_HOST, {"port", NULL, read_port, AT(port)}},
    {KEYS_MONGODB, {"uri", NULL, read_mongodb_uri, AT(uri)}},
    {KEYS_MONGODB, {"database", NULL, read_database, AT(database)}},
    {KEYS_MONGODB, {"collection", NULL, read_collection, AT(collection)}},
    {KEYS_ROTATE, {"rotate", NULL, read_rotation, AT(rotation)}},
    {KEYS_SPOOL, {"spool", NULL, read_spool, AT(spool)}},
    {0, {"every", NULL, read_every, AT(every_ms)}},
    {0, {"queue_size", NULL, field_size, AT(queue_size_bytes)}},
    {0, {"withhold_irregular_ticks", NULL, field_bool, AT(withhold_irregular_ticks)}},
};

unsigned output_keys_of(json_object *output)
{
    json_object *type = field_get(output, "type", NULL);
    for (size_t i = 0; type && i < COUNT_OF(types); i++)
        if (field_key_equal(json_object_get_string(type), type_names[i]))
            return types[i].keys;
    return KEYS_HOST; /* any will do, as its reader refuses the type */
}

static bool is_standard_output(const struct output_config *output)
{
    return output->type == OUTPUT_JSONL && output->path && strcmp(output->path, "-") == 0;
}

static bool finish_output(struct output_config *output, struct error *err)
{
    unsigned keys = types[output->type].keys;
    const char *default_path = types[output->type].default_path;
    if (keys & KEYS_HOST)
        return socket_address_finish(output, err);
    if (keys & KEYS_MONGODB)
        return (output->uri && output->database && output->collection) ||
               error_set(err, STATUS_INVALID, "expected %s for MongoDB",
                         !output->uri        ? "\"uri\" (or -U)"
                         : !output->database ? "\"database\" (or -D)"
                                             : "\"collection\" (or -C)");
    if (default_path && !default_to(&output->path, default_path, err))
        return false;
    if (!output->path && (keys & (KEYS_DIRECTORY | KEYS_PATH)))
        return error_set(err, STATUS_INVALID, "expected \"%s\" (or -U)", keys & KEYS_PATH ? "path" : "directory");
    return !is_standard_output(output) || !rotation_is_set(&output->rotation) ||
           error_set(err, STATUS_INVALID, "rotate: standard output cannot be rotated; set \"path\" to a file");
}

static bool read_output(json_object *json, struct output_config *output, struct error *err)
{
    output->spool.max_size_bytes = DEFAULT_SPOOL_BYTES;
    if (!json_object_is_type(json, json_type_object))
        return field_refuse(json, "an output such as {\"type\": \"csv\", \"directory\": \"out\"}", err);
    json_object *type = field_get(json, "type", NULL);
    if (!type)
        return error_set(err, STATUS_INVALID,
                         "expected \"type\": \"csv\", \"jsonl\", \"socket\", \"mongodb\", \"vm_energy\" or \"null\"");
    if (!read_type(type, &output->type, err))
        return error_wrap(err, "type");

    struct field fields[COUNT_OF(output_keys)];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(output_keys); i++)
        if (!(output_keys[i].set & ~types[output->type].keys))
            fields[count++] = output_keys[i].field;
    return (fields_read(json, fields, count, output, err) && finish_output(output, err)) ||
           error_wrap(err, "%s", type_names[output->type]);
}

static bool make_room(struct config *config, size_t count, struct error *err)
{
    config->outputs = calloc(count, sizeof *config->outputs);
    if (!config->outputs)
        return error_no_memory(err);
    config->output_count = count;
    return true;
}

bool read_outputs(json_object *value, void *destination, struct error *err)
{
    struct config *config = destination;
    if (config->outputs)
        return error_set(err, STATUS_INVALID, "expected \"output\" or \"outputs\", not both; list all in \"outputs\"");
    if (!json_object_is_type(value, json_type_array))
        return make_room(config, 1, err) && read_output(value, config->outputs, err);
    size_t count = json_object_array_length(value);
    if (!count || count > MAX_OUTPUTS)
        return error_set(err, STATUS_INVALID, "expected 1 to %d outputs, not %zu", MAX_OUTPUTS, count);
    if (!make_room(config, count, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!read_output(json_object_array_get_idx(value, i), &config->outputs[i], err))
            return error_wrap(err, "item %zu", i + 1);
    return true;
}

static void add_components(struct buffer *out, const char *path)
{
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");
        if (length == 2 && strncmp(path, "..", 2) == 0) {
            while (out->length && out->data[--out->length] != '/')
                continue;
        } else if (length != 1 || *path != '.') {
            buffer_add_char(out, '/');
            buffer_add(out, path, length);
        }
        path += length;
    }
}

static bool claim(struct strings *places, struct buffer *place, const char *shown, struct error *err)
{
    const char *text = buffer_text(place);
    for (size_t i = 0; text && i < places->count; i++)
        if (strcmp(places->items[i], text) == 0)
            return error_set(err, STATUS_INVALID, "outputs: %s is written to twice; give each its own", shown);
    return (text && strings_add(places, text)) || error_no_memory(err);
}

/* Goes by the spelling alone, as the machine is not looked at: links are left to the sinks' locks. */
static bool claim_path(struct strings *places, const char *path, const char *below, struct error *err)
{
    auto_free char *working_directory = *path == '/' ? NULL : getcwd(NULL, 0);
    auto_buffer struct buffer place = {0};
    add_components(&place, working_directory ? working_directory : "");
    add_components(&place, path);
    add_components(&place, below);
    return claim(places, &place, buffer_text(&place), err);
}

static bool claim_places(struct strings *places, const struct output_config *output, struct error *err)
{
    if (output->spool.path && !claim_path(places, output->spool.path, "", err))
        return false;
    if (output->type == OUTPUT_CSV)
        return claim_path(places, output->path, "", err) && claim_path(places, output->path, "runs.jsonl", err) &&
               claim_path(places, output->path, "targets.jsonl", err);
    if (output->path && !is_standard_output(output))
        return claim_path(places, output->path, "", err);
    if (output->type == OUTPUT_NULL)
        return true;
    auto_buffer struct buffer place = {0};
    buffer_printf(&place, "%s %s", output->label, output->uri ? output->uri : "");
    return claim(places, &place, is_standard_output(output) ? "standard output" : output->label, err);
}

static bool set_label(struct output_config *output, struct error *err)
{
    auto_buffer struct buffer label = {0};
    buffer_add_text(&label, type_names[output->type]);
    if (output->path)
        buffer_printf(&label, ":%s", output->path);
    else if (output->port)
        buffer_printf(&label, strchr(output->uri, ':') ? ":[%s]:%u" : ":%s:%u", output->uri, output->port);
    else if (output->database)
        buffer_printf(&label, ":%s.%s", output->database, output->collection);
    const char *text = buffer_text(&label);
    output->label = text ? text_printable(text) : NULL;
    return output->label || error_no_memory(err);
}

static bool make_label_unique(struct output_config *outputs, size_t index, struct error *err)
{
    for (size_t i = 0; i < index; i++) {
        if (strcmp(outputs[i].label, outputs[index].label) != 0)
            continue;
        char *numbered = text_format("%s#%zu", outputs[index].label, index + 1);
        if (!numbered)
            return error_no_memory(err);
        free(outputs[index].label);
        outputs[index].label = numbered;
    }
    return true;
}

static bool check_every(const struct output_config *output, uint64_t period_ms, struct error *err)
{
    return output->every_ms % period_ms == 0 ||
           error_set(err, STATUS_INVALID,
                     "output %s: every: expected a multiple of the period, which is %" PRIu64 " ms, not %" PRIu64
                     " ms; change \"every\" or \"frequency\"",
                     output->label, period_ms, output->every_ms);
}

bool outputs_config_finish(struct config *config, struct error *err)
{
    if (!config->outputs) {
        if (!make_room(config, 1, err))
            return false;
        config->default_output = true;
        config->outputs[0] = (struct output_config){.type = OUTPUT_CSV, .spool.max_size_bytes = DEFAULT_SPOOL_BYTES};
        if (!finish_output(config->outputs, err))
            return false;
    }
    __attribute__((cleanup(strings_clear))) struct strings places = {0};
    for (size_t i = 0; i < config->output_count; i++)
        if (!set_label(&config->outputs[i], err) || !claim_places(&places, &config->outputs[i], err) ||
            !make_label_unique(config->outputs, i, err) || !check_every(&config->outputs[i], config->period_ms, err))
            return false;
    return true;
}
