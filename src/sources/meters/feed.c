/* The node's power as a wattmeter tells it, in lines of WATTS or of UNIX_TIME WATTS. */
#include "feed_lines.h"
#include "guard.h"
#include "meter_type.h"
#include "sources/planning/planner.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>

#include <fcntl.h>
#include <math.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define SPACE " \t\r"
/* Far over the guard's bound, and within 64 bits as microwatts. */
#define MOST_WATTS 1e13

struct feed {
    struct feed_lines lines;
    double timeout_s;
    double latest_s; /* the time of the last line that had one */
};

static void close_feed(void *state)
{
    struct feed *feed = state;
    feed_lines_close(&feed->lines);
    free(feed->lines.path);
    free(feed);
}

static bool find_meter(struct meter_search *search, struct error *err)
{
    const char *path = search->config->path;
    struct stat status;
    if (search->plan->config->is_capture && (stat(path, &status) < 0 || !S_ISREG(status.st_mode))) {
        plan_note(search->plan, LOG_LEVEL_WARNING,
                  "the capture leaves out the feed %s, and so the node's energy: it can share only a plain file with "
                  "the daemon, since a FIFO gives each line to one reader",
                  path);
        return true;
    }
    if (stat(path, &status) < 0 || faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) < 0) {
        error_format_errno(err, STATUS_UNSUPPORTED, "cannot read %s", path);
        return error_advise(err,
                            "make it with `mkfifo` or `touch`, and let the sensor read it; its writer may come later");
    }
    if (!S_ISFIFO(status.st_mode) && !S_ISREG(status.st_mode))
        return error_set(err, STATUS_UNSUPPORTED,
                         "%s is neither a FIFO nor a file; make one with `mkfifo`, and write the watts to it", path);
    struct feed *feed = allocate(sizeof *feed, err);
    if (!feed || !(feed->lines.path = strdup(path))) {
        free(feed);
        return error_no_memory(err);
    }
    feed->lines.fifo = feed->lines.claim = -1;
    feed->lines.spares_fifo = search->plan->config->meters.only_tried;
    feed->timeout_s = (double)meter_timeout_ns(search->config) / NS_PER_S;
    struct found_meter meter = {.domain = DOMAIN_NODE, .kind = METER_POWER, .state = feed};
    snprintf(meter.name, sizeof meter.name, "%s", path);
    return meter_search_add(search, meter, err);
}

/* Returns how many numbers the line has, or -1 if it has more than two, or anything else. */
static int parse(const char *line, double numbers[2])
{
    if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        line += strlen(BYTE_ORDER_MARK);
    int count = 0;
    for (; *(line += strspn(line, SPACE)); count++) {
        char *end;
        double number = strtod(line, &end);
        size_t length = strcspn(line, SPACE);
        if (count == 2 || end != line + length || strspn(line, "0123456789.eE+-") != length || !isfinite(number) ||
            number < 0)
            return -1;
        numbers[count] = number;
        line = end;
    }
    return count;
}

static const char *explain_malformed(const char *line)
{
    if (strchr(line, ','))
        return "has a comma; write decimals with a point, as LC_ALL=C does, and a space after a time";
    if (strpbrk(line, "Ww"))
        return "is not WATTS or UNIX_TIME WATTS; write the number without a unit, such as 182.5";
    return "is not WATTS or UNIX_TIME WATTS, such as 182.5";
}

/* Why a line of this age cannot be used, or NULL. */
static const char *judge_time(const struct feed *feed, double time_s, double age_s, bool stated)
{
    if (age_s > feed->timeout_s)
        return "is older than the timeout; check the writer's clock";
    if (-age_s > feed->timeout_s)
        return "is from the future; its time must be in seconds since 1970";
    /* Unless the clock has been set back since. */
    if (stated && time_s < feed->latest_s && feed->latest_s <= time_s + age_s)
        return "is older than the line before it";
    return NULL;
}

/* Takes one line. One that is a little ahead of the clock waits for its time. */
static bool read_meter(void *state, struct meter_value *value, struct error *err)
{
    struct feed *feed = state;
    value->none = true;
    struct feed_lines *lines = &feed->lines;
    const char *line;
    if (!feed_lines_peek(lines, &line, err))
        return false;
    if (!line) {
        value->again_ns = lines->again_ns;
        value->wait_fd = lines->wait_fd;
        return true;
    }
    double numbers[2] = {0};
    int count = parse(line, numbers);
    int64_t now_ns = value->again_ns = clock_monotonic_ns();
    double time_s = count == 2 ? numbers[0] : (double)lines->written_ns / NS_PER_S;
    double age_s = (double)clock_wall_ns() / NS_PER_S - time_s;
    const char *fault = count < 0 ? explain_malformed(line) : judge_time(feed, time_s, age_s, count == 2);
    if (count == 2 && !fault && age_s < 0) {
        value->again_ns -= (int64_t)(age_s * NS_PER_S);
        return true;
    }
    bool is_history = lines->from_before && count > 0 && age_s > 0;
    if (count && fault && !is_history) {
        auto_free char *text = text_printable(line);
        error_format(value->skipped, STATUS_INVALID, "\"%s\" in %s %s", text ? text : "", lines->path, fault);
    }
    feed_lines_pop(lines);
    if (!count || fault)
        return true;
    if (count == 2)
        feed->latest_s = time_s;
    value->none = false;
    value->value = (uint64_t)round(fmin(numbers[count - 1], MOST_WATTS) * MICRO_PER_UNIT);
    value->at_ns = now_ns - (int64_t)(age_s * NS_PER_S);
    return true;
}

const struct meter_type feed_meter = {find_meter, read_meter, close_feed};
