/*
 * Writes BSON (bsonspec.org) by copying a template of each group's row and patching its values. Appending field by
 * field through libbson would cost more than reading the counters.
 */
#include <sensor/formats/bson_encode.h>

#include <sensor/base/clock.h>

#include <endian.h>
#include <string.h>

#define LARGEST_EXACT_DOUBLE (UINT64_C(1) << 53U)

enum {
    ID_TAIL_BITS = 54
};

static void put_u32(char *at, size_t value)
{
    uint32_t little = htole32((uint32_t)value);
    memcpy(at, &little, sizeof little);
}

static void add_key(struct buffer *out, bson_type_t type, const char *key)
{
    size_t size = strlen(key) + 1;
    char *at = buffer_reserve(out, 1 + size);
    if (!at)
        return;
    at[0] = (char)type;
    memcpy(at + 1, key, size);
    out->length += 1 + size;
}

/* Returns where its length goes, for close_document(). */
static size_t open_unnamed(struct buffer *out)
{
    size_t start = out->length;
    buffer_add(out, &(uint32_t){0}, sizeof(uint32_t));
    return start;
}

static size_t open_document(struct buffer *out, const char *key)
{
    add_key(out, BSON_TYPE_DOCUMENT, key);
    return open_unnamed(out);
}

static void close_document(struct buffer *out, size_t start)
{
    buffer_add_char(out, '\0');
    if (!out->failed)
        put_u32(out->data + start, out->length - start);
}

static void add_numbered_key(struct buffer *out, size_t number)
{
    char element[sizeof " 18446744073709551615"];
    char *at = element + sizeof element;
    *--at = '\0';
    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    *--at = BSON_TYPE_DOCUMENT;
    buffer_add(out, at, (size_t)(element + sizeof element - at));
}

static void add_string(struct buffer *out, const char *key, const char *text)
{
    size_t size = strlen(text) + 1;
    add_key(out, BSON_TYPE_UTF8, key);
    char *at = buffer_reserve(out, sizeof(uint32_t) + size);
    if (!at)
        return;
    put_u32(at, size);
    memcpy(at + sizeof(uint32_t), text, size);
    out->length += sizeof(uint32_t) + size;
}

static void add_64_bits(struct buffer *out, bson_type_t type, const char *key, uint64_t bits)
{
    add_key(out, type, key);
    buffer_add(out, &(uint64_t){htole64(bits)}, sizeof bits);
}

/* FNV-1a, cut to one bit less than an id's tail so that adding an index cannot overflow it. */
static uint64_t id_tail(uint64_t nonce, const char *text)
{
    uint64_t hash = nonce;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return hash & ((UINT64_C(1) << (ID_TAIL_BITS - 1U)) - 1);
}

/* Seconds, as in any ObjectId, then 10 bits of milliseconds: ids sort by time, and so fill their index at one end. */
static void add_id(struct buffer *out, int64_t timestamp_ms, uint64_t tail)
{
    uint32_t seconds = htobe32((uint32_t)(timestamp_ms / MS_PER_S));
    uint64_t rest = htobe64((uint64_t)(timestamp_ms % MS_PER_S) << (unsigned)ID_TAIL_BITS | tail);
    add_key(out, BSON_TYPE_OID, "_id");
    buffer_add(out, &seconds, sizeof seconds);
    buffer_add(out, &rest, sizeof rest);
}

static void forget_templates(struct mongodb_insert *insert)
{
    for (size_t g = 0; insert->schema && g < insert->schema->group_count; g++)
        buffer_free(&insert->row_templates[g]);
    free(insert->row_templates);
    schema_unref(insert->schema);
    insert->row_templates = NULL;
    insert->schema = NULL;
}

/* A template is a row's document, followed by the offset of each element and of the document's last byte. */
static bool make_template(struct buffer *template, const struct schema_group *group)
{
    auto_buffer struct buffer offsets = {0};
    size_t start = open_unnamed(template);
    for (size_t c = 0; c < group->column_count; c++) {
        buffer_add(&offsets, &template->length, sizeof(size_t));
        add_64_bits(template, BSON_TYPE_DOUBLE, group->columns[c].name, 0);
    }
    buffer_add(&offsets, &template->length, sizeof(size_t));
    close_document(template, start);
    if (!offsets.failed)
        buffer_add(template, offsets.data, offsets.length);
    return !offsets.failed && !template->failed;
}

static bool make_templates(struct mongodb_insert *insert, struct schema *schema)
{
    forget_templates(insert);
    if (!(insert->row_templates = calloc(schema->group_count, sizeof *insert->row_templates)))
        return false;
    insert->schema = schema_ref(schema);
    insert->first_id = id_tail(insert->nonce, schema->sensor);
    for (size_t g = 0; g < schema->group_count; g++) {
        if (!make_template(&insert->row_templates[g], &schema->groups[g])) {
            forget_templates(insert);
            return false;
        }
    }
    return true;
}

static void add_row(struct mongodb_insert *insert, const struct row *row)
{
    const struct buffer *template = &insert->row_templates[row->group];
    size_t column_count = insert->schema->groups[row->group].column_count;
    size_t size = template->length - (column_count + 1) * sizeof(size_t);
    add_numbered_key(&insert->bytes, row->cpu);
    char *document = buffer_reserve(&insert->bytes, size);
    if (!document)
        return;
    memcpy(document, template->data, size);
    insert->bytes.length += size;
    for (size_t c = 0; c < column_count; c++) {
        size_t element[2];
        memcpy(element, template->data + size + c * sizeof(size_t), sizeof element);
        uint64_t bits = row->values[c];
        if (bits > LARGEST_EXACT_DOUBLE && bits <= INT64_MAX)
            document[element[0]] = BSON_TYPE_INT64;
        else
            memcpy(&bits, &(double){(double)bits}, sizeof bits);
        memcpy(document + element[1] - sizeof bits, &(uint64_t){htole64(bits)}, sizeof bits);
    }
}

static void add_groups(struct mongodb_insert *insert, const struct report *report)
{
    struct buffer *out = &insert->bytes;
    size_t groups_at = open_document(out, "groups");
    size_t group_at = 0;
    size_t socket_at = 0;
    const struct row *last = NULL;
    report_for_each_row (insert->schema, report, row) {
        bool new_group = !last || row->group != last->group;
        bool new_socket = new_group || row->socket != last->socket;
        if (last && new_socket)
            close_document(out, socket_at);
        if (last && new_group)
            close_document(out, group_at);
        if (new_group)
            group_at = open_document(out, insert->schema->groups[row->group].name);
        if (new_socket) {
            add_numbered_key(out, row->socket);
            socket_at = open_unnamed(out);
        }
        add_row(insert, row);
        last = row;
    }
    close_document(out, socket_at);
    close_document(out, group_at);
    close_document(out, groups_at);
}

static void add_metadata(struct buffer *out, const struct metadata *metadata)
{
    size_t start = open_document(out, "metadata");
    for (size_t i = 0; i < metadata->count; i++)
        add_string(out, metadata->pairs[i].key, metadata->pairs[i].value);
    close_document(out, start);
}

size_t mongodb_insert_add_report(struct mongodb_insert *insert, const struct tick *tick, size_t index, size_t limit)
{
    struct buffer *out = &insert->bytes;
    if (insert->schema != tick->schema && !make_templates(insert, tick->schema)) {
        out->failed = true;
        return 0;
    }
    const struct target *target = tick->reports[index].target;
    size_t before = out->length;
    add_numbered_key(out, insert->document_count);
    size_t start = open_unnamed(out);
    add_id(out, tick->timestamp_ms, insert->first_id + index);
    add_64_bits(out, BSON_TYPE_DATE_TIME, "timestamp", (uint64_t)tick->timestamp_ms);
    add_string(out, "sensor", tick->schema->sensor);
    add_string(out, "target", target->spec.name);
    add_groups(insert, &tick->reports[index]);
    add_64_bits(out, BSON_TYPE_INT64, "interval_ns", report_interval_ns(tick, &tick->reports[index]));
    if (tick->reports[index].part.length_ns)
        add_64_bits(out, BSON_TYPE_INT64, "offset_ns", tick->reports[index].part.offset_ns);
    if (target->metadata.count)
        add_metadata(out, &target->metadata);
    close_document(out, start);

    size_t size = out->length - start;
    if (size > MONGODB_MAX_DOCUMENT_BYTES || (insert->document_count && out->length > limit))
        out->length = before;
    else
        insert->document_count++;
    return size;
}

bool mongodb_insert_add_record(struct mongodb_insert *insert, const char *json, struct error *err)
{
    bson_error_t error = {.message = "it has no timestamp"};
    bson_t *record = bson_new_from_json((const uint8_t *)json, -1, &error);
    bson_iter_t timestamp;
    if (!record || !bson_iter_init_find(&timestamp, record, "timestamp")) {
        bson_destroy(record);
        return error_set(err, STATUS_FAILED, "left out a run record: %s", error.message);
    }
    int64_t timestamp_ms = bson_iter_as_int64(&timestamp);
    bson_t members = BSON_INITIALIZER;
    bson_iter_t member;
    for (bool more = bson_iter_init(&member, record); more && bson_iter_next(&member);) {
        if (strcmp(bson_iter_key(&member), "timestamp") == 0)
            BSON_APPEND_DATE_TIME(&members, "timestamp", timestamp_ms);
        else
            bson_append_iter(&members, NULL, 0, &member);
    }
    add_numbered_key(&insert->bytes, insert->document_count++);
    size_t start = open_unnamed(&insert->bytes);
    add_id(&insert->bytes, timestamp_ms, id_tail(insert->nonce, json));
    buffer_add(&insert->bytes, bson_get_data(&members) + sizeof(uint32_t), members.len - sizeof(uint32_t) - 1);
    close_document(&insert->bytes, start);
    bson_destroy(&members);
    bson_destroy(record);
    return true;
}

void mongodb_insert_begin(struct mongodb_insert *insert, const char *collection)
{
    buffer_clear(&insert->bytes);
    insert->document_count = 0;
    open_unnamed(&insert->bytes);
    add_string(&insert->bytes, "insert", collection);
    add_key(&insert->bytes, BSON_TYPE_ARRAY, "documents");
    insert->documents_at = open_unnamed(&insert->bytes);
}

void mongodb_insert_end(struct mongodb_insert *insert)
{
    close_document(&insert->bytes, insert->documents_at);
    add_key(&insert->bytes, BSON_TYPE_BOOL, "ordered");
    buffer_add_char(&insert->bytes, true);
    close_document(&insert->bytes, 0);
}

bool mongodb_insert_view(struct mongodb_insert *insert, bool ordered, bson_t *command)
{
    if (insert->bytes.failed)
        return false;
    insert->bytes.data[insert->bytes.length - 2] = (char)ordered;
    return bson_init_static(command, (const uint8_t *)insert->bytes.data, insert->bytes.length);
}

void mongodb_insert_clear(struct mongodb_insert *insert)
{
    forget_templates(insert);
    buffer_free(&insert->bytes);
}
