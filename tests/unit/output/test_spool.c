/* What goes into the spool comes out the same, within its cap, or is counted. */
#include "made_ticks.h"

#ifdef SENSOR_WITH_SPOOL

#include "output/delivery/backlog.h"
#include "output/delivery/spool.h"
#include <sensor/formats/spool.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum {
    TARGETS = 40
};

static char directory[] = "/tmp/sensor-test-spool-XXXXXX";
static char path[64];
static char log_path[64];
static struct schema *schemas[2];
static struct target *targets[TARGETS];
static struct error err;

/* The schema and the targets change now and then. */
static struct tick *tick_at(int64_t timestamp_ms)
{
    size_t first = (size_t)timestamp_ms / 7 % 5;
    return make_tick(schemas[timestamp_ms / 20 % 2], targets + first, TARGETS - first, 2, timestamp_ms);
}

static bool append_tick(struct spool *spool, int64_t timestamp_ms, struct loss *evicted)
{
    struct tick *tick = tick_at(timestamp_ms);
    struct queue_item *item = queue_item_of_tick(tick);
    bool appended = spool_append(spool, item, false, evicted, &err);
    queue_item_free(item);
    tick_unref(tick);
    return appended;
}

static void assert_tick_at(const struct queue_item *item, int64_t timestamp_ms)
{
    struct tick *tick = tick_at(timestamp_ms);
    assert_non_null(item);
    assert_non_null(item->tick);
    assert_same_reports(tick, item->tick);
    assert_int_equal(tick->interval_ns, item->tick->interval_ns);
    assert_int_equal(tick->irregular, item->tick->irregular);
    tick_unref(tick);
}

static struct queue_item *take(struct spool *spool)
{
    struct queue_item *item = NULL;
    struct loss damaged = {0};
    assert_true(spool_take(spool, &item, &damaged, &err));
    assert_int_equal(damaged.count, 0);
    return item;
}

static void take_ticks(struct spool *spool, int64_t first_ms, int64_t last_ms)
{
    for (int64_t ms = first_ms; ms <= last_ms; ms++) {
        struct queue_item *item = take(spool);
        assert_tick_at(item, ms);
        queue_item_free(item);
        spool_remove_batch(spool);
    }
}

static struct spool *open_spool(uint64_t max_size_bytes, uint64_t *nonce)
{
    struct spool *spool = spool_open(&(struct spool_config){path, max_size_bytes}, nonce, &err);
    assert_non_null(spool);
    return spool;
}

static uint64_t size_of(const char *file)
{
    struct stat status;
    return stat(file, &status) == 0 ? (uint64_t)status.st_size : 0;
}

TEST(ticks_and_the_nonce_outlast_a_restart)
{
    uint64_t nonce = UINT64_MAX - 1;
    struct loss evicted = {0};
    struct spool *spool = open_spool(1U << 30U, &nonce);
    for (int64_t ms = 1; ms <= 300; ms++)
        assert_true(append_tick(spool, ms, &evicted));
    take_ticks(spool, 1, 10);
    queue_item_free(take(spool));
    spool_close(spool);

    nonce = 2;
    spool = open_spool(1U << 30U, &nonce);
    assert_int_equal(nonce, UINT64_MAX - 1);
    assert_int_equal(spool_count(spool).ticks, 290);
    take_ticks(spool, 11, 300);
    assert_null(take(spool));
    assert_true(size_of(path) + size_of(log_path) < 100000);
    spool_close(spool);

    nonce = 3;
    spool_close(open_spool(1U << 30U, &nonce));
    assert_int_equal(nonce, 3);
}

TEST(at_the_cap_the_oldest_ticks_go_but_not_records_or_the_one_in_the_batch)
{
    const uint64_t cap = 1U << 20U;
    struct loss evicted = {0};
    struct spool *spool = open_spool(cap, &(uint64_t){1});
    append_tick(spool, 1, &evicted);
    queue_item_free(take(spool));
    append_tick(spool, 2, &evicted);
    struct queue_item *record = queue_item_of_record("{}");
    assert_true(spool_append(spool, record, false, &evicted, &err));
    queue_item_free(record);
    for (int64_t ms = 3; ms <= 400; ms++) {
        assert_true(append_tick(spool, ms, &evicted));
        assert_true(size_of(path) + size_of(log_path) <= cap);
    }
    assert_int_equal(evicted.first_ms, 2);
    assert_int_equal(evicted.count, evicted.last_ms - 1);
    assert_between(spool_count(spool).ticks, 50, 200);
    spool_remove_batch(spool);
    record = take(spool);
    assert_string_equal(record->record, "{}");
    queue_item_free(record);
    spool_remove_batch(spool);
    take_ticks(spool, evicted.last_ms + 1, 400);
    assert_null(take(spool));
    spool_close(spool);
}

static void append_record(struct spool *spool, const char *type, struct loss *evicted)
{
    char json[2000];
    snprintf(json, sizeof json, "{\"type\":\"%s\",\"more\":\"%01500d\"}", type, 0);
    struct queue_item *record = queue_item_of_record(json);
    assert_true(spool_append(spool, record, false, evicted, &err));
    queue_item_free(record);
}

TEST(other_records_never_keep_an_essential_one_out)
{
    const char *const floods[] = {"overrun", "meter_fault"};
    for (size_t f = 0; f < COUNT_OF(floods); f++) {
        struct loss evicted = {0};
        struct spool *spool = open_spool(1U << 20U, &(uint64_t){1});
        append_record(spool, "drop", &evicted);
        for (int64_t ms = 1; ms <= 900; ms++) {
            append_record(spool, floods[f], &evicted);
            assert_true(append_tick(spool, ms, &evicted));
        }
        append_record(spool, "stop", &evicted);
        assert_true(size_of(path) + size_of(log_path) <= 1U << 20U);
        struct spool_count left = spool_count(spool);
        assert_int_equal(left.ticks + evicted.count, 900);
        assert_true(f || left.records == left.ticks + 2);
        size_t essentials = 0;
        for (struct queue_item *item = NULL; (item = take(spool)); queue_item_free(item)) {
            essentials += queue_item_is_essential(item);
            spool_remove_batch(spool);
        }
        assert_int_equal(essentials, 2);
        spool_close(spool);
    }
}

static void limit_files_to(rlim_t bytes)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

TEST(a_disk_that_refuses_writes_loses_and_repeats_nothing)
{
    struct loss evicted = {0};
    struct spool *spool = open_spool(1U << 30U, &(uint64_t){1});
    signal(SIGXFSZ, SIG_IGN);
    limit_files_to(500000);
    int64_t ms = 1;
    while (ms < 1000 && append_tick(spool, ms, &evicted))
        ms++;
    take_ticks(spool, 1, ms - 2);
    limit_files_to(RLIM_INFINITY);
    assert_between(ms, 3, 999);
    assert_true(append_tick(spool, ms, &evicted));
    take_ticks(spool, ms - 1, ms);
    assert_null(take(spool));
    spool_close(spool);
}

TEST(a_spool_opens_and_is_replayed_on_a_disk_that_refuses_writes)
{
    signal(SIGXFSZ, SIG_IGN);
    spool_close(open_spool(1U << 30U, &(uint64_t){1}));
    limit_files_to(0);
    struct spool *spool = spool_open(&(struct spool_config){path, 1U << 30U}, &(uint64_t){2}, &err);
    bool appended = spool && append_tick(spool, 1, &(struct loss){0});
    limit_files_to(RLIM_INFINITY);
    assert_true(spool && !appended && append_tick(spool, 1, &(struct loss){0}));
    spool_close(spool);

    uint64_t nonce = 3;
    limit_files_to(0);
    spool = open_spool(1U << 30U, &nonce);
    take_ticks(spool, 1, 1);
    limit_files_to(RLIM_INFINITY);
    assert_int_equal(nonce, 2);
    spool_close(spool);
}

static void add_ticks(struct backlog *backlog, int64_t first_ms, int64_t last_ms)
{
    for (int64_t ms = first_ms; ms <= last_ms; ms++) {
        struct tick *tick = tick_at(ms);
        backlog_add_tick(backlog, tick);
        tick_unref(tick);
    }
}

TEST(order_holds_while_the_writer_and_the_spooler_race)
{
    struct backlog_setup setup = {"test", UINT32_MAX, 3, 1, &(struct spool_config){path, 1U << 30U}};
    struct backlog *backlog = backlog_new(&setup, &(uint64_t){0}, &err);
    uint64_t seed = 1;
    int64_t added = 0;
    size_t count = 0;
    for (int64_t ms = 1; ms <= 500; ms += (int64_t)count) {
        int64_t more = ms > added ? 1 + (int64_t)random_below(&seed, 8) : 0;
        add_ticks(backlog, added + 1, added + more);
        added += more;
        const struct queue_item *item = NULL;
        assert_true(backlog_next(backlog, &item, &count, &err));
        assert_between(count, 1, 3);
        for (size_t i = 0; i < count; i++, item = item->next)
            assert_tick_at(item, ms + (int64_t)i);
        /* A writer that never returns must not keep its own ticks, or those behind them, off the disk. */
        struct output_stats stats = {0};
        while (ms % 20 == 0 && stats.spooled_ticks != (uint64_t)(added - ms + 1) && usleep(1000) == 0)
            backlog_stats(backlog, &stats);
        backlog_finish(backlog);
    }
    backlog_free(backlog);
}

TEST(damaged_bytes_are_refused_or_read_within_bounds)
{
    struct tick *tick = make_tick(schemas[0], targets, 3, 2, 1);
    auto_buffer struct buffer names = {0};
    auto_buffer struct buffer readings = {0};
    spool_header_encode(tick, &names);
    spool_readings_encode(tick, &readings);
    struct spool_header header = {0};
    for (size_t size = 0; size < names.length; size++)
        assert_false(spool_header_decode(&header, names.data, size));
    assert_true(spool_header_decode(&header, names.data, names.length));
    for (size_t size = 0; size < readings.length; size++)
        assert_null(spool_readings_decode(&header, readings.data, size));
    uint64_t seed = 9;
    for (int i = 0; i < 4000 && names.length && readings.length; i++) {
        struct buffer *bytes = i % 2 ? &names : &readings;
        char *victim = bytes->data + random_below(&seed, bytes->length);
        char original = *victim;
        *victim = (char)random_next(&seed);
        if (spool_header_decode(&header, names.data, names.length))
            tick_unref(spool_readings_decode(&header, readings.data, readings.length));
        *victim = original;
    }
    spool_header_clear(&header);
    tick_unref(tick);
}

static int remove_spool(void **state)
{
    (void)state;
    unlink(log_path);
    return unlink(path);
}

int main(void)
{
    alarm(120);
    if (!mkdtemp(directory))
        return 1;
    snprintf(path, sizeof path, "%s/spool", directory);
    snprintf(log_path, sizeof log_path, "%s/spool-wal", directory);
    schemas[0] = make_schema("one", 4);
    schemas[1] = make_schema("two", 1);
    for (size_t i = 0; i < TARGETS; i++)
        targets[i] = make_target(i);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(ticks_and_the_nonce_outlast_a_restart, remove_spool),
        cmocka_unit_test_teardown(at_the_cap_the_oldest_ticks_go_but_not_records_or_the_one_in_the_batch, remove_spool),
        cmocka_unit_test_teardown(other_records_never_keep_an_essential_one_out, remove_spool),
        cmocka_unit_test_teardown(a_disk_that_refuses_writes_loses_and_repeats_nothing, remove_spool),
        cmocka_unit_test_teardown(a_spool_opens_and_is_replayed_on_a_disk_that_refuses_writes, remove_spool),
        cmocka_unit_test_teardown(order_holds_while_the_writer_and_the_spooler_race, remove_spool),
        cmocka_unit_test(damaged_bytes_are_refused_or_read_within_bounds),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rmdir(directory);
    return failures;
}

#else

int main(void)
{
    return puts("skipped: this build leaves the spool out") < 0;
}

#endif
