/* Parses a DRM client's counters, and turns two looks at them into busy time. */
#include "drm_fdinfo.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

/* A key that begins another comes after it. */
static const struct {
    const char *prefix;
    size_t offset;
} keys[] = {
    {"drm-engine-capacity-", offsetof(struct drm_engine, capacity)},
    {"drm-engine-", offsetof(struct drm_engine, busy_ns)},
    {"drm-cycles-", offsetof(struct drm_engine, cycles)},
    {"drm-total-cycles-", offsetof(struct drm_engine, total_cycles)},
    {"drm-maxfreq-", offsetof(struct drm_engine, max_hz)},
};

static const struct {
    const char *name;
    uint64_t factor;
} units[] = {{"", 1}, {"ns", 1}, {"Hz", 1}, {"KHz", 1000}, {"MHz", 1000000}};

static bool parse_value(const char *text, uint64_t *value)
{
    char *unit = NULL;
    uint64_t number = strtoull(text, &unit, 10);
    unit += strspn(unit, " \t");
    for (size_t i = 0; isdigit((unsigned char)*text) && i < COUNT_OF(units); i++)
        if (strcmp(unit, units[i].name) == 0)
            return !__builtin_mul_overflow(number, units[i].factor, value);
    return false;
}

/* Adds it if it is new. NULL if there is no room. */
static struct drm_engine *engine_named(struct drm_fdinfo *info, const char *name)
{
    for (size_t e = 0; e < info->engine_count; e++)
        if (strcmp(info->engines[e].name, name) == 0)
            return &info->engines[e];
    if (info->engine_count == MAX_DRM_ENGINES || strlen(name) >= DRM_NAME_BYTES)
        return NULL;
    struct drm_engine *engine = memset(&info->engines[info->engine_count++], 0, sizeof *engine);
    memcpy(engine->name, name, strlen(name));
    return engine;
}

static void take_counter(struct drm_fdinfo *info, const char *key, uint64_t value)
{
    for (size_t k = 0; k < COUNT_OF(keys); k++) {
        if (strncmp(key, keys[k].prefix, strlen(keys[k].prefix)) != 0)
            continue;
        struct drm_engine *engine = engine_named(info, key + strlen(keys[k].prefix));
        if (engine)
            memcpy((char *)engine + keys[k].offset, &value, sizeof value);
        return;
    }
}

bool drm_fdinfo_parse(char *text, struct drm_fdinfo *info)
{
    *info = (struct drm_fdinfo){0};
    for (char *value = NULL; (value = strsep(&text, "\n"));) {
        const char *key = strsep(&value, ":");
        if (!value)
            continue;
        value += strspn(value, " \t");
        uint64_t number = 0;
        if (strcmp(key, "drm-driver") == 0)
            snprintf(info->driver, sizeof info->driver, "%s", value);
        else if (strcmp(key, "drm-pdev") == 0)
            snprintf(info->address, sizeof info->address, "%s", value);
        else if (strcmp(key, "drm-client-id") == 0)
            info->has_id = parse_value(value, &info->id);
        else if (parse_value(value, &number))
            take_counter(info, key, number);
    }
    return *info->driver;
}

static uint64_t advance(uint64_t *seen, uint64_t now)
{
    uint64_t gain = now > *seen ? now - *seen : 0;
    *seen += gain;
    return gain;
}

static __uint128_t advance_engine(struct drm_engine *seen, const struct drm_engine *now, uint64_t elapsed_ns)
{
    bool clocked = seen->total_cycles != 0;
    uint64_t busy_ns = advance(&seen->busy_ns, now->busy_ns);
    __uint128_t cycles = advance(&seen->cycles, now->cycles);
    uint64_t total_cycles = advance(&seen->total_cycles, now->total_cycles);
    if (seen->busy_ns)
        return busy_ns;
    if (now->total_cycles)
        return clocked && total_cycles ? cycles * elapsed_ns / total_cycles : 0;
    return now->max_hz ? cycles * NS_PER_S / now->max_hz : 0;
}

uint64_t drm_fdinfo_advance(struct drm_fdinfo *seen, const struct drm_fdinfo *now, uint64_t elapsed_ns)
{
    uint64_t busy_ns = 0;
    for (const struct drm_engine *engine = now->engines; engine < now->engines + now->engine_count; engine++) {
        struct drm_engine *before = engine_named(seen, engine->name);
        /* A driver may count a long job only as it ends. That job must not outweigh all that runs now. */
        __uint128_t most_ns = (__uint128_t)elapsed_ns * MIN(MAX(1, engine->capacity), MAX_DRM_ENGINES);
        __uint128_t gain_ns = before ? advance_engine(before, engine, elapsed_ns) : 0;
        busy_ns += (uint64_t)MIN(gain_ns, most_ns);
    }
    return busy_ns;
}

bool drm_fdinfo_has_run(const struct drm_fdinfo *info)
{
    for (size_t e = 0; e < info->engine_count; e++)
        if (info->engines[e].busy_ns || info->engines[e].cycles)
            return true;
    return false;
}
