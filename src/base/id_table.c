/* Sets a hash table up for ids. */
#include <sensor/base/id_table.h>

static size_t hash_id(const void *id)
{
    return (size_t)(*(const uint64_t *)id);
}

static int compare_ids(const void *a, const void *b)
{
    return *(const uint64_t *)a != *(const uint64_t *)b;
}

zhashx_t *id_table_new(zhashx_destructor_fn *destroy_item)
{
    zhashx_t *table = zhashx_new();
    zhashx_set_key_hasher(table, hash_id);
    zhashx_set_key_comparator(table, compare_ids);
    zhashx_set_key_duplicator(table, NULL);
    zhashx_set_key_destructor(table, NULL);
    zhashx_set_destructor(table, destroy_item);
    return table;
}
