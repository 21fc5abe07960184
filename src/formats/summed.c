/* Writes and reads the `summed` record. */
#include <sensor/formats/summed.h>

#include <sensor/base/json.h>
#include <sensor/formats/stored_file.h>

#include <math.h>
#include <sys/param.h>

static json_object *describe_gap(const struct energy_gap *gap)
{
    json_object *json = json_object_new_object();
    json_set_text(json, "domain", energy_domains[gap->domain].name);
    json_set_u64(json, "socket", gap->socket);
    json_set_u64(json, "covered_ns", gap->covered_ns);
    json_set_u64(json, "unshared_ns", gap->unshared_ns);
    json_set_u64(json, "unshared_from_ns", gap->unshared_in.offset_ns);
    json_set_u64(json, "unshared_until_ns", gap->unshared_in.offset_ns + gap->unshared_in.length_ns);
    return json;
}

/* What is 0 or false is left out. */
static void set_amount(json_object *json, const char *key, double amount)
{
    if (amount > 0)
        json_set_u64(json, key, amount < 0x1p63 ? (uint64_t)ceil(amount) : INT64_MAX);
}

static void set_flag(json_object *json, const char *key, bool flag)
{
    json_set(json, key, flag ? json_object_new_boolean(true) : NULL);
}

static json_object *describe_basis(const struct domain_basis *basis)
{
    json_object *json = json_object_new_object();
    json_object *methods = json_object_new_object();
    for (enum method method = 0; method < METHOD_COUNT; method++)
        if (basis->methods >> method & 1)
            set_amount(methods, method_names[method], fmax(1, basis->method_ns[method]));
    json_set(json, "method_ns", methods);
    json_set_u64(json, "divided_ns", basis->divided_ns);
    set_amount(json, "baseline_uj", basis->baseline_uj);
    set_flag(json, "without_baseline", basis->without_baseline);
    set_amount(json, "judged_ns", basis->judged_ns);
    set_amount(json, "error_ns", basis->error_ns);
    return json;
}

json_object *summed_describe(const struct summed *summed, const struct tick *tick)
{
    json_object *record = json_object_new_object();
    json_set_text(record, "type", RECORD_SUMMED);
    json_set(record, "timestamp", json_object_new_int64(tick->timestamp_ms));
    json_set_text(record, "sensor", tick->schema->sensor);
    json_set_u64(record, "interval_ns", tick->interval_ns);
    json_set_u64(record, "ticks", summed->ticks);
    if (summed->until_ms != tick->timestamp_ms)
        json_set(record, "until", json_object_new_int64(summed->until_ms));
    set_flag(record, "irregular", summed->irregular);
    json_object *gaps = tick->gap_count ? json_object_new_array() : NULL;
    for (size_t i = 0; i < tick->gap_count; i++)
        json_append(gaps, describe_gap(&tick->gaps[i]));
    json_set(record, "meters", gaps);
    json_object *basis = summed->has_basis ? json_object_new_object() : NULL;
    for (enum domain d = 0; basis && d < DOMAIN_COUNT; d++)
        if (summed->basis.domains[d].methods)
            json_set(basis, energy_domains[d].name, describe_basis(&summed->basis.domains[d]));
    json_set(record, "basis", basis);
    return record;
}

static uint64_t amount_of(json_object *json, const char *key)
{
    return (uint64_t)MAX(0, json_object_get_int64(json_object_object_get(json, key)));
}

static bool flag_of(json_object *json, const char *key)
{
    return json_object_get_boolean(json_object_object_get(json, key));
}

static void read_gap(json_object *json, struct buffer *gaps)
{
    uint64_t from_ns = amount_of(json, "unshared_from_ns");
    uint64_t length_ns = MAX(from_ns, amount_of(json, "unshared_until_ns")) - from_ns;
    struct energy_gap gap = {.domain = domain_named(json_text(json, "domain")),
                             .socket = (unsigned)amount_of(json, "socket"),
                             .covered_ns = amount_of(json, "covered_ns"),
                             .unshared_ns = MIN(length_ns, amount_of(json, "unshared_ns")),
                             .unshared_in = {from_ns, length_ns}};
    if (gap.domain != DOMAIN_NONE && gap.socket < MAX_STORED_SOCKETS)
        buffer_add(gaps, &gap, sizeof gap);
}

static struct domain_basis read_basis(json_object *json)
{
    struct domain_basis basis = {.with_baseline = amount_of(json, "baseline_uj") > 0,
                                 .without_baseline = flag_of(json, "without_baseline"),
                                 .divided_ns = amount_of(json, "divided_ns"),
                                 .baseline_uj = (double)amount_of(json, "baseline_uj"),
                                 .error_ns = (double)amount_of(json, "error_ns"),
                                 .judged_ns = (double)amount_of(json, "judged_ns")};
    for (enum method method = 0; method < METHOD_COUNT; method++) {
        basis.method_ns[method] = (double)amount_of(json_object_object_get(json, "method_ns"), method_names[method]);
        basis.methods |= (unsigned)(basis.method_ns[method] > 0) << method;
    }
    return basis;
}

struct summed summed_read(json_object *record, struct buffer *gaps)
{
    json_object *basis = json_object_object_get(record, "basis");
    uint64_t timestamp_ms = amount_of(record, "timestamp");
    uint64_t until_ms = amount_of(record, "until");
    struct summed summed = {.ticks = amount_of(record, "ticks"),
                            .until_ms = (int64_t)(until_ms ? MIN(until_ms, timestamp_ms) : timestamp_ms),
                            .irregular = flag_of(record, "irregular"),
                            .has_basis = basis != NULL};
    for (enum domain d = 0; basis && d < DOMAIN_COUNT; d++)
        summed.basis.domains[d] = read_basis(json_object_object_get(basis, energy_domains[d].name));
    json_object *meters = json_object_object_get(record, "meters");
    for (size_t i = 0; json_object_is_type(meters, json_type_array) && i < json_object_array_length(meters); i++)
        read_gap(json_object_array_get_idx(meters, i), gaps);
    return summed;
}
