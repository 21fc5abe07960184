/* Sets of CPU numbers, and the kernel's spelling of them: "0-3,8". */
#pragma once

#include <sensor/base/buffer.h>

#include <json-c/json_object.h>

enum {
    MAX_CPUS = 8192 /* the kernel's largest NR_CPUS */
};

/* Starts zeroed. */
struct cpu_list {
    uint64_t words[MAX_CPUS / 64];
};

/* An empty text is an empty list. A malformed one is STATUS_UNSUPPORTED. */
bool cpu_list_parse(const char *text, struct cpu_list *list, struct error *err);
void cpu_list_format(const struct cpu_list *list, struct buffer *out);
/* The same as a JSON string, for the caller to own; NULL when memory ran out. */
json_object *cpu_list_describe(const struct cpu_list *list);
/* `cpu` is below MAX_CPUS. */
void cpu_list_add(struct cpu_list *list, unsigned cpu);
/* `cpu` may be any number. */
bool cpu_list_has(const struct cpu_list *list, unsigned cpu);
size_t cpu_list_count(const struct cpu_list *list);
