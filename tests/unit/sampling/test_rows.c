/* A reading that says what it has counted gives the rows of one that does not. */
#include "made_readings.h"
#include "sampling/reading.h"
#include "sampling/rows.h"

enum {
    CPUS = 8,
    GROUPS = 2,
    MOST_WORDS = GROUPS * CPUS * 8,
};

/* The sockets take turns in the CPUs' numbers, so the order of the slots is not that of their indexes. */
static void lay_out(struct made_layout *made, struct schema *schema)
{
    for (size_t group = 0; group < GROUPS; group++) {
        made_group(schema, group ? "two" : "one", false, group + 1);
        for (unsigned cpu = 0; cpu < CPUS; cpu++)
            made_slot(made, schema, group, cpu % 2, cpu);
        struct slot by_cpu[CPUS];
        memcpy(by_cpu, &made->slots[group * CPUS], sizeof by_cpu);
        for (unsigned cpu = 0; cpu < CPUS; cpu++)
            made->slots[group * CPUS + cpu % 2 * CPUS / 2 + cpu / 2] = by_cpu[cpu];
    }
}

TEST(both_give_the_same_rows_and_are_empty_afterwards)
{
    struct schema *schema = schema_new("test");
    struct made_layout made = {0};
    lay_out(&made, schema);
    struct reading dense;
    struct reading sparse;
    assert_true(reading_init(&dense, &made.layout) && reading_init_sparse(&sparse, &made.layout));
    uint64_t seed = 1;
    for (unsigned round = 0; round < 2000; round++) {
        struct row_writer writer;
        assert_true(row_writer_init(&writer, schema, &made.layout, round % 4));
        row_writer_follow_layout(&writer);
        for (const struct slot *slot = made.slots; slot < made.slots + made.layout.slot_count; slot++) {
            uint64_t fate = random_below(&seed, 5); /* unread, idle, counted as zero, or busy */
            if (!fate)
                continue;
            uint64_t count = fate > 2 ? random_next(&seed) : 0;
            *made_entry(&dense, slot, count, count) = *made_entry(&sparse, slot, count, count) = count;
            sparse.counted[slot->index] = fate > 1;
        }
        uint64_t expected[MOST_WORDS];
        uint64_t words[MOST_WORDS];
        size_t count = row_writer_put(&writer, &sparse, words);
        assert_int_equal(count, row_writer_put(&writer, &dense, expected));
        assert_memory_equal(words, expected, count * sizeof *words);
        assert_true(count <= row_writer_most_words(&writer, &sparse));

        row_writer_wipe(&writer, &dense);
        row_writer_wipe(&writer, &sparse);
        assert_true(reading_is_zero(&sparse, &made.layout));
        assert_int_equal(row_writer_put(&writer, &sparse, words), 0);
        row_writer_clear(&writer);
    }
    reading_free(&dense);
    reading_free(&sparse);
    schema_unref(schema);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_give_the_same_rows_and_are_empty_afterwards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
