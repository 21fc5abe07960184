/* Keeps metadata sorted and printable. */
#include <sensor/data/metadata.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>

#include <string.h>

/* Whether the key is there; `at` is where it is or would go. */
static bool find(const struct metadata *metadata, const char *key, size_t *at)
{
    size_t low = 0;
    for (size_t high = metadata->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(metadata->pairs[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *at = low;
    return low < metadata->count && strcmp(metadata->pairs[low].key, key) == 0;
}

void metadata_clear(struct metadata *metadata)
{
    for (size_t i = 0; i < metadata->count; i++)
        free(metadata->pairs[i].key);
    free(metadata->pairs);
    *metadata = (struct metadata){0};
}

const char *metadata_get(const struct metadata *metadata, const char *key)
{
    size_t at = 0;
    return find(metadata, key, &at) ? metadata->pairs[at].value : NULL;
}

/* The value lies behind the key, in its allocation. The key is NULL when memory ran out. */
static struct metadata_pair pair_new(const char *key, const char *value)
{
    struct buffer both = {0};
    text_add_printable(&both, key);
    buffer_add_char(&both, '\0');
    size_t value_at = both.length;
    text_add_printable(&both, value);
    char *text = buffer_take_text(&both);
    return (struct metadata_pair){text, text ? text + value_at : NULL};
}

bool metadata_set(struct metadata *metadata, const char *key, const char *value)
{
    struct metadata_pair pair = pair_new(key, value);
    size_t at = 0;
    bool stored = pair.key != NULL;
    if (stored && find(metadata, pair.key, &at)) {
        struct metadata_pair old = metadata->pairs[at];
        metadata->pairs[at] = pair;
        pair = old;
    } else if (stored) {
        struct metadata_pair *pairs = reallocarray(metadata->pairs, metadata->count + 1, sizeof *pairs);
        if (pairs) {
            memmove(pairs + at + 1, pairs + at, (metadata->count++ - at) * sizeof *pairs);
            pairs[at] = pair;
            metadata->pairs = pairs;
            return true;
        }
        stored = false;
    }
    free(pair.key);
    return stored;
}

void metadata_remove(struct metadata *metadata, const char *key)
{
    size_t at = 0;
    if (!find(metadata, key, &at))
        return;
    free(metadata->pairs[at].key);
    memmove(metadata->pairs + at, metadata->pairs + at + 1, (--metadata->count - at) * sizeof *metadata->pairs);
}

bool metadata_merge(struct metadata *into, const struct metadata *from)
{
    for (size_t i = 0; i < from->count; i++)
        if (!metadata_set(into, from->pairs[i].key, from->pairs[i].value))
            return false;
    return true;
}

bool metadata_equal(const struct metadata *a, const struct metadata *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (strcmp(a->pairs[i].key, b->pairs[i].key) != 0 || strcmp(a->pairs[i].value, b->pairs[i].value) != 0)
            return false;
    return true;
}
