/* Parses and prints lists of CPUs. */
#include <sensor/host/cpu_list.h>

#include <sensor/base/cleanup.h>

#include <ctype.h>

static bool take_cpu(const char **cursor, unsigned *cpu)
{
    if (!isdigit((unsigned char)**cursor))
        return false;
    char *end;
    unsigned long number = strtoul(*cursor, &end, 10);
    *cursor = end;
    *cpu = (unsigned)number;
    return number < MAX_CPUS;
}

static bool take_range(const char **cursor, struct cpu_list *list)
{
    unsigned first;
    if (!take_cpu(cursor, &first))
        return false;
    unsigned last = first;
    if (**cursor == '-') {
        ++*cursor;
        if (!take_cpu(cursor, &last) || last < first)
            return false;
    }
    for (unsigned cpu = first; cpu <= last; cpu++)
        cpu_list_add(list, cpu);
    return true;
}

bool cpu_list_parse(const char *text, struct cpu_list *list, struct error *err)
{
    *list = (struct cpu_list){0};
    for (const char *cursor = text; *cursor && *cursor != '\n';)
        if ((cursor != text && *cursor++ != ',') || !take_range(&cursor, list))
            return error_set(err, STATUS_UNSUPPORTED, "expected CPUs below %d, like \"0-3,8\", not \"%.64s\"", MAX_CPUS,
                             text);
    return true;
}

void cpu_list_format(const struct cpu_list *list, struct buffer *out)
{
    const char *separator = "";
    for (unsigned cpu = 0; cpu < MAX_CPUS; cpu++) {
        if (!cpu_list_has(list, cpu))
            continue;
        unsigned first = cpu;
        while (cpu_list_has(list, cpu + 1))
            cpu++;
        buffer_printf(out, "%s%u", separator, first);
        if (cpu > first)
            buffer_printf(out, "-%u", cpu);
        separator = ",";
    }
}

json_object *cpu_list_describe(const struct cpu_list *list)
{
    auto_buffer struct buffer text = {0};
    cpu_list_format(list, &text);
    return buffer_text(&text) ? json_object_new_string(text.data) : NULL;
}

void cpu_list_add(struct cpu_list *list, unsigned cpu)
{
    list->words[cpu / 64] |= UINT64_C(1) << (cpu % 64);
}

bool cpu_list_has(const struct cpu_list *list, unsigned cpu)
{
    return cpu < MAX_CPUS && (list->words[cpu / 64] >> (cpu % 64) & 1);
}

size_t cpu_list_count(const struct cpu_list *list)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(list->words); i++)
        count += (size_t)__builtin_popcountll(list->words[i]);
    return count;
}
