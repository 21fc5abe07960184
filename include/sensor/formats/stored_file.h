/* One stored file of lines, and the decoders of CSV and JSON Lines. */
#pragma once

#include <sensor/formats/stored.h>

#include <sys/stat.h>

/* The end of the year 9999. */
#define MAX_TIMESTAMP_MS INT64_C(253402300799999)

enum {
    MAX_STORED_SOCKETS = 65536, /* on Arm, an id is an offset into a table of ACPI */
    LINE_PADDING_BYTES = 8,     /* that may be read past the NUL of a line */
};

/* Reads a file line by line, and can let go of its descriptor in between. */
struct line_reader {
    char *path;
    struct stat status; /* when the file was found */
    int fd;
    bool compressed;
    bool replaced;            /* by its compressed copy, since it was found */
    struct zstd_reader *zstd; /* once it is read */
    off_t unpacked;           /* how much that has yielded */
    off_t offset;             /* of the next line */
    size_t line_number;
    size_t length;     /* of the last line returned */
    bool unterminated; /* the last line returned had no line end */
    struct buffer bytes;
    size_t start; /* of the next line in `bytes` */
    size_t plain; /* up to here, `bytes` has no CR and no NUL */
};

/* Sets `line`, which the caller may change and which lives until the next call, or NULL at the end. */
bool line_reader_next(struct line_reader *reader, char **line, struct error *err);
/* Frees its descriptor until the next line is asked for, and its memory too unless the file is compressed. */
void line_reader_park(struct line_reader *reader);
/* Frees all that it holds, and goes back to the first line. */
void line_reader_rewind(struct line_reader *reader);

struct stored_file;

struct text_format {
    /* Adds the items of one line through `emit`. `line` is NULL at the end of the file. */
    bool (*read_line)(struct stored_file *file, char *line, struct error *err);
    /* Frees `state`, which may be NULL. */
    void (*forget)(void *state);
};

extern const struct text_format csv_format, json_format;

struct stored_file {
    struct line_reader lines;
    const struct text_format *format;
    void *state;
    struct catalog *catalog;
    bool named;         /* by the user, not found in a directory */
    bool foreign;       /* set by the format: this is no recording */
    bool quiet;         /* its warnings come in another pass */
    int64_t torn_ms;    /* the tick that its journal calls unfinished */
    int64_t first_ms;   /* INT64_MAX if it has no item */
    int64_t reached_ms; /* the latest timestamp read */
    uint64_t period_ms; /* its usual step; 0 if unknown */
    /* Takes the item, also on failure. */
    bool (*emit)(struct stored_file *file, struct stored_item *item, struct error *err);
    void *context;
};

/* Logs the message with the present line's place, unless the file is quiet. */
void stored_file_warn(const struct stored_file *file, const char *message);
