/* The files of one output, as a whole: locked, repaired at the start, written a tick at a time, and rotated. */
#pragma once

#include <sensor/output/file_lines.h>
#include <sensor/output/sink.h>

struct file_set;

/*
 * `stem` starts the names of the set's own files where the directory is shared with others ("out." for out.jsonl), and
 * is "" where it is not. Fails if another process writes the same set, but not for a full disk.
 */
struct file_set *file_set_open(const char *directory, const char *stem, const struct output_config *output,
                               struct error *err);
/* Accepts NULL. */
void file_set_close(struct file_set *set);

/*
 * Names a file that the caller will fill through its `pending`; it lives as long as the set. `signature` is static and
 * `header`, which may be NULL, is copied. If the file has another header, a new part begins. NULL when memory ran out.
 */
struct line_file *file_set_declare(struct file_set *set, const char *name, const char *signature, const char *header);
/* Looks at the declared files now, so that what retrying cannot cure fails at the start. */
bool file_set_check(struct file_set *set, struct error *err);

/* Fills the files' `pending` with a tick, and calls file_set_drain() as it goes. */
typedef bool tick_writer(void *sink, const struct tick *tick, struct error *err);

/* Stores the whole tick or none of it. */
enum sink_result file_set_write_tick(struct file_set *set, const struct tick *tick, tick_writer *write, void *sink,
                                     struct error *err);
/* Writes out those files that have a large chunk pending. */
bool file_set_drain(struct file_set *set, struct error *err);
/* Adds a line to STEMruns.jsonl. The records that still hold open every later part. */
enum sink_result file_set_write_record(struct file_set *set, const char *json, struct error *err);
