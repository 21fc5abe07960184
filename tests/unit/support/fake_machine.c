/* Builds a simulated machine, and prints what the counters make of it. */
#include "fake_machine.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <sys/stat.h>

struct fake_machine machine;

static void write_file(const char *relative, const char *contents)
{
    char path[512];
    snprintf(path, sizeof path, "%s/%s/%s", machine.root, machine.directory, relative);
    *strrchr(path, '/') = '\0';
    assert_true(directory_make(path, &machine.err));
    path[strlen(path)] = '/';
    auto_fclose FILE *file = fopen(path, "we");
    assert_true(file && fprintf(file, "%s\n", contents) > 0);
}

void describe(const char *lines)
{
    auto_free char *copy = strdup(lines);
    char *rest = copy;
    for (char *line; (line = strsep(&rest, "\n"));) {
        char path[512];
        if (line[0] == '@') {
            snprintf(path, sizeof path, SOURCE_DIR "/tests/data/machines/%s.txt", line + 1);
            auto_free char *included = file_read(AT_FDCWD, path, 65536, NULL, &machine.err);
            assert_non_null(included);
            describe(included);
        } else if (line[0] == '[') {
            snprintf(machine.directory, sizeof machine.directory, "%.*s", (int)strlen(line) - 2, line + 1);
        } else if (strchr(line, '{')) {
            const char *before = strsep(&line, "{");
            struct cpu_list numbers;
            assert_true(cpu_list_parse(strsep(&line, "}"), &numbers, &machine.err));
            const char *after = strsep(&line, " ");
            for (unsigned n = 0; n < MAX_CPUS; n++)
                if (cpu_list_has(&numbers, n) && snprintf(path, sizeof path, "%s%u%s", before, n, after))
                    write_file(path, line);
        } else if (line[0] && line[0] != '#') {
            const char *file = strsep(&line, " ");
            write_file(file, line);
        }
    }
}

void build_machine(const char *description, size_t counters)
{
    memset(&machine, 0, sizeof machine);
    memset(&fake, 0, sizeof fake);
    fake.counters = counters;
    fake.unreadable_cpu = -1;
    log_set_level(LOG_LEVEL_ERROR);
    snprintf(machine.root, sizeof machine.root, "/tmp/sensor-machine-XXXXXX");
    assert_non_null(mkdtemp(machine.root));
    describe(description);
    machine.config = (struct config){.name = "test", .period_ms = 1000, .groups = machine.groups};
    machine.hierarchy.version = 2;
    snprintf(machine.hierarchy.base, sizeof machine.hierarchy.base, "%s", machine.root);
}

void add_group(const char *words)
{
    size_t g = machine.config.group_count++;
    char *rest = machine.group_texts[g];
    snprintf(rest, sizeof machine.group_texts[g], "%s", words);
    const char *sort = strsep(&rest, " ");
    struct group_config *group = &machine.groups[g];
    *group = (struct group_config){.name = strsep(&rest, " "), .events.items = machine.event_names[g]};
    group->system = strcmp(sort, "container") != 0;
    group->one_cpu_per_socket = strcmp(sort, "socket") == 0;
    group->automatic = !rest;
    while (rest)
        group->events.items[group->events.count++] = strsep(&rest, " ");
}

void add_default_groups(void)
{
    add_group("socket rapl");
    add_group("system msr");
    add_group("container core");
    machine.config.default_groups = true;
}

static struct subject open_subject(enum target_kind kind)
{
    struct stat status;
    assert_int_equal(stat(machine.root, &status), 0);
    struct target *target =
        target_new(&(struct target_spec){.id = 1, .cgroup_id = status.st_ino, .path = "/", .kind = kind}, NULL);
    struct counter_set *set = counter_set_open(machine.counters, target, &machine.err);
    target_unref(target);
    if (!set)
        fail_msg("%s", machine.err.message);
    return (struct subject){set, kind == TARGET_MACHINE};
}

static bool try_start(void)
{
    if (!machine.host)
        fake.host = machine.host = host_open(machine.root, &machine.err);
    assert_non_null(machine.host);
    machine.counters = counters_open(&machine.config, machine.host, &machine.hierarchy, &machine.err);
    return machine.counters != NULL;
}

void start(void)
{
    if (!try_start())
        fail_msg("%s", machine.err.message);
    machine.all = open_subject(TARGET_MACHINE);
    machine.cgroup = open_subject(TARGET_CONTAINER);
}

void set_rate(const char *name, const uint64_t by_cpu[FAKE_CPUS])
{
    struct event event;
    assert_true(event_resolve(machine.host, name, &event, &machine.err) && fake.rate_count < FAKE_RATES);
    struct fake_rate *rate = &fake.rates[fake.rate_count++];
    memcpy(rate->attrs, event.attrs, sizeof rate->attrs);
    memcpy(rate->by_cpu, by_cpu, sizeof rate->by_cpu);
}

void stop_counting(void)
{
    counter_set_close(steal(machine.all.set));
    counter_set_close(steal(machine.cgroup.set));
    counters_close(steal(machine.counters));
    machine.config.group_count = 0;
    for (int fd = 0; fd < FAKE_FDS; fd++)
        assert_false(fake_is_open(fd));
}

void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in: %s", part, text);
}

void assert_refused(const char *group, const char *reason)
{
    add_group(group);
    assert_false(try_start());
    assert_int_equal(machine.err.status, STATUS_UNSUPPORTED);
    assert_holds(machine.err.message, reason);
    stop_counting();
}

static int remove_entry(const char *path, const struct stat *status, int flag, struct FTW *walk)
{
    (void)status, (void)flag, (void)walk;
    return remove(path);
}

int destroy_machine(void **state)
{
    (void)state;
    stop_counting();
    host_close(steal(machine.host));
    buffer_free(&machine.text);
    return nftw(machine.root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static bool is_listed(int fd, bool cgroup)
{
    const struct fake_event *event = &fake.events[fd];
    bool dummy = event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY;
    return fake_is_open(fd) && !dummy && event->cgroup == cgroup;
}

static void format_group(int leader, char *out, size_t size)
{
    out[0] = '\0';
    for (int fd = leader; fd < FAKE_FDS; fd++) {
        const struct perf_event_attr *attr = &fake.events[fd].attr;
        if (fake.events[fd].leader != leader || !fake_is_open(fd))
            continue;
        snprintf(out + strlen(out), size - strlen(out), "%u:%" PRIx64, attr->type, (uint64_t)attr->config);
        if (attr->config1)
            snprintf(out + strlen(out), size - strlen(out), ":%" PRIx64, (uint64_t)attr->config1);
        snprintf(out + strlen(out), size - strlen(out), "%s%s%s%s%s ", attr->exclude_user ? "-user" : "",
                 attr->exclude_kernel ? "-kernel" : "", attr->exclude_hv ? "-hv" : "",
                 attr->exclude_guest ? "-guest" : "", attr->exclude_host ? "-host" : "");
    }
}

const char *opened(struct subject subject)
{
    buffer_clear(&machine.text);
    bool listed[FAKE_FDS] = {0};
    for (int first = 0; first < FAKE_FDS; first++) {
        if (listed[first] || fake.events[first].leader != first || !is_listed(first, !subject.system))
            continue;
        char members[512];
        format_group(first, members, sizeof members);
        struct cpu_list cpus = {0};
        for (int fd = first; fd < FAKE_FDS; fd++) {
            char others[512] = "";
            if (fake.events[fd].leader == fd && is_listed(fd, !subject.system))
                format_group(fd, others, sizeof others);
            if (strcmp(members, others) == 0) {
                listed[fd] = true;
                cpu_list_add(&cpus, fake.events[fd].cpu);
            }
        }
        buffer_printf(&machine.text, "%s%son ", machine.text.length ? "; " : "", members);
        cpu_list_format(&cpus, &machine.text);
    }
    return buffer_text(&machine.text);
}

const char *entries(struct subject subject)
{
    uint64_t values[MAX_TEST_VALUES] = {0};
    bool present[MAX_TEST_VALUES] = {0};
    const struct layout *layout = counters_layout(machine.counters, subject.system);
    assert_true(layout->value_count <= MAX_TEST_VALUES);
    buffer_clear(&machine.text);
    if (!counter_set_read(subject.set, &(struct reading){values, present, NULL}, &machine.err))
        buffer_add_char(&machine.text, '!');
    for (const struct slot *slot = layout->slots; slot < layout->slots + layout->slot_count; slot++) {
        if (!present[slot->index])
            continue;
        buffer_printf(&machine.text, "%s%u/%u", machine.text.length ? " " : "", slot->socket, slot->cpu);
        for (size_t c = COLUMN_FIRST_EVENT; c < counters_schema(machine.counters)->groups[slot->group].column_count;
             c++)
            buffer_printf(&machine.text, "%c%" PRIu64, c == COLUMN_FIRST_EVENT ? '=' : ',', values[slot->offset + c]);
    }
    return buffer_text(&machine.text);
}

const char *columns(void)
{
    const struct schema *schema = counters_schema(machine.counters);
    buffer_clear(&machine.text);
    for (const struct schema_group *group = schema->groups; group < schema->groups + schema->group_count; group++) {
        buffer_printf(&machine.text, "%s%s", machine.text.length ? " " : "", group->name);
        for (size_t c = COLUMN_FIRST_EVENT; c < group->column_count; c++)
            buffer_printf(&machine.text, "%c%s", c == COLUMN_FIRST_EVENT ? '(' : ' ', group->columns[c].name);
        buffer_add_char(&machine.text, ')');
    }
    return buffer_text(&machine.text);
}

const char *record(void)
{
    auto_json json_object *description = counters_describe(machine.counters);
    buffer_clear(&machine.text);
    buffer_add_text(&machine.text, json_object_to_json_string_ext(description, JSON_C_TO_STRING_NOSLASHESCAPE));
    return buffer_text(&machine.text);
}
