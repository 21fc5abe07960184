/* Reads one container's config from Podman's bolt_state.db, a B+ tree of nested buckets in the machine's byte order. */
#include "podman.h"

#include "json.h"

#include <sensor/base/cleanup.h>

#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define BOLT_MAGIC 0xed0cdaedU

enum {
    BRANCH_PAGE = 1,
    LEAF_PAGE = 2,
    MAX_TREE_DEPTH = 8,
    MAX_KEY_BYTES = 128,
    MAX_VALUE_BYTES = 1024 * 1024,
};

struct page_header {
    uint64_t id;
    uint16_t flags;
    uint16_t count;
    uint32_t overflow;
};

/* A root page of 0 means that the bucket's only page follows inline. */
struct bucket_header {
    uint64_t root_page;
    uint64_t sequence;
};

struct meta_page {
    struct page_header header;
    uint32_t magic, version, page_size, flags;
    struct bucket_header root;
    uint64_t free_list, page_count, transaction;
};

/* Keys are at an offset from their element, and a leaf's value follows its key. */
union element {
    struct {
        uint32_t key_offset, key_size;
        uint64_t page;
    } branch;
    struct {
        uint32_t flags, key_offset, key_size, value_size;
    } leaf;
};

struct bolt {
    int fd;
    uint64_t size;
    uint64_t page_size;
};

struct extent {
    uint64_t offset;
    uint64_t size;
};

static bool read_at(const struct bolt *bolt, uint64_t offset, void *into, size_t size)
{
    return offset < bolt->size && pread(bolt->fd, into, size, (off_t)offset) == (ssize_t)size;
}

/* Compares an element's key with `key`, and says where the element leads. */
static bool read_element(const struct bolt *bolt, uint64_t at, bool is_leaf, const char *key, int *order,
                         struct extent *target)
{
    union element element;
    char stored[MAX_KEY_BYTES + 1] = {0};
    if (!read_at(bolt, at, &element, sizeof element))
        return false;
    uint64_t key_at = at + (is_leaf ? element.leaf.key_offset : element.branch.key_offset);
    uint32_t key_size = is_leaf ? element.leaf.key_size : element.branch.key_size;
    if (!read_at(bolt, key_at, stored, MIN(key_size, MAX_KEY_BYTES)))
        return false;
    *order = strcmp(stored, key);
    *target = is_leaf ? (struct extent){key_at + key_size, element.leaf.value_size}
                      : (struct extent){element.branch.page * bolt->page_size, 0};
    return true;
}

/* Replaces the extent of a bucket with that of one of its values. */
static bool descend(const struct bolt *bolt, struct extent *extent, const char *key)
{
    struct bucket_header bucket;
    if (!read_at(bolt, extent->offset, &bucket, sizeof bucket))
        return false;
    extent->offset = bucket.root_page ? bucket.root_page * bolt->page_size : extent->offset + sizeof bucket;
    for (int depth = 0; depth < MAX_TREE_DEPTH; depth++) {
        struct page_header page;
        if (!read_at(bolt, extent->offset, &page, sizeof page) ||
            (page.flags != BRANCH_PAGE && page.flags != LEAF_PAGE))
            return false;
        /* Finds the last element that is not after the key. */
        uint64_t elements = extent->offset + sizeof page;
        bool exact = false;
        size_t low = 0;
        for (size_t high = page.count; low < high;) {
            size_t middle = (low + high) / 2;
            int order = 0;
            struct extent target;
            if (!read_element(bolt, elements + middle * sizeof(union element), page.flags == LEAF_PAGE, key, &order,
                              &target))
                return false;
            if (order > 0) {
                high = middle;
                continue;
            }
            low = middle + 1;
            exact = order == 0;
            *extent = target;
        }
        if (!low || page.flags == LEAF_PAGE)
            return exact;
    }
    return false;
}

json_object *names_podman_from_bolt(int fd, size_t size, const char *id)
{
    struct bolt bolt = {fd, size, 0};
    struct meta_page metas[2];
    if (!read_at(&bolt, 0, &metas[0], sizeof *metas) || metas[0].magic != BOLT_MAGIC ||
        !read_at(&bolt, metas[0].page_size, &metas[1], sizeof *metas))
        return NULL;
    bolt.page_size = metas[0].page_size;
    uint64_t newer = metas[1].transaction > metas[0].transaction ? bolt.page_size : 0;
    struct extent extent = {newer + offsetof(struct meta_page, root), 0};
    if (!descend(&bolt, &extent, "ctr") || !descend(&bolt, &extent, id) || !descend(&bolt, &extent, "config"))
        return NULL;
    auto_free char *text = extent.size && extent.size <= MAX_VALUE_BYTES ? malloc(extent.size) : NULL;
    return text && read_at(&bolt, extent.offset, text, extent.size) ? names_json_parse(text, extent.size) : NULL;
}
