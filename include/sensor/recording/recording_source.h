/* One file of a recording, and what the readers of its formats share. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/recording/recording.h>

#include <czmq.h>
#include <sys/stat.h>

enum {
    MAX_SOCKETS = 256,
    MAX_RECORDED_COLUMNS = 4096,
};

/* The groups and columns met so far. */
struct catalog {
    zhashx_t *groups;
    zhashx_t *columns;
    struct buffer key;
};

bool catalog_init(struct catalog *catalog);
void catalog_clear(struct catalog *catalog);
/* Both add what is new, and take any bytes as a name. */
const struct recorded_group *catalog_group(struct catalog *catalog, const char *name, struct error *err);
const struct recorded_column *catalog_column(struct catalog *catalog, const struct recorded_group *group,
                                             const char *name, struct error *err);

/* Reads a file line by line, and can let go of its descriptor in between. */
struct line_reader {
    char *path;
    struct stat status; /* when the file was found */
    int fd;
    off_t offset; /* of the next line */
    size_t line_number;
    bool unterminated; /* the last line returned had no line end */
    struct buffer bytes;
    size_t start; /* of the next line in `bytes` */
};

/* Sets `line`, which the caller may change and which lives until the next call, or NULL at the end. */
bool line_reader_next(struct line_reader *reader, char **line, struct error *err);
/* Frees its descriptor and memory until the next line is asked for. */
void line_reader_park(struct line_reader *reader);
void line_reader_rewind(struct line_reader *reader);

struct source;

struct source_format {
    /* Adds the items of one line through `emit`. `line` is NULL at the end of the file. */
    bool (*read_line)(struct source *source, char *line, struct error *err);
    /* Frees `state`, which may be NULL. */
    void (*forget)(void *state);
};

extern const struct source_format csv_format, json_format;

struct source {
    struct line_reader lines;
    const struct source_format *format;
    void *state;
    struct catalog *catalog;
    bool named;         /* by the user, not found in a directory */
    bool foreign;       /* set by the format: this is no recording */
    bool quiet;         /* its warnings come in another pass */
    int64_t torn_ms;    /* the tick that its journal calls unfinished */
    int64_t first_ms;   /* INT64_MAX if it has no item */
    int64_t reached_ms; /* the latest timestamp read */
    uint64_t period_ms;
    /* Takes the item, also on failure. */
    bool (*emit)(struct source *source, struct item *item, struct error *err);
    void *context;
};

/* Zeroed but for these, with room for that many values. */
struct item *item_new(enum item_kind kind, int64_t timestamp_ms, const char *sensor, const char *target,
                      size_t max_values);
/* Accepts NULL. */
void item_free(struct item *item);
/* Sets the flag for the sort of energy, if any, that a column holds. */
void note_energy_column(bool *attributed, bool *raw_energy, const char *name);
void source_warn(const struct source *source, const char *message);

/* A count as a spreadsheet may have rewritten it. Refuses one that lost digits or can be read in two ways. */
bool recorded_number(const char *text, char delimiter, uint64_t *value, struct error *err);
