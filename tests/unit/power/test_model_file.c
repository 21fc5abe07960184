/* Model files: what is saved comes back exactly, and what people write is read or clearly refused. */
#include "unit.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/json.h>
#include <sensor/power/model.h>

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#define FILE_OF(meter) "{\"format\": 1, \"meters\": [{\"socket\": 0, \"domain\": \"pkg\", " meter "}]}"
#define CYCLES "\"inputs\": [\"cycles\"], \"joules_per_cycle\": 1e-9"

static char directory[] = "/tmp/sensor-model-XXXXXX";
static const char path[] = "model.json";
static struct error err;

static bool load_text(struct power_model *model, const char *text)
{
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_true(file_write_all(fd, text, strlen(text)));
    return power_model_load(model, path, &err);
}

static void check_same(const struct meter_model *a, const struct meter_model *b)
{
    assert_true(a->terms == b->terms && a->knee_term == b->knee_term && a->ticks == b->ticks);
    assert_true(a->idle_w == b->idle_w && a->awake_w == b->awake_w && a->knee_rate == b->knee_rate);
    assert_memory_equal(a->weights_j, b->weights_j, sizeof a->weights_j);
    assert_true(a->error == b->error || (isnan(a->error) && isnan(b->error)));
    assert_true(a->baseline_doubt_w == b->baseline_doubt_w && a->determined == b->determined);
}

static double fraction(uint64_t *seed)
{
    return (double)(random_next(seed) >> 11U) * 0x1p-53;
}

TEST(every_number_comes_back_exactly)
{
    uint64_t seed = 1;
    struct power_model saved = {.machine = "Xeon \"Gold\", 64 CPUs", .node = "n1"};
    for (unsigned i = 0; i < 64; i++)
        power_model_add(&saved, i / 2, i % 2 ? DOMAIN_DRAM : DOMAIN_PKG)->model = (struct meter_model){
            .terms = (1U << TERM_COUNT) - 1,
            .idle_w = 100 * fraction(&seed),
            .awake_w = fraction(&seed),
            .knee_term = i % TERM_COUNT,
            .knee_rate = 1e10 * fraction(&seed),
            .weights_j = {fraction(&seed) / 3e8, fraction(&seed) / 7e9, fraction(&seed) / 1e6, fraction(&seed) / 1e7},
            .ticks = random_next(&seed) / 2,
            .error = i ? fraction(&seed) : NAN,
            .baseline_doubt_w = i ? fraction(&seed) : INFINITY,
            .determined = i % 3,
        };
    struct power_model loaded = {0};
    assert_true(power_model_save(&saved, path, false, &err) && power_model_load(&loaded, path, &err));
    assert_string_equal(loaded.machine, saved.machine);
    assert_string_equal(loaded.node, saved.node);
    assert_int_equal(loaded.count, saved.count);
    for (const struct modelled_meter *meter = saved.meters; meter < saved.meters + saved.count; meter++)
        check_same(&meter->model, &power_model_find(&loaded, meter->socket, meter->domain)->model);
    power_model_clear(&saved);
    power_model_clear(&loaded);
}

static void feed(struct learner *learner, uint64_t seed)
{
    for (int i = 0; i < 3000; i++) {
        double cycles = 1e10 * fraction(&seed);
        struct power_sample sample = {0.3, 20 + 2e-9 * cycles + fraction(&seed), {cycles, 2e10 * fraction(&seed), 1e6}};
        learner_add(learner, &sample);
    }
}

TEST(a_saved_learner_goes_on_as_if_it_had_not_stopped)
{
    struct learner_options options = {7, NAN, true};
    struct power_model saved = {0};
    struct power_model loaded = {0};
    for (unsigned socket = 0; socket < 64; socket++) {
        struct learner *learner = power_model_add(&saved, socket, DOMAIN_PKG)->learner = learner_new(&options);
        feed(learner, socket);
    }
    assert_true(power_model_save(&saved, path, true, &err) && power_model_load(&loaded, path, &err));
    assert_int_equal(loaded.meters[0].model.terms, 0);
    assert_true(learner_has_options(loaded.meters[0].learner, &options));
    struct modelled_meter *both[] = {saved.meters, loaded.meters};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        feed(both[i]->learner, 100);
        assert_true(learner_fit(both[i]->learner, &both[i]->model));
    }
    check_same(&both[0]->model, &both[1]->model);
    power_model_clear(&loaded);

    assert_true(power_model_save(&saved, path, false, &err) && power_model_load(&loaded, path, &err));
    assert_int_equal(loaded.count, 1);
    assert_null(loaded.meters[0].learner);
    power_model_clear(&saved);
    power_model_clear(&loaded);
}

TEST(a_file_is_read_as_people_save_it)
{
    struct power_model model = {0};
    assert_true(load_text(&model, "\xef\xbb\xbf{\"Format\": \"1\",\r\n\"METERS\": [{\"socket\": \"1\", \"Domain\": "
                                  "\"DRAM\", \"inputs\": \"CPU-time\", \"Idle-Watts\": \" 20 \",\r\n"
                                  "\"joules_per_cpu_second\": 15, \"error_percent\": 2.5, \"awake_watts\": 3}]}\r\n"));
    const struct meter_model *read = &power_model_find(&model, 1, DOMAIN_DRAM)->model;
    assert_true(fabs(model_predict_w(read, (double[TERM_COUNT]){[TERM_CPU_TIME] = 2e9}) - 53) < 1e-12);
    assert_true(model_predict_w(read, (double[TERM_COUNT]){0}) == 20);
    auto_json json_object *described = power_model_describe(&model);
    json_object *meter = json_object_array_get_idx(described, 0);
    static const char *const pairs[][2] = {
        {"socket", "1"},          {"domain", "dram"},      {"idle_watts", "20"}, {"awake_watts", "3"},
        {"error_percent", "2.5"}, {"determined", "false"}, {"ticks", "0"},       {"joules_per_cpu_second", "15"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_string_equal(json_object_get_string(json_object_object_get(meter, pairs[i][0])), pairs[i][1]);
    power_model_clear(&model);
}

TEST(a_wrong_file_is_refused_with_its_reason)
{
    static const char *const cases[][2] = {
        {"{\"meters\": []}", "not a model file"},
        {"{\"new\": 1, \"format\": 2}", "reads format 1, not 2"},
        {"{\"format\": 1}", "\"meters\" is missing"},
        {"{\"format\": 1, \"meters\": [{" CYCLES ", \"socket\": 0}]}", "\"domain\" is missing"},
        {FILE_OF(CYCLES ", \"idle_watts\": -1"), "idle_watts: expected a number from 0 to 100000"},
        {FILE_OF(CYCLES ", \"idle_watts\": 1e999"), "idle_watts: expected"},
        {FILE_OF(CYCLES ", \"idle_watts\": \"nan\""), "idle_watts: expected"},
        {FILE_OF(CYCLES ", \"idle_watts\": \"20 W\""), "idle_watts: expected"},
        {FILE_OF(CYCLES ", \"idle_wats\": 1"), "did you mean \"idle_watts\""},
        {FILE_OF(CYCLES ", \"joules_per_instruction\": 0"), "needs \"instructions\" among"},
        {FILE_OF(CYCLES ", \"awake_watts\": 1, \"knee_input\": \"cpu_time\""), "needs \"cpu_time\" among"},
        {FILE_OF("\"inputs\": [\"cycles\"], \"joules_per_cycle\": 2"), "joules_per_cycle: expected"},
        {FILE_OF("\"inputs\": [\"cycles\"], \"joules_per_cycle\": 0"), "at least one weight"},
        {FILE_OF("\"inputs\": [\"cycles\"]"), "\"joules_per_cycle\" is missing"},
        {FILE_OF("\"inputs\": [\"branches\"]"), "inputs: expected \"cycles\""},
        {FILE_OF("\"idle_watts\": 1"), "\"inputs\" is missing"},
        {FILE_OF(CYCLES "}, {\"socket\": 0, \"domain\": \"pkg\", " CYCLES), "is there twice"},
        {FILE_OF("\"learner\": {\"inputs\": \"cycles\", \"spans\": [\"0 1 -5 0 0 0 0\"]}"), "span 1 is damaged"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct power_model model = {0};
        assert_false(load_text(&model, cases[i][0]));
        assert_int_equal(err.status, STATUS_INVALID);
        if (!strstr(err.message, cases[i][1]) || !strstr(err.message, path))
            fail_msg("%s: %s", cases[i][0], err.message);
        power_model_clear(&model);
    }
    struct power_model model = {0};
    assert_int_equal(truncate(path, 8 * 1024 * 1024 + 1), 0);
    assert_false(power_model_load(&model, path, &err));
    assert_non_null(strstr(err.message, "limit of 8 MiB"));
    assert_false(power_model_load(&model, "absent.json", &err));
    assert_int_equal(err.cause, ENOENT);
}

TEST(saving_replaces_only_a_regular_file_and_follows_a_link)
{
    struct power_model model = {.node = "linked"};
    assert_int_equal(mkfifo("fifo", 0600), 0);
    assert_false(power_model_save(&model, "fifo", false, &err));
    assert_false(power_model_save(&model, "absent/model.json", false, &err));
    assert_true(power_model_save(&(struct power_model){0}, path, false, &err));
    assert_int_equal(symlink(path, "link"), 0);
    assert_true(power_model_save(&model, "link", false, &err));
    power_model_clear(&model);
    assert_true(power_model_load(&model, path, &err));
    assert_string_equal(model.node, "linked");
    assert_int_equal(unlink("fifo") | unlink("link"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_number_comes_back_exactly),
        cmocka_unit_test(a_saved_learner_goes_on_as_if_it_had_not_stopped),
        cmocka_unit_test(a_file_is_read_as_people_save_it),
        cmocka_unit_test(a_wrong_file_is_refused_with_its_reason),
        cmocka_unit_test(saving_replaces_only_a_regular_file_and_follows_a_link),
    };
    if (!mkdtemp(directory) || chdir(directory) < 0)
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(path);
    return failures || rmdir(directory) < 0; /* which fails if a temporary file was left */
}
