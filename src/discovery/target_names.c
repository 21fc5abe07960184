/* Fills in the target_name template, and keeps the results apart. */
#include "target_names.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>

#include <search.h>
#include <string.h>

#define SUFFIX_FORMAT "~%08x"

enum {
    SUFFIX_LENGTH = 9,
    KEY_MAX_LENGTH = 511,
};

static bool fill_in(const char *format, const struct metadata *known, struct buffer *out)
{
    while (*format) {
        const char *end = *format == '{' ? strchr(format, '}') : NULL;
        if (!end) {
            buffer_add_char(out, *format++);
            continue;
        }
        char key[KEY_MAX_LENGTH + 1];
        snprintf(key, sizeof key, "%.*s", (int)(end - format - 1), format + 1);
        const char *value = metadata_get(known, key);
        if (!value || !*value)
            return false;
        buffer_add_text(out, value);
        format = end + 1;
    }
    return out->length > 0;
}

char *target_name_wanted(const char *format, const struct metadata *known, const char *path)
{
    auto_buffer struct buffer filled = {0};
    if (!format || !fill_in(format, known, &filled))
        return filled.failed ? NULL : text_printable(path);
    if (!buffer_text(&filled))
        return NULL;
    return text_printable(text_is_formula(filled.data) ? path : filled.data);
}

bool target_name_matches(const char *name, const char *wanted)
{
    size_t length = strlen(wanted);
    if (strncmp(name, wanted, length) != 0)
        return false;
    return !name[length] || (name[length] == '~' && strlen(name + length) == SUFFIX_LENGTH);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool is_free(const struct target_names *names, const char *name, const char *path)
{
    static const char *const reserved[] = {"all", "rapl", "global", "/"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return strcmp(path, reserved[i]) == 0;
    return !tfind(name, &names->taken, compare_names);
}

/* FNV-1a. A suffix that follows from the path is the same in the next run, and when the path is made again. */
static uint32_t fingerprint(const char *path)
{
    uint32_t hash = 2166136261U;
    for (; *path; path++)
        hash = (hash ^ (unsigned char)*path) * 16777619U;
    return hash;
}

const char *target_names_claim(struct target_names *names, const char *wanted, const char *path)
{
    size_t length = strlen(wanted);
    auto_free char *name = malloc(length + SUFFIX_LENGTH + 1);
    if (!name)
        return NULL;
    memcpy(name, wanted, length + 1);
    for (uint32_t suffix = fingerprint(path); !is_free(names, name, path); suffix++)
        snprintf(name + length, SUFFIX_LENGTH + 1, SUFFIX_FORMAT, suffix);
    return tsearch(name, &names->taken, compare_names) ? steal(name) : NULL;
}

void target_names_release(struct target_names *names, const char *name)
{
    if (!name)
        return;
    tdelete(name, &names->taken, compare_names);
    free((char *)name);
}
