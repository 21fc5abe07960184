/* Loads the embedded BPF program, says what is missing if that fails, and talks to its maps. */
#include "program.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/host/privileges.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/mman.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define OR_PERF ", or set \"backend\" to \"perf\""

enum {
    BATCH_ROWS = 512,
    NOTICE_BYTES = 1 << 20, /* the making and removal of 8,000 containers */
    MAX_LINKS = 7,
};

__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "charge_object_start:\n"
        ".incbin \"" BPF_OBJECT_PATH "\"\n"
        "charge_object_end:\n"
        ".popsection");
extern const char charge_object_start[] __attribute__((visibility("hidden")));
extern const char charge_object_end[] __attribute__((visibility("hidden")));

struct program {
    struct program_options options;
    struct bpf_object *object;
    size_t link_count;
    struct bpf_link *links[MAX_LINKS];
    struct ring_buffer *notices;
    int flush_fd;
    int counters_fd;
    int spill_fds[2];
    struct cpu_board *boards; /* by CPU; mapped, as the sheets are */
    char *sheets;
    struct charge_key keys[BATCH_ROWS];
    uint64_t sums[]; /* of one batch */
};

static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    auto_free char *text = NULL;
    if (level == LIBBPF_DEBUG)
        return 0;
    if (vasprintf(&text, format, arguments) < 0) {
        text = NULL;
        return 0;
    }
    char *rest = NULL;
    for (const char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        log_debug("%s", line);
    return 0;
}

static bool has_capability(cap_value_t capability)
{
    cap_flag_value_t value = CAP_CLEAR;
    cap_t held = cap_get_proc();
    if (held)
        cap_get_flag(held, capability, CAP_EFFECTIVE, &value);
    cap_free(held);
    return value == CAP_SET;
}

/* NULL if none is. */
static const char *missing_capabilities(void)
{
    if (has_capability(CAP_SYS_ADMIN))
        return NULL;
    if (has_capability(CAP_BPF))
        return has_capability(CAP_PERFMON) ? NULL : "CAP_PERFMON";
    return has_capability(CAP_PERFMON) ? "CAP_BPF" : "CAP_BPF and CAP_PERFMON";
}

/* Asked before loading, which is slow and whose error numbers say little. */
static bool check_prerequisites(struct error *err)
{
    if (privileges_are_confined())
        return error_set(err, STATUS_UNSUPPORTED, "permission denied; %s", privileges_remedy(""));
    const char *missing = missing_capabilities();
    if (missing)
        return error_set(err, STATUS_UNSUPPORTED, "permission denied; grant %s" OR_PERF, missing);

    auto_close int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(int), sizeof(int), 1, NULL);
    if (map < 0 && errno == ENOSYS)
        return error_set(err, STATUS_UNSUPPORTED,
                         "there is no bpf system call; use a kernel with CONFIG_BPF_SYSCALL and no seccomp filter "
                         "against it" OR_PERF);
    if (map < 0 && (errno == EPERM || errno == EACCES))
        return error_set(err, STATUS_UNSUPPORTED,
                         "the bpf system call is denied despite the capabilities; allow it in the seccomp, SELinux or "
                         "AppArmor profile" OR_PERF);
    if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL) == 0)
        return error_set(err, STATUS_UNSUPPORTED,
                         "the kernel runs no BPF at tracepoints; use one with CONFIG_BPF_EVENTS" OR_PERF);
    if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_FUNC_get_current_task_btf, NULL) == 0)
        return error_set(err, STATUS_UNSUPPORTED, "the kernel is too old; use Linux 5.11 or later" OR_PERF);
    if (access(KERNEL_BTF, R_OK) < 0) {
        error_format_errno(err, STATUS_UNSUPPORTED, "cannot read the kernel's BTF at " KERNEL_BTF);
        return error_advise(err, "use a kernel with CONFIG_DEBUG_INFO_BTF and mount /sys" OR_PERF);
    }
    return true;
}

static struct bpf_map *find_map(const struct program *program, const char *name)
{
    return bpf_object__find_map_by_name(program->object, name);
}

static struct bpf_program *find_function(const struct program *program, const char *name)
{
    return bpf_object__find_program_by_name(program->object, name);
}

static uint32_t row_bytes(const struct program *program)
{
    return (uint32_t)(sizeof(struct sheet_row) + program->options.settings.column_count * sizeof(uint64_t));
}

static size_t boards_bytes(const struct program *program)
{
    return program->options.cpu_limit * sizeof(struct cpu_board);
}

static size_t sheets_bytes(const struct program *program)
{
    return (size_t)sheet_start(program->options.cpu_limit, 0) * row_bytes(program);
}

static void *share(const struct program *program, const char *name, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(find_map(program, name)), 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static bool size_spill(const struct program *program, const char *name)
{
    struct bpf_map *map = find_map(program, name);
    return bpf_map__set_max_entries(map, program->options.ledger_capacity) == 0 &&
           bpf_map__set_value_size(map, program->options.settings.column_count * (uint32_t)sizeof(uint64_t)) == 0;
}

static bool configure(const struct program *program)
{
    const struct charge_settings *settings = &program->options.settings;
    uint32_t counter_count = program->options.cpu_limit * settings->event_count;
    return bpf_map__set_initial_value(find_map(program, ".rodata"), settings, sizeof *settings) == 0 &&
           bpf_map__set_max_entries(find_map(program, "counters"), counter_count) == 0 &&
           bpf_map__set_max_entries(find_map(program, "notices"), NOTICE_BYTES) == 0 &&
           bpf_map__set_max_entries(find_map(program, "boards"), program->options.cpu_limit) == 0 &&
           bpf_map__set_max_entries(find_map(program, "sheets"), sheet_start(program->options.cpu_limit, 0)) == 0 &&
           bpf_map__set_value_size(find_map(program, "sheets"), row_bytes(program)) == 0 &&
           size_spill(program, "spill_0") && size_spill(program, "spill_1");
}

static int pass_notice(void *context, void *record, UNUSED size_t size)
{
    const struct program *program = context;
    program->options.on_notice(program->options.context, record);
    return 0;
}

static bool load(struct program *program, struct error *err)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "sensor");
    size_t size = (uintptr_t)charge_object_end - (uintptr_t)charge_object_start;
    program->object = bpf_object__open_mem(charge_object_start, size, &options);
    if (!program->object || !configure(program))
        return error_set_errno(err, STATUS_FAILED, "cannot prepare the program");
    if (bpf_object__load(program->object) < 0) {
        error_format_errno(err, STATUS_UNSUPPORTED, "the kernel refused the program");
        if (err->cause == ENOMEM)
            return error_advise(err, "raise the sensor's memory limit" OR_PERF);
        return error_advise(err, "-v shows why (a kernel locked down for confidentiality refuses it)" OR_PERF);
    }
    program->flush_fd = bpf_program__fd(find_function(program, "flush"));
    program->counters_fd = bpf_map__fd(find_map(program, "counters"));
    program->spill_fds[0] = bpf_map__fd(find_map(program, "spill_0"));
    program->spill_fds[1] = bpf_map__fd(find_map(program, "spill_1"));
    if (!(program->boards = share(program, "boards", boards_bytes(program))) ||
        !(program->sheets = share(program, "sheets", sheets_bytes(program))))
        return error_set_errno(err, STATUS_FAILED, "cannot map the program's counts");
    program->notices = ring_buffer__new(bpf_map__fd(find_map(program, "notices")), pass_notice, program, NULL);
    return program->notices || error_set_errno(err, STATUS_FAILED, "cannot map the ring of cgroup notices");
}

static bool keep_link(struct program *program, struct bpf_link *link)
{
    if (link)
        program->links[program->link_count++] = link;
    return link != NULL;
}

/*
 * When a task is moved while it runs on another CPU, the perf_event controller interrupts that CPU. The first of these
 * tracepoints that exists sees it: on any architecture in recent kernels, and in older ones on x86 and on arm64.
 */
static void attach_to_interrupts(struct program *program, const struct bpf_program *on_move)
{
    static const char *const tracepoints[] = {"csd_function_entry", "call_function_single_entry", "ipi_entry"};
    for (size_t i = 0; i < COUNT_OF(tracepoints); i++) {
        if (keep_link(program, bpf_program__attach_raw_tracepoint(on_move, tracepoints[i])))
            return;
    }
    log_warning("this kernel does not trace calls between CPUs: a running task that another moves is charged to its "
                "old cgroup until its next switch or tick");
}

static bool attach(struct program *program, struct error *err)
{
    static const char *const functions[] = {"on_switch", "on_rmdir", "on_mkdir"};
    const struct bpf_program *on_move = find_function(program, "on_move");
    bool attached = keep_link(program, bpf_program__attach_raw_tracepoint(on_move, "cgroup_attach_task"));
    for (size_t i = 0; attached && i < COUNT_OF(functions); i++)
        attached = keep_link(program, bpf_program__attach(find_function(program, functions[i])));
    if (!attached) {
        error_format_errno(err, STATUS_UNSUPPORTED, "cannot attach to the scheduler's and the cgroups' tracepoints");
        return error_advise(err, "-v shows which" OR_PERF);
    }
    attach_to_interrupts(program, on_move);
    /* A kernel may skip the program at a switch. From Linux 6.16 this tracepoint sees the new task all the same. */
    keep_link(program, bpf_program__attach_raw_tracepoint(on_move, "sched_exit_tp"));
    /* Without this one no CPU is known to rest, and each is flushed. */
    keep_link(program, bpf_program__attach_raw_tracepoint(find_function(program, "on_idle"), "cpu_idle"));
    return true;
}

bool program_can_read_times(void)
{
    return libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_FUNC_perf_event_read_value, NULL) != 0;
}

struct program *program_open(const struct program_options *options, struct error *err)
{
    libbpf_set_print(log_libbpf);
    if (!check_prerequisites(err))
        return NULL;
    struct program *program =
        allocate(sizeof *program + (size_t)BATCH_ROWS * options->settings.column_count * sizeof(uint64_t), err);
    if (!program)
        return NULL;
    program->options = *options;
    bool ready = load(program, err) && attach(program, err);
#ifdef __GLIBC__
    /* Relocation parsed the kernel's BTF, which is several megabytes. */
    malloc_trim(0);
#endif
    if (ready)
        return program;
    program_close(program);
    return NULL;
}

void program_close(struct program *program)
{
    if (!program)
        return;
    for (size_t i = 0; i < program->link_count; i++)
        bpf_link__destroy(program->links[i]);
    if (program->boards)
        munmap(program->boards, boards_bytes(program));
    if (program->sheets)
        munmap(program->sheets, sheets_bytes(program));
    ring_buffer__free(program->notices);
    bpf_object__close(program->object);
    free(program);
}

bool program_set_counter(struct program *program, unsigned cpu, unsigned event, int fd, struct error *err)
{
    uint32_t index = cpu * program->options.settings.event_count + event;
    return bpf_map_update_elem(program->counters_fd, &index, &fd, BPF_ANY) == 0 ||
           error_set_errno(err, STATUS_UNSUPPORTED, "cannot hand a counter of CPU %u to the BPF program", cpu);
}

bool program_flush(struct program *program, unsigned cpu, struct flush_request request, uint32_t *trouble,
                   struct error *err)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &request, .ctx_size_in = sizeof request,
                .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);
    do {
        if (bpf_prog_test_run_opts(program->flush_fd, &run) < 0)
            return error_set_errno(err, STATUS_FAILED, "cannot run the BPF program on CPU %u", cpu);
    } while (run.retval == FLUSH_BUSY);
    *trouble = run.retval;
    return true;
}

static bool rests(const struct cpu_board *board)
{
    return __atomic_load_n(&board->resting, __ATOMIC_SEQ_CST) && !__atomic_load_n(&board->trouble, __ATOMIC_RELAXED);
}

/*
 * The first look keeps earlier work out of the new ledger. The second shows that the CPU is not writing to the old one,
 * and will see the new one when it wakes.
 */
bool program_turn_resting(struct program *program, unsigned cpu, unsigned ledger)
{
    struct cpu_board *board = &program->boards[cpu];
    if (!rests(board))
        return false;
    __atomic_store_n(&board->ledger, ledger, __ATOMIC_SEQ_CST);
    return rests(board);
}

void program_read_notices(struct program *program)
{
    ring_buffer__consume(program->notices);
}

static void drain_sheet(struct program *program, unsigned cpu, unsigned ledger)
{
    __u64 *used = program->boards[cpu].used[ledger];
    size_t size = row_bytes(program);
    for (size_t word = 0; word < SHEET_ROWS / 64; word++) {
        char *rows = program->sheets + (sheet_start(cpu, ledger) + word * 64) * size;
        for (; used[word]; used[word] &= used[word] - 1) {
            struct sheet_row *row = (struct sheet_row *)(rows + (size_t)__builtin_ctzll(used[word]) * size);
            program->options.on_charge(program->options.context, &(struct charge_key){row->cgroup_id, cpu},
                                       (const uint64_t *)row->sums);
            memset(row, 0, size);
        }
    }
}

static bool drain_spill(struct program *program, unsigned ledger, struct error *err)
{
    const struct program_options *options = &program->options;
    uint32_t bucket = 0;
    for (bool more = true; more;) {
        uint32_t count = BATCH_ROWS;
        more = bpf_map_lookup_and_delete_batch(program->spill_fds[ledger], &bucket, &bucket, program->keys,
                                               program->sums, &count, NULL) == 0;
        if (!more && errno != ENOENT)
            return error_set_errno(err, STATUS_FAILED, "cannot collect the counts of the BPF program");
        for (size_t i = 0; i < count; i++)
            options->on_charge(options->context, &program->keys[i], &program->sums[i * options->settings.column_count]);
    }
    return true;
}

bool program_drain(struct program *program, unsigned ledger, struct error *err)
{
    bool spilled = false;
    for (unsigned cpu = 0; cpu < program->options.cpu_limit; cpu++) {
        drain_sheet(program, cpu, ledger);
        spilled |= program->boards[cpu].spilled[ledger] != 0;
    }
    if (!spilled)
        return true;
    if (!drain_spill(program, ledger, err))
        return false;
    for (unsigned cpu = 0; cpu < program->options.cpu_limit; cpu++)
        program->boards[cpu].spilled[ledger] = false;
    return true;
}
