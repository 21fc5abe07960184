/* Puts a `start` record into words. What the record lacks is said to be unknown, and never guessed. */
#include "methods.h"

#include "page.h"

#include <sensor/base/json.h>
#include <sensor/base/text.h>
#include <sensor/data/basis.h>
#include <sensor/host/cpu_list.h>

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_LISTED = 32,
    MAX_WORD_LETTERS = 100,
};

json_object *json_member(json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

size_t json_length(json_object *list)
{
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

double json_figure(json_object *value)
{
    bool is_number = json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double);
    return is_number && isfinite(json_object_get_double(value)) ? json_object_get_double(value) : NAN;
}

/* Adds the member, through a format with one %s, if there is one. */
static bool add_member(struct buffer *out, const char *format, json_object *object, const char *key)
{
    const char *text = json_text(object, key);
    if (*text)
        buffer_printf(out, format, shorten(text, MAX_WORD_LETTERS).text);
    return *text;
}

static void add_list(struct buffer *out, json_object *list, void (*add_item)(struct buffer *, json_object *))
{
    size_t count = json_length(list);
    for (size_t i = 0; i < MIN(count, MAX_LISTED); i++) {
        buffer_add_text(out, list_separator(i, count));
        add_item(out, json_object_array_get_idx(list, i));
    }
    if (count > MAX_LISTED)
        buffer_printf(out, " and %zu more", count - MAX_LISTED);
}

static void add_machine(struct buffer *out, json_object *host)
{
    json_object *cpu = json_member(host, "cpu");
    json_object *topology = json_member(host, "topology");
    json_object *sockets = json_member(topology, "sockets");
    buffer_add_text(out, " The machine had ");
    if (json_object_is_type(sockets, json_type_object)) {
        size_t count = (size_t)json_object_object_length(sockets);
        buffer_printf(out, "%zu socket%s of ", count, plural(count));
    }
    if (!add_member(out, "%s", cpu, "name")) {
        buffer_add_text(out, "a processor");
        add_member(out, " with the vendor %s", cpu, "vendor");
        add_member(out, " and the model %s", cpu, "model");
    }
    buffer_add_text(out, " (");
    add_member(out, "%s", cpu, "architecture");
    struct cpu_list online = {0};
    if (cpu_list_parse(json_text(topology, "online"), &online, &(struct error){0}))
        buffer_printf(out, ", %zu logical CPU%s", cpu_list_count(&online), plural(cpu_list_count(&online)));
    add_member(out, ", SMT %s", topology, "smt");
    add_member(out, ", microcode %s", cpu, "microcode");
    buffer_add_text(out, ")");
    add_member(out, " and ran Linux %s", host, "kernel");
    buffer_add_text(out, ".");
    if (strcmp(json_text(host, "sysfs_root"), "/sys") != 0)
        add_member(out, " Its hardware was read from %s in place of /sys.", host, "sysfs_root");
}

static void add_limit(struct buffer *out, json_object *limit)
{
    buffer_add_text(out, human_in(json_figure(json_member(limit, "limit_uw")) / 1e6, "W").text);
    double window_us = json_figure(json_member(limit, "window_us"));
    if (window_us > 0)
        buffer_printf(out, " over %s", human_in(window_us / 1e6, "s").text);
    add_member(out, " (%s", limit, "zone");
    add_member(out, " %s", limit, "constraint");
    buffer_add_text(out, strcmp(json_text(limit, "enabled"), "false") == 0 ? ", zone disabled)" : ")");
}

static void add_settings(struct buffer *out, json_object *host)
{
    const char *unknown[3];
    size_t count = 0;
    if (!add_member(out, " The frequency governor was %s.", host, "governor"))
        unknown[count++] = "the frequency governor";
    if (json_member(host, "turbo"))
        buffer_printf(out, " Turbo was %s.", json_object_get_boolean(json_member(host, "turbo")) ? "on" : "off");
    else
        unknown[count++] = "the state of turbo";
    size_t limit_count = json_length(json_member(host, "power_limits"));
    if (limit_count) {
        buffer_add_text(out, limit_count > 1 ? " The power limits were " : " The power limit was ");
        add_list(out, json_member(host, "power_limits"), add_limit);
        buffer_add_text(out, ".");
    } else {
        unknown[count++] = "the power limits";
    }
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%s%s%s", i ? list_separator(i, count) : " The record lacks ", unknown[i],
                      i + 1 == count ? "." : "");
}

static void add_event(struct buffer *out, json_object *event)
{
    add_member(out, "%s", event, "name");
    add_member(out, " (as %s)", event, "counted_as");
}

static void add_meter(struct buffer *out, json_object *meter)
{
    add_member(out, "%s", meter, "name");
    add_member(out, " (%s", meter, "domain");
    add_member(out, ", through %s", meter, "source");
    buffer_add_text(out, ")");
}

static void add_events(struct buffer *out, json_object *start)
{
    json_object *counters = json_member(start, "counters");
    json_object *groups = json_member(counters, "groups");
    size_t first = out->length;
    for (size_t i = 0; i < MIN(json_length(groups), MAX_LISTED); i++) {
        json_object *group = json_object_array_get_idx(groups, i);
        auto_buffer struct buffer clause = {0};
        buffer_add_char(&clause, ' ');
        add_list(&clause, json_member(group, "events"), add_event);
        buffer_add_text(&clause,
                        strcmp(json_text(group, "scope"), "system") == 0 ? " of the machine" : " of each workload");
        add_member(&clause, " through %s", group, "source");
        out->failed |= !buffer_text(&clause);
        /* A meter is in a second group if attribution reads it too. */
        if (buffer_text(out) && !strstr(out->data + first, clause.data))
            buffer_printf(out, "%s%s", i ? ";" : " The sensor read", clause.data);
    }
    buffer_add_text(out, out->length > first ? "." : "");
    if (json_length(json_member(counters, "meters"))) {
        buffer_add_text(out, " Its meters included ");
        add_list(out, json_member(counters, "meters"), add_meter);
        buffer_add_text(out, ".");
    }
    if (json_object_get_boolean(json_member(counters, "multiplexed")))
        buffer_printf(out, " The counters were multiplexed, and their counts %s scaled.",
                      json_object_get_boolean(json_member(start, "scaled")) ? "were" : "were not");
}

static void add_activity(struct buffer *out, json_object *start)
{
    json_object *domains = json_member(json_member(start, "energy"), "domains");
    size_t count = 0;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        json_object *domain = json_member(domains, energy_domains[d].name);
        if (!*json_text(domain, "basis") || strcmp(json_text(domain, "basis"), "none") == 0)
            continue;
        buffer_add_text(out, count++ ? ", and by " : " Where energy was divided in proportion, that was by ");
        add_member(out, "%s", domain, "basis");
        buffer_printf(out, " for %s", energy_domains[d].name);
    }
    buffer_add_text(out, count ? "." : "");
}

void methods_describe_run(struct buffer *out, json_object *start)
{
    json_object *host = json_member(start, "host");
    if (!host) {
        buffer_add_text(out, "The readings came without a record of the machine, its kernel or its settings.");
        if (json_member(start, "energy"))
            add_member(out, " Their energy was divided afterwards by sensor %s", start, "version");
        if (json_member(start, "energy") && json_member(start, "version"))
            buffer_add_text(out, add_member(out, " (commit %s)", start, "commit") ? "." : " (commit unknown).");
        add_activity(out, start);
        return;
    }
    buffer_add_text(out, "The measurements were made with sensor");
    add_member(out, " %s", start, "version");
    if (!add_member(out, " (commit %s)", start, "commit"))
        buffer_add_text(out, " (commit unknown)");
    add_member(out, ", at a period of %s ms", start, "period_ms");
    add_member(out, ", and were stored as sums over %s ms", start, "every_ms");
    buffer_add_text(out, ".");
    add_machine(out, host);
    add_settings(out, host);
    add_events(out, start);
    add_activity(out, start);
}

unsigned methods_named(const char *method)
{
    for (enum method m = 0; m < METHOD_COUNT; m++)
        if (strcmp(method, method_names[m]) == 0)
            return 1U << m;
    return strcmp(method, METHOD_MIXED_NAME) == 0 ? (1U << METHOD_COUNT) - 1 : 0;
}

void methods_describe_basis(struct buffer *out, const char *method, double baseline_watts, double error_percent)
{
    buffer_printf(out, "%s attribution", *method ? method : "unknown");
    if (!isnan(baseline_watts))
        buffer_printf(out, ", baseline %s", human_in(baseline_watts, "W").text);
    if (!isnan(error_percent))
        buffer_printf(out, ", model error %s", human_percent(error_percent).text);
}

void methods_explain_attribution(struct buffer *out, unsigned methods)
{
    if (methods >> METHOD_PROPORTIONAL & 1)
        buffer_add_text(out, " Proportional attribution takes the baseline out of the measured energy, and divides the "
                             "rest by each workload's share of the machine's activity.");
    if (methods >> METHOD_LEARNED & 1)
        buffer_add_text(out, " Learned attribution divides the measured energy by a model of power as a function of "
                             "the counters. The model error is the mean absolute percentage error of its prediction "
                             "for each socket, and not that of one workload's share.");
}
