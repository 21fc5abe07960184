/* JSON Lines to standard output, a pipe or a device, where nothing can be taken back and the reader may stall. */
#pragma once

#include <sensor/formats/json.h>
#include <sensor/output/sink.h>

struct jsonl_stream;

/* Whether the path names something other than a file that the sensor can keep. */
bool jsonl_is_stream(const char *path);
struct jsonl_stream *jsonl_stream_open(const struct sink_setup *setup, struct error *err);
/* After SINK_RETRY, the same tick goes on from where it stopped. */
enum sink_result jsonl_stream_write(struct jsonl_stream *stream, struct json_encoder *encoder, const struct tick *tick,
                                    struct error *err);
/* Accepts NULL. */
void jsonl_stream_close(struct jsonl_stream *stream);
