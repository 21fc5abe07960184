/* Numbers are 64 bits in the machine's byte order, and strings end in a NUL. */
#include <sensor/formats/spool.h>

#include <sensor/formats/column_names.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Once it has failed, it yields zeros and empty strings. */
struct reader {
    const char *at;
    size_t left;
    int failure; /* an errno value */
};

static void add_number(struct buffer *out, uint64_t number)
{
    buffer_add(out, &number, sizeof number);
}

static void add_string(struct buffer *out, const char *text)
{
    buffer_add(out, text, strlen(text) + 1);
}

static bool expect(struct reader *in, bool condition, int failure)
{
    if (!condition && !in->failure)
        in->failure = failure;
    return !in->failure;
}

static void take(struct reader *in, void *bytes, size_t size)
{
    if (!expect(in, size <= in->left, EBADMSG))
        return;
    memcpy(bytes, in->at, size);
    in->at += size;
    in->left -= size;
}

static uint64_t take_number(struct reader *in, uint64_t greatest)
{
    uint64_t number = 0;
    take(in, &number, sizeof number);
    return expect(in, number <= greatest, EBADMSG) ? number : 0;
}

static const char *take_string(struct reader *in)
{
    const char *text = in->at;
    if (!expect(in, in->left && memchr(text, '\0', in->left), EBADMSG))
        return "";
    size_t size = strlen(text) + 1;
    in->at += size;
    in->left -= size;
    return text;
}

static bool finish(struct reader *in)
{
    expect(in, !in->left, EBADMSG);
    errno = in->failure;
    return !in->failure;
}

/* The format's number for a role. Its energy has no domain, which a column's name gives. */
static const uint8_t role_codes[ROLE_COUNT] = {
    [ROLE_TIME_ENABLED] = 1,
    [ROLE_TIME_RUNNING] = 2,
    [ROLE_CPU_TIME] = 3,
    [ROLE_CYCLES] = 4,
    [ROLE_INSTRUCTIONS] = 5,
    [ROLE_CACHE_MISSES] = 6,
    [ROLE_METER] = 7,
    [ROLE_ENERGY] = 8,
    [ROLE_IDLE_ENERGY] = 8,
    [ROLE_UNATTRIBUTED_ENERGY] = 8,
    [ROLE_PREDICTED_ENERGY] = 8,
};

static struct column take_column(struct reader *in)
{
    const char *name = take_string(in);
    uint64_t code = take_number(in, role_codes[ROLE_ENERGY]);
    enum role role = ROLE_NONE;
    while (role_codes[role] != code)
        role++;
    return role >= ROLE_METER ? column_from_name(name) : column_new(name, role, DOMAIN_NONE);
}

static void add_schema(struct buffer *out, const struct schema *schema)
{
    add_string(out, schema->sensor);
    add_number(out, schema->group_count);
    for (size_t g = 0; g < schema->group_count; g++) {
        const struct schema_group *group = &schema->groups[g];
        add_string(out, group->name);
        add_number(out, group->system);
        add_number(out, group->internal);
        add_number(out, group->scaled);
        add_number(out, group->column_count);
        for (size_t c = 0; c < group->column_count; c++) {
            add_string(out, group->columns[c].name);
            add_number(out, role_codes[group->columns[c].role]);
        }
    }
}

static struct schema *take_schema(struct reader *in)
{
    struct schema *schema = schema_new(take_string(in));
    expect(in, schema, ENOMEM);
    for (uint64_t groups = take_number(in, UINT16_MAX); groups && !in->failure; groups--) {
        const char *name = take_string(in);
        struct schema_group *group = schema_add_group(schema, name, take_number(in, true));
        if (!expect(in, group, ENOMEM))
            break;
        group->internal = take_number(in, true);
        group->scaled = take_number(in, true);
        for (uint64_t columns = take_number(in, in->left); columns && !in->failure; columns--)
            expect(in, schema_add_column(group, take_column(in)), ENOMEM);
    }
    return schema;
}

/* A sink sets itself up anew for each schema that it has not seen. */
static struct schema *take_schema_or_reuse(struct reader *in, struct schema *known)
{
    auto_buffer struct buffer bytes = {0};
    if (known)
        add_schema(&bytes, known);
    if (!known || bytes.failed || bytes.length > in->left || memcmp(bytes.data, in->at, bytes.length) != 0)
        return take_schema(in);
    in->at += bytes.length;
    in->left -= bytes.length;
    return schema_ref(known);
}

static void add_target(struct buffer *out, const struct target *target)
{
    add_string(out, target->spec.path);
    add_string(out, strcmp(target->spec.name, target->spec.path) == 0 ? "" : target->spec.name);
    add_number(out, target->spec.kind);
    add_number(out, target->metadata.count);
    for (size_t i = 0; i < target->metadata.count; i++) {
        add_string(out, target->metadata.pairs[i].key);
        add_string(out, target->metadata.pairs[i].value);
    }
}

static struct target *take_target(struct reader *in)
{
    struct target_spec spec = {.path = take_string(in)};
    const char *name = take_string(in);
    spec.name = *name ? name : NULL;
    spec.kind = (enum target_kind)take_number(in, TARGET_CGROUP);
    auto_metadata struct metadata metadata = {0};
    for (uint64_t pairs = take_number(in, in->left); pairs && !in->failure; pairs--) {
        const char *key = take_string(in);
        expect(in, metadata_set(&metadata, key, take_string(in)), ENOMEM);
    }
    struct target *target = target_new(&spec, &metadata);
    expect(in, target, ENOMEM);
    return target;
}

void spool_header_clear(struct spool_header *header)
{
    for (size_t i = 0; i < header->target_count; i++)
        target_unref(header->targets[i]);
    free(header->targets);
    schema_unref(header->schema);
    *header = (struct spool_header){0};
}

bool spool_header_is_shared(const struct tick *a, const struct tick *b)
{
    bool shared = a->schema == b->schema && a->report_count == b->report_count;
    for (size_t i = 0; shared && i < a->report_count; i++)
        shared = a->reports[i].target == b->reports[i].target;
    return shared;
}

void spool_header_encode(const struct tick *tick, struct buffer *out)
{
    add_schema(out, tick->schema);
    add_number(out, tick->report_count);
    for (size_t i = 0; i < tick->report_count; i++)
        add_target(out, tick->reports[i].target);
}

bool spool_header_decode(struct spool_header *header, const char *bytes, size_t size)
{
    struct reader in = {.at = bytes, .left = size};
    struct schema *schema = take_schema_or_reuse(&in, header->schema);
    spool_header_clear(header);
    header->schema = schema;
    size_t count = take_number(&in, in.left);
    header->targets = calloc(count + 1, sizeof(struct target *));
    expect(&in, header->targets, ENOMEM);
    while (!in.failure && header->target_count < count)
        header->targets[header->target_count++] = take_target(&in);
    if (in.failure || in.left)
        spool_header_clear(header);
    return finish(&in);
}

void spool_readings_encode(const struct tick *tick, struct buffer *out)
{
    add_number(out, tick->interval_ns);
    add_number(out, tick->irregular);
    for (size_t i = 0; i < tick->report_count; i++) {
        add_number(out, tick->reports[i].word_count);
        buffer_add(out, tick->reports[i].words, tick->reports[i].word_count * sizeof(uint64_t));
    }
    /* Only a sum of ticks has more: the index and the part of each report that has one. */
    for (size_t i = 0; i < tick->report_count; i++) {
        if (!tick->reports[i].part.length_ns)
            continue;
        add_number(out, i);
        buffer_add(out, &tick->reports[i].part, sizeof(struct tick_part));
    }
}

static void take_part(struct reader *in, struct tick *tick)
{
    uint64_t index = take_number(in, UINT64_MAX);
    struct tick_part part = {.offset_ns = take_number(in, tick->interval_ns)};
    part.length_ns = take_number(in, tick->interval_ns - part.offset_ns);
    if (expect(in, index < tick->report_count && part.length_ns, EBADMSG))
        tick->reports[index].part = part;
}

static void take_rows(struct reader *in, struct tick *tick)
{
    uint64_t words = take_number(in, in->left / sizeof(uint64_t));
    expect(in, words, EBADMSG);
    while (words && !in->failure) {
        struct row row = {0};
        take(in, &row, sizeof row);
        if (!expect(in, row.group < tick->schema->group_count && row_words(tick->schema, row.group) <= words, EBADMSG))
            return;
        size_t value_count = tick->schema->groups[row.group].column_count;
        take(in, tick_add_row(tick, row.group, row.socket, row.cpu), value_count * sizeof(uint64_t));
        words -= 1 + value_count;
    }
}

struct tick *spool_readings_decode(const struct spool_header *header, const char *bytes, size_t size)
{
    struct reader in = {.at = bytes, .left = size};
    struct tick *tick = tick_new(header->schema, header->target_count, size / sizeof(uint64_t));
    if (!tick)
        return NULL;
    tick->interval_ns = take_number(&in, UINT64_MAX);
    tick->irregular = take_number(&in, true);
    for (size_t i = 0; i < header->target_count && !in.failure; i++) {
        tick_add_report(tick, header->targets[i]);
        take_rows(&in, tick);
    }
    while (in.left && !in.failure)
        take_part(&in, tick);
    if (in.failure || in.left)
        tick_unref(tick);
    return finish(&in) ? tick : NULL;
}
