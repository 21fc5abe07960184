/* Encodes events from the kernel's descriptions of its PMUs, with perf's syntax: "pmu/event,term=value/modifiers". */
#include "resolve.h"

#include <sensor/base/cleanup.h>

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum {
    NAME_BYTES = 256
};

static __u64 *attr_field(struct perf_event_attr *attr, const char *name, size_t length)
{
    static const char *const names[] = {"config", "config1", "config2"};
    __u64 *const fields[] = {&attr->config, &attr->config1, &attr->config2};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i]) == length && strncmp(names[i], name, length) == 0)
            return fields[i];
    return NULL;
}

/* Puts `value` into the bits that a file of a PMU's format directory names, such as "config:0-7,32-35". */
static bool format_apply(const char *format, uint64_t value, struct perf_event_attr *attr, struct error *err)
{
    size_t length = strcspn(format, ":");
    __u64 *field = attr_field(attr, format, length);
    struct cpu_list bits; /* ranges of bits are spelled like ranges of CPUs */
    if (!field || !format[length] || !cpu_list_parse(format + length + 1, &bits, err) ||
        cpu_list_count(&bits) != (size_t)__builtin_popcountll(bits.words[0]))
        return error_set(err, STATUS_UNSUPPORTED, "its format, \"%.64s\", is not one that the sensor knows", format);
    uint64_t rest = value;
    for (unsigned bit = 0; bit < 64; bit++) {
        if (cpu_list_has(&bits, bit)) {
            *field = (*field & ~(UINT64_C(1) << bit)) | (rest & 1) << bit;
            rest >>= 1U;
        }
    }
    return !rest || error_set(err, STATUS_UNSUPPORTED, "0x%" PRIx64 " does not fit in its %zu bits", value,
                              cpu_list_count(&bits));
}

struct file_search {
    const char *wanted;
    char *found;
};

static bool differs(void *context, const char *name)
{
    struct file_search *search = context;
    if (strcasecmp(name, search->wanted) != 0)
        return true;
    snprintf(search->found, NAME_BYTES, "%s", name);
    return false;
}

/* Looks in any letter case. Only names that the directory lists become paths. */
static bool find_file(const struct host *host, const struct pmu *pmu, const char *directory, const char *wanted,
                      char found[NAME_BYTES])
{
    char path[NAME_BYTES];
    snprintf(path, sizeof path, PMU_DIRECTORY "/%s/%s", pmu->name, directory);
    struct file_search search = {wanted, found};
    return !strchr(wanted, '.') && !host_list(host, path, differs, &search);
}

static bool parse_value(const char *text, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    return isdigit((unsigned char)text[0]) && !*end && !errno;
}

/* `text` is NULL for a term with no value, which means 1. */
static bool apply_term(const struct host *host, const struct pmu *pmu, const char *term, const char *text,
                       struct perf_event_attr *attr, struct error *err)
{
    char file[NAME_BYTES];
    __u64 *field = attr_field(attr, term, strlen(term));
    if (!field && !find_file(host, pmu, "format", term, file)) {
        error_set(err, STATUS_UNSUPPORTED, "the PMU \"%s\" has no event or term \"%s\"", pmu->name, term);
        err->cause = ENOENT;
        return false;
    }
    uint64_t value = 1;
    if (text && !parse_value(text, &value))
        return error_set(err, STATUS_UNSUPPORTED, "expected a number for \"%s\", not \"%s\"", term, text);
    if (field) {
        *field = value;
        return true;
    }
    auto_free char *format = host_read(host, PMU_DIRECTORY "/%s/format/%s", pmu->name, file);
    return format_apply(format ? format : "", value, attr, err) || error_wrap(err, "the term \"%s\"", term);
}

/* `typed` holds the user's own terms, which must supply each value that the description leaves as "?". */
static bool apply_event(const struct host *host, const struct pmu *pmu, const char *file, const char *typed,
                        struct encoding *encoding, struct error *err)
{
    auto_free char *terms = host_read(host, PMU_DIRECTORY "/%s/events/%s", pmu->name, file);
    if (!terms)
        return error_set_errno(err, STATUS_UNSUPPORTED, "cannot read the description of %s/%s/", pmu->name, file);
    uint64_t snapshot;
    if (host_read_u64(host, &snapshot, PMU_DIRECTORY "/%s/events/%s.snapshot", pmu->name, file) && snapshot)
        return error_set(err, STATUS_UNSUPPORTED, "it is a level and not a count, so its deltas would mean nothing");
    char *rest = terms;
    for (char *value; (value = strsep(&rest, ","));) {
        const char *term = strsep(&value, "=");
        if (value && strcmp(value, "?") == 0) {
            char assignment[NAME_BYTES];
            snprintf(assignment, sizeof assignment, ",%s=", term);
            if (!strcasestr(typed, assignment))
                return error_set(err, STATUS_UNSUPPORTED, "it needs a value: %s/%s,%s=N/", pmu->name, file, term);
        } else if (strcmp(term, "period") != 0 && !apply_term(host, pmu, term, value, &encoding->attr, err)) {
            return false;
        }
    }
    auto_free char *unit = host_read(host, PMU_DIRECTORY "/%s/events/%s.unit", pmu->name, file);
    auto_free char *scale = host_read(host, PMU_DIRECTORY "/%s/events/%s.scale", pmu->name, file);
    snprintf(encoding->unit, sizeof encoding->unit, "%s", unit ? unit : "");
    encoding->scale = scale ? strtod(scale, NULL) : 1;
    return true;
}

static bool apply_terms(const struct host *host, const struct pmu *pmu, const char *typed, struct encoding *encoding,
                        struct error *err)
{
    char terms[NAME_BYTES];
    snprintf(terms, sizeof terms, "%s", typed);
    encoding->attr.type = pmu->type;
    char *rest = terms;
    for (char *value; (value = strsep(&rest, ","));) {
        const char *term = strsep(&value, "=");
        term += strspn(term, " ");
        if (pmu->core && strcasecmp(term, "cycles") == 0 && host->vendor != VENDOR_ARM)
            term = "cpu-cycles"; /* as perf takes it */
        char file[NAME_BYTES];
        if (!value && find_file(host, pmu, "events", term, file)
                ? !apply_event(host, pmu, file, typed, encoding, err)
                : !apply_term(host, pmu, term, value, &encoding->attr, err))
            return false;
    }
    return true;
}

/* Finds the one PMU, of this core type or of none, that has an event of this name. */
static enum encoder_result find_owner(const struct host *host, const char *event, unsigned core_type,
                                      const struct pmu **owner, struct error *err)
{
    char file[NAME_BYTES];
    if (host->core_pmu_count && find_file(host, host->core_pmus[core_type], "events", event, file)) {
        *owner = host->core_pmus[core_type];
        return ENCODED;
    }
    *owner = NULL;
    for (size_t i = 0; i < host->pmu_count; i++) {
        const struct pmu *pmu = &host->pmus[i];
        if (pmu->core || !find_file(host, pmu, "events", event, file))
            continue;
        if (*owner) {
            error_set(err, STATUS_UNSUPPORTED, "several PMUs have it; name one, as in %s/%s/ or %s/%s/", (*owner)->name,
                      file, pmu->name, file);
            return MALFORMED;
        }
        *owner = pmu;
    }
    return *owner ? ENCODED : NOT_KNOWN;
}

enum encoder_result encode_from_sysfs(const struct host *host, const char *name, unsigned core_type,
                                      struct encoding *encoding, struct error *err)
{
    char copy[NAME_BYTES];
    snprintf(copy, sizeof copy, "%s", name);
    char *rest = copy;
    const struct pmu *pmu;
    const char *terms;
    if (strchr(name, '/')) {
        pmu = host_find_pmu(host, strsep(&rest, "/"));
        if (!pmu) {
            error_set(err, STATUS_UNSUPPORTED, "this machine has no PMU \"%s\"", copy);
            err->cause = ENOENT;
            return MALFORMED;
        }
        if (pmu->core && pmu != host->core_pmus[core_type])
            return NOT_KNOWN;
        terms = strsep(&rest, "/");
    } else {
        terms = strsep(&rest, ":");
        enum encoder_result result = find_owner(host, terms, core_type, &pmu, err);
        if (result != ENCODED)
            return result;
    }
    return apply_terms(host, pmu, terms, encoding, err) && modifiers_apply(rest ? rest : "", &encoding->attr, err)
               ? ENCODED
               : MALFORMED;
}

struct event_walk {
    const struct host *host;
    const struct pmu *pmu;
    uint64_t code;
    name_visitor *visit;
    void *context;
};

static bool walk_events(struct event_walk *walk, bool (*step)(void *walk, const char *file))
{
    char path[NAME_BYTES];
    snprintf(path, sizeof path, PMU_DIRECTORY "/%s/events", walk->pmu->name);
    return host_list(walk->host, path, step, walk);
}

static bool has_other_code(void *context, const char *file)
{
    const struct event_walk *walk = context;
    auto_free char *terms = host_read(walk->host, PMU_DIRECTORY "/%s/events/%s", walk->pmu->name, file);
    uint64_t code;
    return !terms || strncmp(terms, "event=", strlen("event=")) != 0 || !parse_value(terms + strlen("event="), &code) ||
           code != walk->code;
}

bool pmu_describes_code(const struct host *host, const struct pmu *pmu, uint64_t code)
{
    return !walk_events(&(struct event_walk){.host = host, .pmu = pmu, .code = code}, has_other_code);
}

static bool list_event(void *context, const char *file)
{
    const struct event_walk *walk = context;
    if (strchr(file, '.')) /* its unit or scale */
        return true;
    char name[2 * NAME_BYTES];
    snprintf(name, sizeof name, "%s/%s/", walk->pmu->name, file);
    auto_free char *terms = host_read(walk->host, PMU_DIRECTORY "/%s/events/%s", walk->pmu->name, file);
    walk->visit(walk->context, name, terms ? terms : "");
    return true;
}

void list_sysfs_names(const struct host *host, name_visitor *visit, void *context)
{
    for (size_t i = 0; i < host->pmu_count; i++)
        walk_events(&(struct event_walk){.host = host, .pmu = &host->pmus[i], .visit = visit, .context = context},
                    list_event);
}
