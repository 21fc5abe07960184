/* One text, as a CPU list, a number, a duration, a size, a URI and a name. */
#include "fuzz.h"

#include <sensor/base/parse.h>
#include <sensor/base/text.h>
#include <sensor/config/fields.h>
#include <sensor/host/cpu_list.h>

#include <json-c/json.h>

static void check_cpu_list(const char *text)
{
    struct error err;
    struct cpu_list list = {0};
    struct cpu_list again = {0};
    if (!cpu_list_parse(text, &list, &err))
        return;
    auto_buffer struct buffer formatted = {0};
    cpu_list_format(&list, &formatted);
    HOLD(cpu_list_parse(buffer_text(&formatted), &again, &err) && memcmp(&list, &again, sizeof list) == 0);
}

static void check_name(const char *text)
{
    auto_free char *printable = text_printable(text);
    HOLD(is_printable(printable));
    auto_buffer struct buffer out = {0};
    text_add_json(&out, printable);
    struct error err;
    auto_json json_object *parsed = json_text_load(buffer_text(&out), out.length, &err);
    HOLD(parsed && strcmp(json_object_get_string(parsed), printable) == 0);
    text_add_csv(&out, printable);
    HOLD(text_distance(text, text) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = strndup((const char *)data, size);
    struct error err;
    uint64_t value = 0;
    HOLD(!parse_u64(text, &value, &err) || value == strtoull(text, NULL, 10));
    HOLD(!parse_duration_ms(text, &value, &err) || value <= INT64_MAX / 1000000);
    HOLD(!parse_size_bytes(text, &value, &err) || value <= INT64_MAX);
    free(secrets_hide(text));
    check_cpu_list(text);
    check_name(text);
    return 0;
}
