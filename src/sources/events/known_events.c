/* The names that need no table of libpfm's: the kernel's generic events, raw codes, and the published names. */
#include "resolve.h"

#include <sensor/base/cleanup.h>

#include <ctype.h>
#include <errno.h>
#include <string.h>

static const struct generic {
    const char *name;
    uint32_t type;
    uint64_t config;
    const char *description;
} generics[] = {
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, "Core cycles while not halted"},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, "Instructions retired"},
    {"ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES, "Cycles at the nominal frequency"},
    {"bus-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES, "Bus cycles"},
    {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES, "Cache accesses; the level varies by CPU"},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, "Cache misses; the level varies by CPU"},
    {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "Branches retired"},
    {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, "Branches mispredicted"},
    {"stalled-cycles-frontend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, "Cycles stalled on issue"},
    {"stalled-cycles-backend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND, "Cycles stalled on retiring"},
    {"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, "CPU time in ns; system-wide it includes idle time"},
    {"task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, "CPU time in ns, by the clock of perf's context"},
    {"context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, "Context switches"},
    {"cpu-migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS, "Moves of a task to another CPU"},
    {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, "Page faults"},
    {"minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN, "Page faults served from memory"},
    {"major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ, "Page faults that waited for a disk"},
    {"alignment-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS, "Unaligned accesses fixed by the kernel"},
    {"emulation-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS, "Instructions emulated by the kernel"},
};

/*
 * Only the same quantity belongs here. REF_P is the architectural 0x13c, which on many CPUs runs at the crystal's rate
 * and so is not ref-cycles. LLC_MISSES is not the generic cache-misses, which is L2 on AMD and L1 on Arm. AMD's 0xc1
 * counts micro-ops up to Zen 2 and macro-ops from Zen 3.
 */
static const struct equivalent {
    const char *name;
    const char *counted_as;
    enum cpu_vendor vendor; /* VENDOR_OTHER for any */
    unsigned first_family;
    unsigned last_family;
    const char *description;
} equivalents[] = {
    {"CPU_CLK_THREAD_UNHALTED:THREAD_P", "cycles", VENDOR_OTHER, 0, UINT_MAX, "Core cycles while not halted"},
    {"CPU_CLK_UNHALTED:THREAD_P", "cycles", VENDOR_OTHER, 0, UINT_MAX, "Core cycles while not halted"},
    {"UNHALTED_CORE_CYCLES", "cycles", VENDOR_OTHER, 0, UINT_MAX, "Core cycles while not halted"},
    {"CYCLES_NOT_IN_HALT", "cycles", VENDOR_OTHER, 0, UINT_MAX, "Core cycles while not halted"},
    {"INSTRUCTIONS_RETIRED", "instructions", VENDOR_OTHER, 0, UINT_MAX, "Instructions retired"},
    {"RETIRED_INSTRUCTIONS", "instructions", VENDOR_OTHER, 0, UINT_MAX, "Instructions retired"},
    {"CPU_CLK_THREAD_UNHALTED:REF_P", "r13c", VENDOR_INTEL, 0, UINT_MAX, "Reference cycles while not halted"},
    {"CPU_CLK_UNHALTED:REF_P", "r13c", VENDOR_INTEL, 0, UINT_MAX, "Reference cycles while not halted"},
    {"LLC_MISSES", "r412e", VENDOR_INTEL, 0, UINT_MAX, "Misses of the last-level cache"},
    {"LLC_REFERENCES", "r4f2e", VENDOR_INTEL, 0, UINT_MAX, "Accesses to the last-level cache"},
    {"RETIRED_UOPS", "rc1", VENDOR_AMD, 0x10, 0x18, "Micro-ops retired"},
    {"RETIRED_OPS", "rc1", VENDOR_AMD, 0x19, UINT_MAX, "Macro-ops retired"},
};

/* Found by encode_from_sysfs(), but known to users under these names. */
static const struct msr_event {
    const char *name;
    const char *file;
    const char *description;
} msr_events[] = {
    {"TSC", "tsc", "Ticks of the time-stamp counter"},
    {"APERF", "aperf", "Cycles at the actual frequency, while not idle"},
    {"MPERF", "mperf", "Cycles at the nominal frequency, while not idle"},
};

bool modifiers_apply(const char *letters, struct perf_event_attr *attr, struct error *err)
{
    if (letters[strspn(letters, ":ukhGH")])
        return error_set(err, STATUS_UNSUPPORTED, "expected the modifiers u, k, h, G or H, not \"%s\"", letters);
    if (strpbrk(letters, "ukh")) {
        attr->exclude_user = !strchr(letters, 'u');
        attr->exclude_kernel = !strchr(letters, 'k');
        attr->exclude_hv = !strchr(letters, 'h');
    }
    if (strpbrk(letters, "GH")) {
        attr->exclude_guest = !strchr(letters, 'G');
        attr->exclude_host = !strchr(letters, 'H');
    }
    return true;
}

/* What follows `known` in the name (nothing, or modifiers after a colon), or NULL. A dot may stand for a colon. */
static const char *after(const char *name, const char *known)
{
    for (; *known; name++, known++)
        if (tolower((unsigned char)*name) != tolower((unsigned char)*known) && !(*name == '.' && *known == ':'))
            return NULL;
    return !*name || *name == ':' ? name : NULL;
}

enum encoder_result encode_generic(UNUSED const struct host *host, const char *name, UNUSED unsigned core_type,
                                   struct encoding *encoding, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(generics); i++) {
        const char *modifiers = after(name, generics[i].name);
        if (!modifiers)
            continue;
        encoding->attr.type = generics[i].type;
        encoding->attr.config = generics[i].config;
        return modifiers_apply(modifiers, &encoding->attr, err) ? ENCODED : MALFORMED;
    }
    return NOT_KNOWN;
}

enum encoder_result encode_raw(const struct host *host, const char *name, unsigned core_type, struct encoding *encoding,
                               struct error *err)
{
    const char *digits = name + (tolower((unsigned char)name[0]) == 'r');
    if (strncasecmp(digits, "0x", 2) == 0)
        digits += 2;
    size_t length = strspn(digits, "0123456789abcdefABCDEF");
    if (digits == name || length == 0 || length > 16 || (digits[length] && digits[length] != ':'))
        return NOT_KNOWN;
    encoding->attr.type = host->core_pmu_count ? host->core_pmus[core_type]->type : PERF_TYPE_RAW;
    encoding->attr.config = strtoull(digits, NULL, 16);
    return modifiers_apply(digits + length, &encoding->attr, err) ? ENCODED : MALFORMED;
}

enum encoder_result encode_equivalent(const struct host *host, const char *name, unsigned core_type,
                                      struct encoding *encoding, struct error *err)
{
    for (const struct equivalent *row = equivalents; row < equivalents + COUNT_OF(equivalents); row++) {
        const char *modifiers = after(name, row->name);
        if (!modifiers)
            continue;
        if ((row->vendor != VENDOR_OTHER && row->vendor != host->vendor) || host->family < row->first_family ||
            host->family > row->last_family) {
            error_set(err, STATUS_UNSUPPORTED,
                      "it is an event of other processors, and this one has none that counts the same; use "
                      "\"events\": \"auto\"");
            err->cause = ENOENT;
            return MALFORMED;
        }
        if (encode_generic(host, row->counted_as, core_type, encoding, err) != ENCODED)
            encode_raw(host, row->counted_as, core_type, encoding, err);
        encoding->counted_as = row->counted_as;
        return modifiers_apply(modifiers, &encoding->attr, err) ? ENCODED : MALFORMED;
    }
    return NOT_KNOWN;
}

bool explain_missing_msr_event(const struct host *host, const char *name, struct error *err)
{
    bool qualified = strncasecmp(name, "msr/", strlen("msr/")) == 0;
    const char *bare = qualified ? name + strlen("msr/") : name;
    const struct msr_event *event = NULL;
    for (const struct msr_event *row = msr_events; row < msr_events + COUNT_OF(msr_events); row++)
        if (strncasecmp(bare, row->name, strlen(row->name)) == 0 && strchr(":/", bare[strlen(row->name)]))
            event = row;
    if ((qualified || event) && !host_find_pmu(host, "msr")) {
        error_set(err, STATUS_UNSUPPORTED,
                  "it belongs to the kernel's \"msr\" PMU, which only x86 has and this machine lacks; remove the "
                  "event, or use \"events\": \"auto\"");
        return true;
    }
    auto_free char *terms = event ? host_read(host, PMU_DIRECTORY "/msr/events/%s", event->file) : NULL;
    if (!event || terms)
        return false;
    error_set(err, STATUS_UNSUPPORTED,
              "this machine's \"msr\" PMU lacks it, as in most virtual machines; remove the event, or use "
              "\"events\": \"auto\"");
    return true;
}

void list_known_names(name_visitor *visit, void *context)
{
    for (size_t i = 0; i < COUNT_OF(generics); i++)
        visit(context, generics[i].name, generics[i].description);
    for (size_t i = 0; i < COUNT_OF(equivalents); i++)
        visit(context, equivalents[i].name, equivalents[i].description);
    for (size_t i = 0; i < COUNT_OF(msr_events); i++)
        visit(context, msr_events[i].name, msr_events[i].description);
}
