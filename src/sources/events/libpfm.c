/* Encodes and lists events with libpfm4. */
#include "resolve.h"

#include <errno.h>
#include <perfmon/pfmlib_perf_event.h>
#include <stdio.h>
#include <string.h>

enum {
    NAME_BYTES = 512
};

/* Repeated calls are cheap. It fails when it knows no PMU at all, and the other encoders then serve alone. */
static bool ready(void)
{
    return pfm_initialize() == PFM_SUCCESS;
}

static bool get_pmu(int id, pfm_pmu_info_t *pmu)
{
    *pmu = (pfm_pmu_info_t){.size = sizeof *pmu};
    return pfm_get_pmu_info((pfm_pmu_t)id, pmu) == PFM_SUCCESS;
}

static bool get_event(int index, pfm_event_info_t *event)
{
    *event = (pfm_event_info_t){.size = sizeof *event};
    return pfm_get_event_info(index, PFM_OS_NONE, event) == PFM_SUCCESS;
}

static bool has_modifier(const char *name, const char *modifier)
{
    size_t length = strlen(modifier);
    for (const char *at = name; (at = strpbrk(at, ":.")); at++)
        if (strncasecmp(at + 1, modifier, length) == 0 && strchr(":.=", at[1 + length]))
            return true;
    return false;
}

static enum encoder_result encode(const char *name, struct perf_event_attr *attr, pfm_pmu_info_t *pmu,
                                  struct error *err)
{
    struct perf_event_attr made = {.size = sizeof made};
    pfm_perf_encode_arg_t argument = {.attr = &made, .size = sizeof argument};
    int result = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT_EXT, &argument);
    /* Builds after 4.13 say "not supported" for names that a later encoder may know, or explain better. */
    if (result == PFM_ERR_NOTFOUND || result == PFM_ERR_INVAL || result == PFM_ERR_NOTSUPP)
        return NOT_KNOWN;
    if (result != PFM_SUCCESS) {
        error_set(err, STATUS_UNSUPPORTED, "libpfm4 says \"%s\"", pfm_strerror(result));
        err->cause = ENOENT;
        return MALFORMED;
    }
    pfm_event_info_t event;
    if (!get_event(argument.idx, &event) || !get_pmu((int)event.pmu, pmu))
        return NOT_KNOWN;
    /* Only what to count: sampling periods and pinning have no place in a counting group. */
    *attr = (struct perf_event_attr){
        .type = made.type,
        .config = made.config,
        .config1 = made.config1,
        .config2 = made.config2,
        .exclude_user = made.exclude_user,
        .exclude_kernel = made.exclude_kernel,
        .exclude_hv = made.exclude_hv && (made.exclude_user || made.exclude_kernel),
        .exclude_host = made.exclude_host,
        /* libpfm sets it unasked, which would hide the work inside a VM. */
        .exclude_guest = made.exclude_guest && (has_modifier(name, "mh") || has_modifier(name, "mg")),
    };
    return ENCODED;
}

/* Whether the encoding means on this core type what it means to libpfm. It may be moved to that type's PMU. */
static bool suits(const struct host *host, unsigned core_type, const pfm_pmu_info_t *pmu, struct perf_event_attr *attr)
{
    const struct pmu *kernel_pmu = host_pmu_of_type(host, attr->type);
    bool on_core = attr->type == PERF_TYPE_RAW || (kernel_pmu && kernel_pmu->core);
    if (pmu->type == PFM_PMU_TYPE_UNCORE)
        return kernel_pmu && !on_core; /* where the kernel lacks the PMU, libpfm may fall back to the core's */
    if (!on_core || host->core_pmu_count < 2)
        return true;
    if (pmu->pmu == PFM_PMU_INTEL_X86_ARCH || pmu->pmu == PFM_PMU_PERF_EVENT_RAW)
        attr->type = host->core_pmus[core_type]->type;
    return attr->type == host->core_pmus[core_type]->type;
}

enum encoder_result encode_with_libpfm(const struct host *host, const char *name, unsigned core_type,
                                       struct encoding *encoding, struct error *err)
{
    if (strpbrk(name, "/,") || !ready())
        return NOT_KNOWN;
    pfm_pmu_info_t pmu;
    enum encoder_result result = encode(name, &encoding->attr, &pmu, err);
    if (result != ENCODED || suits(host, core_type, &pmu, &encoding->attr))
        return result;
    /* On a hybrid CPU a bare name gave the first core type's event. */
    for (int id = 0; id < PFM_PMU_MAX && !strstr(name, "::"); id++) {
        if (!get_pmu(id, &pmu) || !pmu.is_present || pmu.type != PFM_PMU_TYPE_CORE)
            continue;
        char qualified[NAME_BYTES];
        snprintf(qualified, sizeof qualified, "%s::%s", pmu.name, name);
        if (encode(qualified, &encoding->attr, &pmu, err) == ENCODED && suits(host, core_type, &pmu, &encoding->attr))
            return ENCODED;
    }
    return NOT_KNOWN;
}

static void list_event(const pfm_pmu_info_t *pmu, const pfm_event_info_t *event, name_visitor *visit, void *context)
{
    /* The boxes of an uncore PMU share their event names. */
    char name[NAME_BYTES];
    bool qualify = pmu->type == PFM_PMU_TYPE_UNCORE;
    snprintf(name, sizeof name, "%s%s%s", qualify ? pmu->name : "", qualify ? "::" : "", event->name);
    visit(context, name, event->desc ? event->desc : "");
    for (int a = 0; a < event->nattrs; a++) {
        pfm_event_attr_info_t mask = {.size = sizeof mask};
        if (pfm_get_event_attr_info(event->idx, a, PFM_OS_NONE, &mask) != PFM_SUCCESS || mask.type != PFM_ATTR_UMASK)
            continue;
        char with_mask[NAME_BYTES];
        snprintf(with_mask, sizeof with_mask, "%s:%s", name, mask.name);
        visit(context, with_mask, mask.desc ? mask.desc : "");
    }
}

/* The rest of libpfm's generic PMU is aliases, and thousands of tracepoints that are slow to open. */
static bool is_generic_cache_event(const char *name)
{
    return strcasestr(name, "-load") || strcasestr(name, "-store") || strcasestr(name, "-prefetch");
}

void list_libpfm_names(name_visitor *visit, void *context)
{
    for (int id = 0; ready() && id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu;
        if (!get_pmu(id, &pmu) || !pmu.is_present)
            continue;
        for (int index = pmu.first_event; index != -1; index = pfm_get_event_next(index)) {
            pfm_event_info_t event;
            if (get_event(index, &event) && domain_of_event(event.name) == DOMAIN_NONE &&
                (pmu.type != PFM_PMU_TYPE_OS_GENERIC || is_generic_cache_event(event.name)))
                list_event(&pmu, &event, visit, context);
        }
    }
}
