/* czmq's hash table with 64-bit ids for keys. */
#pragma once

#include <czmq.h>

/*
 * For the caller to destroy, and for one thread at a time. A key is the address of a uint64_t, which is not copied and
 * so usually lies in its item. `destroy_item` may be NULL.
 */
zhashx_t *id_table_new(zhashx_destructor_fn *destroy_item);
