/* The encoders, and the csv and jsonl sinks on a real directory. */
#include "formats/number.h"
#include "output/files/rotation.h"
#include "unit.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/log.h>
#include <sensor/formats/column_names.h>
#include <sensor/formats/json.h>
#include <sensor/output/file_journal.h>
#include <sensor/output/sinks.h>

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define HEADER "timestamp,sensor,target,socket,cpu,Z,cycles,time_enabled,time_running\n"
#define ROW(timestamp) #timestamp ",n,/a,0,0,4,3,1,2\n"
#define START "{\"type\":\"start\",\"timestamp\":1,\"sensor\":\"n\"}"

static char directory[64];
static struct output_config output;
static struct schema *schema;
static struct error err;

static void add_group(struct schema *into, const char *name, bool system, const char *event)
{
    struct schema_group *group = schema_add_group(into, name, system);
    const char *columns[] = {"time_enabled", "time_running", event, "Z"};
    for (size_t c = 0; c < COUNT_OF(columns); c++)
        assert_true(schema_add_column(group, column_from_name(columns[c])));
}

static int enter_directory(void **state)
{
    (void)state;
    snprintf(directory, sizeof directory, "/tmp/sensor-files-XXXXXX");
    output = (struct output_config){.path = "out"};
    schema = schema_new("n");
    add_group(schema, "core", false, "cycles");
    return mkdtemp(directory) ? chdir(directory) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_tree(const char *path)
{
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static int leave_directory(void **state)
{
    (void)state;
    schema_unref(schema);
    return chdir("/") || remove_tree(directory);
}

static void add_report(struct tick *tick, const char *path, const char *kind)
{
    auto_metadata struct metadata metadata = {0};
    assert_true(!kind || metadata_set(&metadata, "kind", kind));
    struct target *target = target_new(&(struct target_spec){.path = path}, &metadata);
    tick_add_report(tick, target);
    target_unref(target);
}

static void add_row(struct tick *tick, size_t group, unsigned socket, unsigned cpu)
{
    memcpy(tick_add_row(tick, group, socket, cpu), (uint64_t[]){1, 2, 3, 4}, 4 * sizeof(uint64_t));
}

static struct tick *tick_at(int64_t timestamp_ms, const char *kind, unsigned cpus)
{
    struct tick *tick = tick_new(schema, 4, 5 * (cpus + 8));
    tick->timestamp_ms = timestamp_ms;
    tick->interval_ns = 7;
    add_report(tick, "/a", kind);
    for (unsigned cpu = 0; cpu < cpus; cpu++)
        add_row(tick, 0, 0, cpu);
    return tick;
}

static void *open_sink(const struct sink_ops *ops)
{
    return ops->open(&(struct sink_setup){.output = &output, .schema = schema, .stop_fd = -1}, &err);
}

static enum sink_result submit(const struct sink_ops *ops, void *sink, struct tick *tick)
{
    enum sink_result result = ops->write_tick(sink, tick, &err);
    tick_unref(tick);
    return result;
}

static void store(void *sink, int64_t timestamp_ms)
{
    assert_int_equal(submit(&csv_sink, sink, tick_at(timestamp_ms, NULL, 1)), SINK_DONE);
}

static void run_once(int64_t timestamp_ms)
{
    void *sink = open_sink(&csv_sink);
    assert_non_null(sink);
    store(sink, timestamp_ms);
    csv_sink.close(sink);
}

static size_t count_matches(const char *pattern)
{
    glob_t matches = {0};
    glob(pattern, 0, NULL, &matches);
    size_t count = matches.gl_pathc;
    globfree(&matches);
    return count;
}

static void assert_file(const char *pattern, const char *expected)
{
    glob_t matches = {0};
    assert_int_equal(glob(pattern, 0, NULL, &matches), 0);
    auto_free char *text = file_read(AT_FDCWD, matches.gl_pathv[0], SIZE_MAX, NULL, &err);
    globfree(&matches);
    assert_string_equal(text, expected);
}

static void append(const char *path, const char *text)
{
    auto_fclose FILE *file = fopen(path, "a");
    assert_true(file && fputs(text, file) >= 0);
}

static void mark(enum activity activity, int64_t timestamp_ms)
{
    auto_close int fd = open("out/.sensor-files", O_WRONLY);
    assert_true(journal_mark(fd, activity, timestamp_ms));
}

static void assert_number(uint64_t value)
{
    char expected[32];
    char actual[32];
    snprintf(expected, sizeof expected, "%" PRIu64, value);
    *put_number(actual, value) = '\0';
    assert_string_equal(actual, expected);
}

TEST(numbers_are_spelled_as_printf_spells_them)
{
    uint64_t seed = 1;
    for (uint64_t power = 1, digits = 1; digits <= 20; digits++, power *= 10) {
        assert_number(power - 1);
        assert_number(power);
    }
    assert_number(UINT64_MAX);
    for (int i = 0; i < 100000; i++)
        assert_number(random_next(&seed) >> random_below(&seed, 64));
}

#define VALUES(event) "{\"time_enabled\":1,\"time_running\":2,\"" event "\":3,\"Z\":4}"

TEST(json_nests_groups_sockets_and_cpus_and_leaves_out_empty_metadata)
{
    add_group(schema, "b", false, "x");
    struct tick *tick = tick_at(5, NULL, 2);
    add_row(tick, 0, 1, 2);
    add_row(tick, 1, 0, 0);
    add_report(tick, "/\"q\n", "job");
    add_row(tick, 1, 0, 0);
    struct json_encoder *encoder = json_encoder_new();
    auto_buffer struct buffer out = {0};
    json_encoder_add(encoder, tick, &tick->reports[0], &out);
    json_encoder_add(encoder, tick, &tick->reports[1], &out);
    /* clang-format off */
    assert_string_equal(buffer_text(&out),
        "{\"timestamp\":5,\"sensor\":\"n\",\"target\":\"/a\",\"groups\":{\"core\":{\"0\":{\"0\":" VALUES("cycles")
        ",\"1\":" VALUES("cycles") "},\"1\":{\"2\":" VALUES("cycles") "}},\"b\":{\"0\":{\"0\":" VALUES("x")
        "}}},\"interval_ns\":7}\n"
        "{\"timestamp\":5,\"sensor\":\"n\",\"target\":\"/\\\"q\\\\x0a\",\"groups\":{\"b\":{\"0\":{\"0\":" VALUES("x")
        "}}},\"interval_ns\":7,\"metadata\":{\"kind\":\"job\"}}\n");
    /* clang-format on */
    json_encoder_free(encoder);
    tick_unref(tick);
}

TEST(a_file_is_created_with_its_first_row_and_a_restart_appends)
{
    add_group(schema, "unused", false, "x");
    csv_sink.close(open_sink(&csv_sink));
    assert_int_equal(count_matches("out/*"), 0);
    run_once(10);
    run_once(20);
    assert_file("out/*.csv", HEADER ROW(10) ROW(20));
    assert_int_equal(count_matches("out/*.csv"), 1);
}

TEST(a_restart_removes_a_torn_line_and_the_rest_of_its_tick)
{
    run_once(10);
    mark(ACTIVITY_WRITING, 20);
    append("out/core.csv", ROW(20) "20,n,/b,0");
    run_once(30);
    append("out/core.csv", "4");
    run_once(40);
    assert_file("out/core.csv", HEADER ROW(10) ROW(30) ROW(40));
}

TEST(a_repair_leaves_no_file_with_only_a_header)
{
    run_once(10);
    mark(ACTIVITY_WRITING, 10);
    csv_sink.close(open_sink(&csv_sink));
    assert_int_equal(count_matches("out/*"), 0);
}

TEST(time_that_goes_back_starts_a_part)
{
    run_once(2000);
    run_once(1000);
    assert_file("out/part-000001-19700101T000002Z/core.csv", HEADER ROW(2000));
    assert_file("out/core.csv", HEADER ROW(1000));
}

TEST(a_tick_that_the_spool_replays_is_not_stored_twice)
{
    output.spool.path = "spool";
    run_once(10);
    run_once(10);
    run_once(20);
    assert_file("out/core.csv", HEADER ROW(10) ROW(20));
    assert_int_equal(count_matches("out/part-*"), 0);
}

TEST(a_replayed_tick_is_known_by_its_lines_and_not_by_its_age)
{
    for (int64_t timestamp_ms = 1000; timestamp_ms <= 5000; timestamp_ms += 1000)
        run_once(timestamp_ms);
    for (int64_t timestamp_ms = 1000; timestamp_ms <= 5000; timestamp_ms += 1000)
        run_once(timestamp_ms);
    assert_int_equal(count_matches("out/part-*"), 0);
    run_once(2500);
    run_once(2000); /* which is in a part by now */
    assert_file("out/core.csv", HEADER ROW(2500));

    schema_unref(schema);
    add_group(schema = schema_new("other"), "core", false, "cycles");
    run_once(2500);
    assert_file("out/core.csv", HEADER "2500,other,/a,0,0,4,3,1,2\n");
}

#define OVERRUN(timestamp) "{\"type\":\"overrun\",\"timestamp\":" #timestamp "}"
#define FAULT(ongoing)                                                                                                 \
    "{\"type\":\"meter_fault\",\"timestamp\":500,\"domain\":\"" #ongoing "\",\"ongoing\":" #ongoing "}"

static void note(void *sink, const char *record)
{
    assert_int_equal(csv_sink.write_record(sink, record, &err), SINK_DONE);
}

TEST(a_record_is_in_the_part_of_its_tick_and_a_fault_in_every_part_that_it_lasts)
{
    output.rotation.every_ms = 1000;
    void *sink = open_sink(&csv_sink);
    note(sink, FAULT(true));
    note(sink, FAULT(false));
    store(sink, 500);
    note(sink, OVERRUN(1000));
    store(sink, 1000);
    store(sink, 2000);
    csv_sink.close(sink);
    assert_file("out/part-000001-*/runs.jsonl", FAULT(true) "\n" FAULT(false) "\n");
    assert_file("out/part-000002-*/runs.jsonl", FAULT(true) "\n" OVERRUN(1000) "\n");
    assert_file("out/runs.jsonl", FAULT(true) "\n");
}

TEST(a_record_that_fills_a_part_keeps_its_tick)
{
    run_once(10);
    struct stat rows = {0};
    struct stat targets = {0};
    assert_int_equal(stat("out/core.csv", &rows), 0);
    assert_int_equal(stat("out/targets.jsonl", &targets), 0);
    output.rotation.size_bytes = (uint64_t)(rows.st_size + targets.st_size + 1);
    void *sink = open_sink(&csv_sink);
    note(sink, OVERRUN(20));
    store(sink, 20);
    csv_sink.close(sink);
    assert_file("out/runs.jsonl", OVERRUN(20) "\n");
    assert_file("out/core.csv", HEADER ROW(10) ROW(20));
}

TEST(files_that_are_moved_away_start_anew)
{
    void *sink = open_sink(&csv_sink);
    store(sink, 10);
    assert_int_equal(rename("out/core.csv", "out/core.csv.1"), 0);
    store(sink, 20);
    assert_int_equal(rename("out/core.csv", "out/core.csv.2"), 0);
    append("out/core.csv", "");
    store(sink, 30);
    assert_int_equal(rename("out", "old"), 0);
    store(sink, 40);
    csv_sink.close(sink);
    assert_file("old/core.csv.1", HEADER ROW(10));
    assert_file("old/core.csv.2", HEADER ROW(20));
    assert_file("old/core.csv", HEADER ROW(30));
    assert_file("out/core.csv", HEADER ROW(40));
}

TEST(changed_columns_start_a_part_within_a_run)
{
    void *sink = open_sink(&csv_sink);
    store(sink, 10);
    schema_unref(schema);
    add_group(schema = schema_new("n"), "core", false, "cycles");
    store(sink, 20);
    schema_unref(schema);
    add_group(schema = schema_new("n"), "core", false, "A");
    store(sink, 30);
    csv_sink.close(sink);
    assert_file("out/part-*/core.csv", HEADER ROW(10) ROW(20));
    assert_file("out/core.csv",
                "timestamp,sensor,target,socket,cpu,A,Z,time_enabled,time_running\n30,n,/a,0,0,3,4,1,2\n");
}

TEST(groups_of_one_name_share_a_file_only_if_their_columns_agree)
{
    add_group(schema, "core", true, "cycles");
    add_group(schema, "../up", false, "x");
    add_group(schema, "../up", true, "y");
    struct tick *tick = tick_at(10, NULL, 1);
    add_row(tick, 2, 0, 0);
    add_report(tick, TARGET_ALL, NULL);
    add_row(tick, 1, 0, 0);
    add_row(tick, 3, 0, 0);
    void *sink = open_sink(&csv_sink);
    assert_int_equal(submit(&csv_sink, sink, tick), SINK_DONE);
    csv_sink.close(sink);
    assert_file("out/core.csv", HEADER ROW(10) "10,n,all,0,0,4,3,1,2\n");
    assert_int_equal(count_matches("out/%2E.%2Fup.csv") + count_matches("out/%2E.%2Fup.system.csv"), 2);
}

TEST(a_target_is_described_again_only_when_its_metadata_changes)
{
    void *sink = open_sink(&csv_sink);
    const char *kinds[] = {"job", "job", "vm", "vm"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        assert_int_equal(submit(&csv_sink, sink, tick_at((int64_t)i + 1, kinds[i], 1)), SINK_DONE);
    csv_sink.close(sink);
    assert_file("out/targets.jsonl",
                "{\"timestamp\":1,\"sensor\":\"n\",\"target\":\"/a\",\"metadata\":{\"kind\":\"job\"},\"format\":1}\n"
                "{\"timestamp\":3,\"sensor\":\"n\",\"target\":\"/a\",\"metadata\":{\"kind\":\"vm\"},\"format\":1}\n");
}

static char *record_three_ticks(const struct sink_ops *ops, const char *file, rlim_t limit_bytes)
{
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    void *sink = open_sink(ops);
    for (int64_t timestamp_ms = 1; timestamp_ms <= 3; timestamp_ms++) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit_bytes, usual.rlim_max});
        enum sink_result result = submit(ops, sink, tick_at(timestamp_ms, "job", 4000));
        setrlimit(RLIMIT_FSIZE, &usual);
        if (result == SINK_RETRY)
            result = submit(ops, sink, tick_at(timestamp_ms, "job", 4000));
        assert_int_equal(result, SINK_DONE);
    }
    ops->close(sink);
    char *text = file_read(AT_FDCWD, file, SIZE_MAX, NULL, &err);
    assert_int_equal(remove_tree("out"), 0);
    return text;
}

TEST(a_write_that_fails_at_any_byte_is_retried_with_no_torn_or_doubled_row)
{
    uint64_t seed = 2;
    for (int json = 0; json < 2; json++) {
        const struct sink_ops *ops = json ? jsonl_sink_type.ops : &csv_sink;
        const char *file = json ? "out/r.jsonl" : "out/core.csv";
        output.path = json ? "out/r.jsonl" : "out";
        auto_free char *expected = record_three_ticks(ops, file, 1U << 30U);
        for (int i = 0; i < 30; i++) {
            auto_free char *text = record_three_ticks(ops, file, random_below(&seed, i % 2 ? strlen(expected) : 160));
            assert_true(strcmp(text, expected) == 0);
        }
    }
}

TEST(a_second_writer_and_a_foreign_file_are_refused)
{
    void *sink = open_sink(&csv_sink);
    assert_null(open_sink(&csv_sink));
    assert_non_null(strstr(err.message, "another sensor"));
    csv_sink.close(sink);
    append("out/core.csv", "my notes");
    assert_null(open_sink(&csv_sink));
    assert_file("out/core.csv", "my notes");
    assert_int_equal(rename("out/core.csv", "notes") || symlink("../notes", "out/core.csv"), 0);
    assert_null(open_sink(&csv_sink));
    assert_non_null(strstr(err.message, "symbolic link"));
}

TEST(files_that_are_deleted_or_emptied_under_the_sensor_start_anew)
{
    void *sink = open_sink(&csv_sink);
    store(sink, 10);
    assert_int_equal(remove_tree("out"), 0);
    store(sink, 20);
    assert_file("out/core.csv", HEADER ROW(20));
    assert_int_equal(truncate("out/core.csv", 0), 0);
    store(sink, 30);
    assert_file("out/core.csv", HEADER ROW(30));
    csv_sink.close(sink);
}

TEST(each_part_has_its_header_targets_and_start_record)
{
    output.rotation.every_ms = 1000;
    void *sink = open_sink(&csv_sink);
    assert_int_equal(csv_sink.write_record(sink, START, &err), SINK_DONE);
    for (int64_t timestamp_ms = 500; timestamp_ms <= 2000; timestamp_ms += 500)
        store(sink, timestamp_ms);
    csv_sink.close(sink);
    assert_file("out/part-000002-*/core.csv", HEADER ROW(1000) ROW(1500));
    assert_file("out/part-000002-*/runs.jsonl", START "\n");
    assert_file("out/runs.jsonl", START "\n");
    assert_int_equal(count_matches("out/part-*/targets.jsonl"), 2);
}

TEST(a_rotation_cut_short_is_finished_at_the_next_start)
{
    run_once(1000);
    auto_close int dir_fd = open("out", O_RDONLY);
    assert_true(parts_prepare(&(struct parts){"out", "", .journal_name = ".sensor-files"}, dir_fd, &err));
    mark(ACTIVITY_CLOSING, 1000);
    assert_int_equal(rename("out/core.csv", "out/part-closing/core.csv"), 0);
    run_once(2000);
    assert_int_equal(count_matches("out/part-000001-*/*"), 2);
    assert_file("out/part-*/core.csv", HEADER ROW(1000));
    assert_file("out/core.csv", HEADER ROW(2000));
}

TEST(retention_deletes_only_what_the_sensor_made)
{
    output.rotation = (struct rotation_config){.every_ms = 1000, .keep_for_ms = 2000};
    assert_true(directory_make("out/part-000000-19700101T000000Z", &err));
    append("out/part-000000-19700101T000000Z/core.csv", "a copy");
    append("out/core.csv", HEADER ROW(1));
    append("out/backup.csv", HEADER ROW(1));
    run_once(1000);
    run_once(2000);
    append("out/part-000002-19700101T000001Z/notes", "mine");
    for (int64_t timestamp_ms = 3000; timestamp_ms <= 9000; timestamp_ms += 1000)
        run_once(timestamp_ms);
    assert_file("out/part-000000-*/core.csv", "a copy");
    assert_file("out/part-000001-*/core.csv", HEADER ROW(1));
    assert_file("out/part-000002-*/*", "mine");
    assert_file("out/backup.csv", HEADER ROW(1));
    assert_file("out/part-00000[3-9]-*/core.csv", HEADER ROW(7000));
}

int main(void)
{
    signal(SIGXFSZ, SIG_IGN);
    log_set_level(LOG_LEVEL_ERROR);
#define IN_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, enter_directory, leave_directory)
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(numbers_are_spelled_as_printf_spells_them),
        IN_DIRECTORY(json_nests_groups_sockets_and_cpus_and_leaves_out_empty_metadata),
        IN_DIRECTORY(a_file_is_created_with_its_first_row_and_a_restart_appends),
        IN_DIRECTORY(a_restart_removes_a_torn_line_and_the_rest_of_its_tick),
        IN_DIRECTORY(a_repair_leaves_no_file_with_only_a_header),
        IN_DIRECTORY(time_that_goes_back_starts_a_part),
        IN_DIRECTORY(a_tick_that_the_spool_replays_is_not_stored_twice),
        IN_DIRECTORY(a_replayed_tick_is_known_by_its_lines_and_not_by_its_age),
        IN_DIRECTORY(a_record_is_in_the_part_of_its_tick_and_a_fault_in_every_part_that_it_lasts),
        IN_DIRECTORY(a_record_that_fills_a_part_keeps_its_tick),
        IN_DIRECTORY(files_that_are_moved_away_start_anew),
        IN_DIRECTORY(changed_columns_start_a_part_within_a_run),
        IN_DIRECTORY(groups_of_one_name_share_a_file_only_if_their_columns_agree),
        IN_DIRECTORY(a_target_is_described_again_only_when_its_metadata_changes),
        IN_DIRECTORY(a_write_that_fails_at_any_byte_is_retried_with_no_torn_or_doubled_row),
        IN_DIRECTORY(a_second_writer_and_a_foreign_file_are_refused),
        IN_DIRECTORY(files_that_are_deleted_or_emptied_under_the_sensor_start_anew),
        IN_DIRECTORY(each_part_has_its_header_targets_and_start_record),
        IN_DIRECTORY(a_rotation_cut_short_is_finished_at_the_next_start),
        IN_DIRECTORY(retention_deletes_only_what_the_sensor_made),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
