/* What a config means: files as people write them, hwpc-sensor's flags, and the one over the other. */
#include "unit.h"

#include <sensor/base/buffer.h>
#include <sensor/base/cleanup.h>
#include <sensor/config/config.h>

#include <json-c/json.h>
#include <string.h>
#include <sys/mman.h>

#define MONGODB "'type':'mongodb','database':'d','collection':'c'"

static struct error err;

static void cleanup_config(struct config **config)
{
    config_unref(*config);
}

#define auto_config __attribute__((cleanup(cleanup_config)))

/* `file`, if any, has ' for ". `flags` are split at spaces. */
static struct config *try_load(const char *file, const char *flags)
{
    auto_close int fd = memfd_create("config", MFD_CLOEXEC);
    for (const char *c = file; c && *c; c++)
        assert_int_equal(write(fd, *c == '\'' ? "\"" : c, 1), 1);
    char line[1024];
    snprintf(line, sizeof line, file ? "sensor -c /proc/self/fd/%d %s" : "sensor%.0d %s", file ? fd : 0, flags);
    char *argv[64] = {0};
    int argc = 0;
    for (char *rest = NULL; (argv[argc] = strtok_r(argc ? NULL : line, " ", &rest));)
        argc++;
    __attribute__((cleanup(arguments_clear))) struct arguments arguments = {0};
    return arguments_parse(argc, argv, NULL, 0, &arguments, &err) ? config_load(&arguments, &err) : NULL;
}

static struct config *load(const char *file, const char *flags)
{
    struct config *config = try_load(file, flags);
    if (!config) {
        fail_msg("%s %s: %s", file ? file : "", flags, err.message);
        abort();
    }
    return config;
}

/* Groups as "s:NAME[/one]=EVENTS" or "c:NAME=EVENTS", then each output's label. */
static void expect(const char *file, const char *flags, const char *expected)
{
    auto_config struct config *config = load(file, flags);
    auto_buffer struct buffer text = {0};
    for (size_t i = 0; !config->default_groups && i < config->group_count; i++) {
        const struct group_config *group = &config->groups[i];
        buffer_printf(&text, "%c:%s%s=%s", group->system ? 's' : 'c', group->name,
                      group->one_cpu_per_socket ? "/one" : "", group->automatic ? "*" : "");
        for (size_t j = 0; j < group->events.count; j++)
            buffer_printf(&text, "%s%s", j ? "," : "", group->events.items[j]);
        buffer_add_char(&text, ' ');
    }
    for (size_t i = 0; i < config->output_count; i++)
        buffer_printf(&text, "%s%s", i ? " " : "", config->outputs[i].label);
    assert_string_equal(buffer_text(&text), expected);
}

static void refuse(const char *file, const char *flags, const char *part)
{
    auto_config struct config *config = try_load(file, flags);
    if (config || err.status != STATUS_INVALID || !strstr(err.message, part) || strstr(err.message, "hunter2"))
        fail_msg("%s %s: expected <%s>, got <%s>", file ? file : "", flags, part, config ? "success" : err.message);
}

TEST(without_a_config_everything_is_automatic)
{
    auto_config struct config *config = load(NULL, "");
    assert_true(config->default_groups && config->default_output && config->names.enabled && !config->http.enabled);
    assert_int_equal(config->group_count, 3);
    assert_int_equal(config->energy, ENERGY_WHERE_POSSIBLE);
    assert_int_equal(config->period_ms, 1000);
    assert_int_equal(config->rescan_ms, 5000);
    assert_string_equal(config->outputs[0].path, "sensor-data");
    assert_string_equal(config->kubernetes.node_name, config->name);
    auto_config struct config *with_group = load(NULL, "-s a -e b");
    assert_int_equal(with_group->energy, ENERGY_OFF);
}

TEST(aliases_letter_case_and_quotes_mean_the_same)
{
    static const char *const files[] = {
        "{'name':'n','verbose':true,'frequency':500,'cgroup_basepath':'/c','system':{'r':{'events':['E'],"
        "'monitoring_type':'MONITOR_ONE_CPU_PER_SOCKET'}},'container':{'k':{'events':'auto'}},"
        "'output':{'type':'socket','uri':'h','port':9}}",
        "\xef\xbb\xbf{'Sensor-Name':'n',\r\n'VERBOSE':'1','perf-sampling-interval':'500','cgroup-basepath':'/c//',\r\n"
        "'global':{'r':{'Events':' E','mode':'one_cpu_per_socket'}},'cgroups':{'k':{'events':['AUTO'],}}, // a: b\r\n"
        "'storage':{'Type':' SOCKET ','host':'http://h/\\n','port':'9'}, 'http': null}\r\n/* end: */\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        expect(files[i], "", "s:r/one=E c:k=* socket:h:9");
        auto_config struct config *config = load(files[i], "");
        assert_string_equal(config->name, "n");
        assert_string_equal(config->cgroup_basepath, "/c");
        assert_int_equal(config->verbose, 1);
        assert_int_equal(config->period_ms, 500);
    }
}

TEST(sections_are_read_in_their_units)
{
    auto_config struct config *config = load(
        "{'frequency':'2s','energy':'False','idle_watts':{'DRAM':[1.5,'2'],'pkg':21.25},'limits':{'memory':'64M'},"
        "'http':{'address':'[::1]','keep_ended':30},'names':{'root':'/host/','docker':'/d'},'labels':{'n':3,'a':'x'},"
        "'output':{'type':'csv','rotate':{'every':'1h','keep_size':'1G'},'spool':{'path':'s.db'}}}",
        "--duration 1.5m --label a=b=c");
    assert_int_equal(config->period_ms, 2000);
    assert_int_equal(config->duration_ms, 90000);
    assert_int_equal(config->energy, ENERGY_OFF);
    assert_int_equal(config->idle[DOMAIN_CORES].count, 0);
    assert_true(!config->idle[0].by_socket && config->idle[1].by_socket && config->http.enabled);
    assert_int_equal(config->idle[0].power_uw[0], 21250000);
    assert_int_equal(config->idle[1].power_uw[1], 2000000);
    assert_int_equal(config->limits.memory_bytes, 64 << 20);
    assert_string_equal(config->http.address, "::1");
    assert_int_equal(config->http.keep_ended_ms, 30000);
    assert_string_equal(config->names.root, "/host");
    assert_string_equal(config->names.docker.items[0], "/d");
    assert_string_equal(metadata_get(&config->labels, "label_n"), "3");
    assert_string_equal(metadata_get(&config->labels, "label_a"), "b=c");
    assert_int_equal(config->outputs[0].rotation.every_ms, 3600000);
    assert_int_equal(config->outputs[0].spool.max_size_bytes, 1 << 30);
}

TEST(flags_of_hwpc_sensor_work_unchanged)
{
    expect(NULL, "-n x -s rapl -o -e P -s msr -e T -e A -c core -e C -f 100 -p /c -r mongodb -U mongodb://h -D d -C c",
           "s:rapl/one=P s:msr=T,A c:core=C mongodb:d.c");
    expect(NULL, "-c core -o -f 5 -e C -U out/", "c:core/one=C csv:out");
    expect(NULL, "-r null -U out -P 1", "null");
    expect(NULL, "-P 9 -U ::1 -r socket", "socket:[::1]:9");
    expect("{}", "-c core -e C -s all -e D", "s:all=D c:core=C csv:sensor-data");
}

TEST(flags_override_the_file)
{
    const char *groups = "{'Cgroups':{'a':{'events':['x']},'b':{'events':['y']}},'sensor-name':'${UNSET}'}";
    expect(groups, "-n n -c a -e z", "c:a=z c:b=y csv:sensor-data");
    const char *one = "{'storage':{'type':'socket','HOST':'h','port':1}}";
    expect(one, "-P 2", "socket:h:2");
    expect(one, "-U g", "socket:g:1");
    expect(one, "-r csv -U d", "csv:d");
    const char *two = "{'outputs':[{'type':'csv','outdir':'o'},{" MONGODB ",'uri':'mongodb://h'}]}";
    expect(two, "-r mongodb -C e", "mongodb:d.e");
    refuse(two, "-U d", "add -r TYPE");
}

TEST(comments_may_stand_anywhere)
{
    expect("{} // a: b", "", "csv:sensor-data");
    expect("// a: b\n{'name' /* : */ :1}", "", "csv:sensor-data");
}

TEST(a_command_line_is_split)
{
    bool json = false;
    const char *label = NULL;
    const struct command_flag flags[] = {{"json", &json, NULL}, {"label", NULL, &label}};
    char *argv[] = {"x", "a", "--json", "-n", "--", "b", "--label=k", "-c", "f", "--", "cmd", "-e", "--", NULL};
    struct arguments arguments;
    assert_true(arguments_parse((int)COUNT_OF(argv) - 1, argv, flags, COUNT_OF(flags), &arguments, &err));
    assert_true(json);
    assert_string_equal(label, "k");
    assert_string_equal(arguments.config_file, "f");
    assert_int_equal(arguments.operand_count, 2);
    assert_string_equal(arguments.operands[1], "b");
    assert_ptr_equal(arguments.command, argv + 10);
    arguments_clear(&arguments);
}

TEST(socket_addresses_are_taken_as_people_write_them)
{
    expect(NULL, "-r socket -U tcp://h.example:80", "socket:h.example:80");
    expect(NULL, "-r socket -U http://[fe80::1%eth0]:80/ -P 80", "socket:[fe80::1%eth0]:80");
    expect(NULL, "-r socket -U unix:///run/s", "socket:/run/s");
    expect(NULL, "-r socket -U unix:s", "socket:s");
    expect("{'output':{'type':'socket','path':'/run/s'}}", "", "socket:/run/s");
    refuse(NULL, "-r socket -U h", "expected \"port\"");
    refuse(NULL, "-r socket -U h:1 -P 2", "names port 1 but");
    refuse(NULL, "-r socket -U https://h -P 2", "without TLS");
    refuse(NULL, "-r socket -U /run/s -P 2", "has no \"port\"");
}

TEST(variables_are_expanded_once)
{
    setenv("SENSOR_TEST_A", "${B}", 1);
    auto_config struct config *config = load("{'name':'$x$${y}${SENSOR_TEST_A}','frequency':'${UNSET:-20}'}", "");
    assert_string_equal(config->name, "$x${y}${B}");
    assert_int_equal(config->period_ms, 20);
    refuse("{'labels':{'a':'${UNSET}'}}", "", "labels: a: the environment variable UNSET is not set");
    refuse("{'name':'hunter2${a b}'}", "", "write $${");
}

TEST(mistakes_are_named)
{
    static const char *const cases[][3] = {
        {"{'frequncy':1}", "", "unknown key \"frequncy\"; did you mean \"frequency\"?"},
        {"{'name':'a','NAME':'b'}", "", "\"name\" and \"NAME\" are the same key"},
        {"{'output':{'type':'csv','outdir':'a','directory':'b'}}", "", "are the same key"},
        {"{'labels':{'a':1,\n 'b':':', 'a' :2}}", "", "line 2, column 15: the key \"a\" is there twice"},
        {"{'rules':[{'a':1},{'a':{'a':'}\\''}, /* } */ '\\u0061':2}]}", "", "column 53: the key \"a\" is there twice"},
        {"{'x':1, // 'x':2\n 'y':{'x':3}, 'y':4}", "", "line 2, column 18: the key \"y\" is there twice"},
        {"{\n'name': 'é' 'x'}", "", "line 2, column 13: not valid JSON"},
        {"{} {}", "", "expected the end of the file"},
        {"", "", "unexpected end"},
        {"[]", "", "expected an object"},
        {"{'frequency':0.5}", "", "frequency: expected a period in whole milliseconds"},
        {"{'frequency':'1,000'}", "", "frequency: expected"},
        {"{'frequency':'10Hz'}", "", "frequency: expected"},
        {"{'name':'a\\u0000b'}", "", "\\u0000"},
        {"{'idle_watts':{'pkg':'21,5'}}", "", "idle_watts: pkg: expected watts"},
        {"{'idle_watts':{'pkg':NaN}}", "", "expected watts"},
        {"{'target_name':'{a'}", "", "in braces"},
        {"{'output':{'type':'null'},'outputs':[{'type':'null'}]}", "", "not both"},
        {"{'outputs':[{'type':'csv','directory':'a'},{'type':'csv','directory':'./b/../a/'}]}", "", "twice"},
        {"{'outputs':[{'type':'csv','directory':'a'},{'type':'jsonl','path':'a/runs.jsonl'}]}", "", "twice"},
        {"{'outputs':[{'type':'jsonl'},{'type':'jsonl','path':'-'}]}", "", "standard output is written to twice"},
        {"{'output':{'type':'jsonl','path':'-','rotate':{'keep_for':'1d'}}}", "", "cannot be rotated"},
        {"{'system':{'a':{'events':'x'},'A':{'events':'x'}}}", "", "already a group \"a\""},
        {"{}", "-f x", "with the command line: frequency: expected"},
        {NULL, "-s Energy -e x", "reserved"},
        {NULL, "-s targets -e x", "reserved"},
        {NULL, "-s ../a -e x", "names a file"},
        {NULL, "-s a -e x -e X", "\"X\" is there twice"},
        {NULL, "-s a -e x -e auto", "stands alone"},
        {NULL, "-s a -e time_running", "is no event"},
        {NULL, "-s a", "expected \"events\" (or -e)"},
        {NULL, "-c core", "starts a group only when an -e"},
        {NULL, "-e x", "-e belongs to a group"},
        {NULL, "--duraton=1", "unknown flag --duraton; did you mean --duration?"},
        {NULL, "--duration", "--duration needs a value"},
        {NULL, "--duration 0", "above 0"},
        {NULL, "--help=1", "takes no value"},
        {NULL, "-vZ", "unknown flag -Z"},
        {NULL, "--label x", "KEY=VALUE"},
        {NULL, "-r mongodb -U mongodb://h -C c", "\"database\" (or -D)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        refuse(cases[i][0], cases[i][1], cases[i][2]);
}

TEST(a_uri_in_the_wrong_place_keeps_its_secret)
{
    static const char *const flags[] = {"-U",         "-r socket -U", "-r",           "-r socket -U h -P", "-f",   "-c",
                                        "--duration", "-s",           "-s a -e x -s", "-r mongodb -D",     "--uri"};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        char line[128];
        snprintf(line, sizeof line, "%s mongodb://u:hunter2@h", flags[i]);
        refuse(NULL, line, "");
    }
    refuse(NULL, "-r mongodb -U u:hunter2@h", "starts with mongodb://");
}

TEST(no_password_survives_in_a_description)
{
    static const char *const forms[] = {"mongodb://u:%s@h/db?w=1", "mongodb://h/?tlsCertificateKeyFilePassword=%s&w=1",
                                        "mongodb+srv://u:x@h/?authMechanismProperties=AWS_SESSION_TOKEN:%s"};
    uint64_t seed = 1;
    for (unsigned round = 0; round < 3000; round++) {
        char password[12] = {0};
        for (size_t i = 0; i + 1 < sizeof password; i++)
            password[i] = "ZZZ@:/?&=;%#"[random_below(&seed, 12)];
        char uri[128];
        snprintf(uri, sizeof uri, forms[round % COUNT_OF(forms)], password);
        auto_free char *hidden = secrets_hide(uri);
        assert_null(strchr(hidden, 'Z'));
    }
    setenv("SENSOR_TEST_URI", "mongodb://u:hunter2@h/?w=1&proxyPassword=hunter2", 1);
    auto_config struct config *config = load("{'output':{" MONGODB ",'URI':'${SENSOR_TEST_URI}'}}", "");
    auto_json json_object *described = config_describe(config);
    assert_string_equal(json_object_get_string(field_get(field_get(described, "output", NULL), "uri", NULL)),
                        "mongodb://***@h/?w=1&proxyPassword=***");
    assert_string_equal(config->outputs[0].uri, getenv("SENSOR_TEST_URI"));
    auto_free char *unit = secrets_hide("^/user@1000\\.service(?:/a@b)?$");
    assert_string_equal(unit, "^/user@1000\\.service(?:/a@b)?$");
}

TEST(only_keys_that_need_a_restart_are_listed)
{
    auto_config struct config *running = load("{'name':'a','frequency':10}", "");
    auto_config struct config *loaded = load("{'Sensor-Name':'a','frequency':20,'rules':[{'pattern':'x'}]}", "");
    struct strings keys = {0};
    assert_true(config_restart_keys(running, loaded, &keys));
    assert_int_equal(keys.count, 1);
    assert_string_equal(keys.items[0], "frequency");
    strings_clear(&keys);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_a_config_everything_is_automatic),
        cmocka_unit_test(aliases_letter_case_and_quotes_mean_the_same),
        cmocka_unit_test(sections_are_read_in_their_units),
        cmocka_unit_test(flags_of_hwpc_sensor_work_unchanged),
        cmocka_unit_test(flags_override_the_file),
        cmocka_unit_test(comments_may_stand_anywhere),
        cmocka_unit_test(a_command_line_is_split),
        cmocka_unit_test(socket_addresses_are_taken_as_people_write_them),
        cmocka_unit_test(variables_are_expanded_once),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(a_uri_in_the_wrong_place_keeps_its_secret),
        cmocka_unit_test(no_password_survives_in_a_description),
        cmocka_unit_test(only_keys_that_need_a_restart_are_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
