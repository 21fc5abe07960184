/* The one table of the types of output. Both the config's reader and the choice of a sink are made from it. */
#pragma once

/* The sets of keys that a type may take, beside `type`, `every`, `queue_size` and `withhold_irregular_ticks`. */
enum output_keys {
    KEYS_DIRECTORY = 1U << 0U, /* directory */
    KEYS_PATH = 1U << 1U,      /* path */
    KEYS_HOST = 1U << 2U,      /* uri and port */
    KEYS_MONGODB = 1U << 3U,   /* uri, database and collection */
    KEYS_ROTATE = 1U << 4U,    /* rotate */
    KEYS_SPOOL = 1U << 5U,     /* spool */
};

/*
 * A row has the enumerator, the value of `type`, the keys, and the default of `directory` or `path`. The type NAME is
 * served by `const struct sink_type NAME_sink_type`, which a file of src/output/ defines.
 */
#define OUTPUT_TYPES(ROW)                                                                                              \
    ROW(OUTPUT_NULL, null, 0, NULL)                                                                                    \
    ROW(OUTPUT_CSV, csv, KEYS_DIRECTORY | KEYS_ROTATE | KEYS_SPOOL, "sensor-data")                                     \
    ROW(OUTPUT_JSONL, jsonl, KEYS_PATH | KEYS_ROTATE | KEYS_SPOOL, "-")                                                \
    ROW(OUTPUT_SOCKET, socket, KEYS_PATH | KEYS_HOST | KEYS_SPOOL, NULL)                                               \
    ROW(OUTPUT_MONGODB, mongodb, KEYS_MONGODB | KEYS_SPOOL, NULL)                                                      \
    ROW(OUTPUT_VM_ENERGY, vm_energy, KEYS_DIRECTORY, NULL)

#define OUTPUT_ENUMERATOR(id, ...) id,
enum output_type {
    OUTPUT_TYPES(OUTPUT_ENUMERATOR)
};
