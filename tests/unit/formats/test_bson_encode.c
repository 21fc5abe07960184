/* Commands written from templates are BSON that libbson accepts, and decode to the ticks that they came from. */
#include "made_ticks.h"

#ifdef SENSOR_WITH_MONGODB

#include <sensor/formats/bson_decode.h>
#include <sensor/formats/bson_encode.h>

#include <sensor/base/cleanup.h>

enum {
    TARGETS = 12
};

static struct target *targets[TARGETS];

static void encode(struct mongodb_insert *insert, const struct tick *tick, bson_iter_t *documents)
{
    static bson_t command;
    mongodb_insert_begin(insert, "reports");
    for (size_t i = 0; i < tick->report_count; i++)
        mongodb_insert_add_report(insert, tick, i, SIZE_MAX);
    mongodb_insert_end(insert);
    assert_true(mongodb_insert_view(insert, true, &command));
    assert_true(bson_validate(&command, BSON_VALIDATE_UTF8, NULL));
    bson_iter_t array;
    assert_true(bson_iter_init_find(&array, &command, "documents") && bson_iter_recurse(&array, documents));
}

static bool next_document(bson_iter_t *documents, bson_t *document)
{
    uint32_t size = 0;
    const uint8_t *bytes = NULL;
    if (!bson_iter_next(documents))
        return false;
    bson_iter_document(documents, &size, &bytes);
    return bson_init_static(document, bytes, size);
}

TEST(ticks_of_any_width_and_magnitude_come_back_the_same)
{
    static const unsigned widths[] = {1, 2, 11, 256};
    struct mongodb_insert insert = {.nonce = 1};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        struct schema *schema = make_schema("node", i);
        struct tick *tick = make_tick(schema, targets, TARGETS, widths[i], 1800000000999 + (int64_t)i);
        bson_iter_t documents;
        encode(&insert, tick, &documents);
        struct error err;
        struct catalog *catalog = catalog_new();
        struct stored_item *items[TARGETS];
        size_t count = 0;
        for (bson_t document; next_document(&documents, &document);)
            assert_non_null(items[count++] = mongodb_decode_report(&document, catalog, &err));
        struct schema *learnt = catalog_schema(catalog, "node", NULL);
        struct tick *decoded = stored_assemble(catalog, learnt, items, count, 0);
        assert_same_reports(tick, decoded);
        while (count)
            stored_item_free(items[--count]);
        schema_unref(learnt);
        catalog_free(catalog);
        tick_unref(decoded);
        tick_unref(tick);
        schema_unref(schema);
    }
    mongodb_insert_clear(&insert);
}

static void collect_ids(uint64_t nonce, const char *sensor, int64_t timestamp_ms, bson_oid_t *ids)
{
    struct mongodb_insert insert = {.nonce = nonce};
    struct schema *schema = make_schema(sensor, 1);
    struct tick *tick = make_tick(schema, targets, TARGETS, 1, timestamp_ms);
    bson_iter_t documents;
    bson_iter_t id;
    encode(&insert, tick, &documents);
    for (bson_t document; next_document(&documents, &document); ids++) {
        assert_true(bson_iter_init_find(&id, &document, "_id"));
        *ids = *bson_iter_oid(&id);
        assert_int_equal(bson_oid_get_time_t(ids), timestamp_ms / 1000);
    }
    tick_unref(tick);
    schema_unref(schema);
    mongodb_insert_clear(&insert);
}

TEST(ids_repeat_only_for_the_same_report_and_sort_by_time)
{
    bson_oid_t first[TARGETS];
    bson_oid_t other[TARGETS];
    collect_ids(UINT64_MAX, "a", 1800000000998, first);
    collect_ids(UINT64_MAX, "a", 1800000000998, other);
    assert_memory_equal(first, other, sizeof first);
    for (size_t i = 1; i < TARGETS; i++)
        assert_true(bson_oid_compare(&first[i - 1], &first[i]) < 0);
    collect_ids(UINT64_MAX, "b", 1800000000998, other);
    assert_true(bson_oid_compare(&first[TARGETS - 1], other) < 0 || bson_oid_compare(&other[TARGETS - 1], first) < 0);
    collect_ids(UINT64_MAX - 1, "a", 1800000000998, other);
    assert_true(bson_oid_compare(&first[TARGETS - 1], other) < 0 || bson_oid_compare(&other[TARGETS - 1], first) < 0);
    for (int64_t later_ms = 1800000000999; later_ms <= 1800000001000; later_ms++) {
        collect_ids(0, "b", later_ms, other);
        assert_true(bson_oid_compare(&first[TARGETS - 1], other) < 0);
    }
}

int main(void)
{
    for (size_t i = 0; i < TARGETS; i++)
        targets[i] = make_target(i);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ticks_of_any_width_and_magnitude_come_back_the_same),
        cmocka_unit_test(ids_repeat_only_for_the_same_report_and_sort_by_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void)
{
    return puts("skipped: this build leaves MongoDB out") < 0;
}

#endif
