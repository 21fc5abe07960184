/* Keeps the latest record of each subject, in the order in which they came. */
#include "standing_records.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>

#include <json-c/json_tokener.h>
#include <string.h>

struct standing_record {
    struct standing_record *next;
    struct record_role role;
    char json[];
};

struct record_role record_role_of(const char *json)
{
    static const struct {
        const char *type;
        bool of_next_tick;
    } types[] = {{"start", false},  {"reload", false},     {"model", false},    {"overrun", true}, {"clock_step", true},
                 {"suspend", true}, {"meter_fault", true}, {"uncounted", true}, {"summed", true}};
    auto_json json_object *record = json_tokener_parse(json);
    const char *type = json_text(record, "type");
    struct record_role role = {.timestamp_ms = json_object_get_int64(json_object_object_get(record, "timestamp")),
                               .starts_run = strcmp(type, "start") == 0};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(type, types[i].type) != 0)
            continue;
        role.of_next_tick = types[i].of_next_tick;
        bool goes_on = !role.of_next_tick || json_object_get_boolean(json_object_object_get(record, "ongoing"));
        role.until_ms = goes_on ? INT64_MAX : role.timestamp_ms;
        snprintf(role.subject, sizeof role.subject, "%s %s %s", type, json_text(record, "socket"),
                 json_text(record, "domain"));
    }
    return role;
}

void standing_records_note(struct standing_record **list, const char *json, const struct record_role *role)
{
    if (role->starts_run)
        standing_records_clear(list);
    if (!*role->subject)
        return;
    while (*list) {
        struct standing_record *each = *list;
        if (strcmp(each->role.subject, role->subject) == 0) {
            *list = each->next;
            free(each);
        } else {
            list = &each->next;
        }
    }
    *list = calloc(1, sizeof **list + strlen(json) + 1);
    if (!*list)
        return;
    (*list)->role = *role;
    memcpy((*list)->json, json, strlen(json));
}

void standing_records_repeat(const struct standing_record *list, int64_t from_ms, struct buffer *out)
{
    for (; list; list = list->next)
        if (list->role.until_ms >= from_ms)
            buffer_printf(out, "%s\n", list->json);
}

void standing_records_clear(struct standing_record **list)
{
    while (*list) {
        struct standing_record *first = *list;
        *list = first->next;
        free(first);
    }
}
