/* The one table of the types of meters. */
#pragma once

enum meter_keys {
    METER_AUTOMATIC = 1, /* "auto" looks for it */
    METER_TAKES_PATH = 2,
    METER_NEEDS_PATH = 4 | METER_TAKES_PATH,
    METER_TAKES_TIMEOUT = 8, /* of a meter with a path */
};

/*
 * Each row has the enumerator, the `type` in a config, the `struct meter_type` that its file in src/sources/ defines,
 * and its keys. Of two meters that measure the same, one that the config names is read, and else the earlier here.
 */
#define METER_TYPES(ROW)                                                                                               \
    ROW(METER_FEED, "feed", feed_meter, METER_NEEDS_PATH | METER_TAKES_TIMEOUT)                                        \
    ROW(METER_POWERCAP, "powercap", shared_folder_meter, METER_TAKES_PATH | METER_TAKES_TIMEOUT)                       \
    ROW(METER_RAPL, "rapl", rapl_meter, METER_AUTOMATIC)                                                               \
    ROW(METER_NVML, "nvml", nvml_meter, METER_AUTOMATIC)                                                               \
    ROW(METER_HWMON, "hwmon", hwmon_meter, METER_AUTOMATIC)

#define METER_ENUMERATOR(id, name, definition, keys) id,
enum meter_type_id {
    METER_TYPES(METER_ENUMERATOR) METER_TYPE_COUNT
};
