/* The queue's bounds and order. */
#include "made_ticks.h"
#include "output/delivery/queue.h"

#include <stdlib.h>

static struct queue_item *tick_item(struct schema *schema, int64_t timestamp_ms, size_t words)
{
    struct tick *tick = tick_new(schema, 0, words);
    tick->timestamp_ms = timestamp_ms;
    struct queue_item *item = queue_item_of_tick(tick);
    tick_unref(tick);
    return item;
}

static int64_t pop_number(struct queue *queue)
{
    struct queue_item *item = queue_pop(queue);
    int64_t number = item->tick ? item->tick->timestamp_ms : strtol(item->record, NULL, 10);
    queue_item_free(item);
    return number;
}

TEST(the_oldest_ticks_go_and_records_stay_in_place)
{
    struct schema *schema = make_schema("s", 1);
    struct queue queue = {.limit_bytes = 2 * sizeof(struct tick)};
    struct loss dropped = {0};
    queue_push(&queue, tick_item(schema, 1, 0), &dropped);
    queue_push(&queue, queue_item_of_record("2"), &dropped);
    queue_push(&queue, tick_item(schema, 3, 0), &dropped);
    queue_push(&queue, tick_item(schema, 4, 0), &dropped);
    queue_push(&queue, queue_item_of_record("5"), &dropped);
    queue_push(&queue, tick_item(schema, 6, 0), &dropped);
    assert_memory_equal(&dropped, (&(struct loss){.count = 2, .first_ms = 1, .last_ms = 3}), sizeof dropped);
    static const int64_t left[] = {2, 4, 5, 6};
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(pop_number(&queue), left[i]);
    assert_null(queue_pop(&queue));
    schema_unref(schema);
}

TEST(every_item_comes_out_in_order_or_is_counted)
{
    struct schema *schema = make_schema("s", 1);
    struct queue queue = {.limit_bytes = 4000};
    struct loss dropped = {0};
    uint64_t seed = 5;
    uint64_t popped = 0;
    int64_t last = 0;
    int64_t pushed = 0;
    while (pushed < 20000 || queue_peek(&queue)) {
        uint64_t choice = pushed < 20000 ? random_below(&seed, 10) : 0;
        char record[24];
        snprintf(record, sizeof record, "%lld", (long long)pushed + 1);
        if (choice >= 5) {
            queue_push(&queue, tick_item(schema, ++pushed, random_below(&seed, 600)), &dropped);
            assert_int_equal(queue.ticks.last->tick->timestamp_ms, pushed);
            assert_true(queue.ticks.bytes <= queue.limit_bytes || queue.ticks.count == 1);
        } else if (choice == 4) {
            pushed += !queue_push(&queue, queue_item_of_record(record), &dropped);
        } else if (queue_peek(&queue)) {
            queue_put_back(&queue, queue_pop(&queue));
            int64_t number = pop_number(&queue);
            assert_true(number > last);
            last = number;
            popped++;
        }
    }
    assert_true(dropped.count > 0);
    assert_int_equal(popped + dropped.count, pushed);
    assert_int_equal(queue.ticks.bytes + queue.records.bytes, 0);
    schema_unref(schema);
}

TEST(records_have_a_bound_of_their_own_and_never_crowd_out_an_essential_one)
{
    char record[1000];
    snprintf(record, sizeof record, "%0999d", 7);
    struct queue queue = {0};
    struct loss dropped = {0};
    queue_push(&queue, queue_item_of_record("{\"type\":\"drop\"}"), &dropped);
    uint64_t lost = 0;
    for (int i = 0; i < 5000; i++)
        lost += queue_push(&queue, queue_item_of_record(record), &dropped);
    assert_int_equal(queue_push(&queue, queue_item_of_record("{\"type\":\"stop\"}"), &dropped), 0);
    assert_between(queue.records.bytes, QUEUE_RECORD_BYTES - 2 * sizeof record, QUEUE_RECORD_BYTES);
    assert_int_equal(queue.records.count + lost, 5000);
    assert_int_equal(queue.essentials.count, 2);
    assert_string_equal(queue_peek(&queue)->record, "{\"type\":\"drop\"}");
    queue_clear(&queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_oldest_ticks_go_and_records_stay_in_place),
        cmocka_unit_test(every_item_comes_out_in_order_or_is_counted),
        cmocka_unit_test(records_have_a_bound_of_their_own_and_never_crowd_out_an_essential_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
