/* `sensor top`: keys, the terminal, and the newest tick. */
#include "commands.h"

#include <sensor/analysis/table.h>
#include <sensor/analysis/top_view.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/log.h>
#include <sensor/daemon/session.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <termios.h>

/* The alternate screen, with no cursor and no wrapping of lines. */
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"

enum {
    TITLE_ROW = 2
};

static const char help[] = "Usage: sensor top [-c FILE] [--sort COLUMN] [--duration 30s]\n"
                           "\n"
                           "Shows a live table of workloads, and writes to no output. The first letter of a column\n"
                           "sorts by it, r reverses, and q quits. Without a terminal it prints a table for each tick.\n"
                           "\n"
                           "      --sort COLUMN   name, cpu (the default), ipc, misses or watts\n";

/* The output's thread draws new ticks, and the main thread draws again after keys and resizes. */
struct top {
    pthread_mutex_t lock;
    struct top_view view;
    bool sort_given;
    struct tick *tick;
    bool on_terminal;
    bool on_screen;
    bool reader_left;
};

static void add_keys(const struct top_view *view, struct buffer *out)
{
    buffer_add_text(out, "sort:");
    for (enum top_column c = 0; c < TOP_COLUMN_COUNT; c++)
        if (top_view_has(view, c))
            buffer_printf(out, " [%c]%s", top_column_names[c][0], top_column_names[c] + 1);
    buffer_add_text(out, "  [r]everse  [q]uit");
}

static void add_row(const struct top_view *view, size_t row, const char *text, struct buffer *out)
{
    buffer_printf(out, "\033[%zuH\033[2K%s%.*s\033[m", row, row == TITLE_ROW ? "\033[7m" : "",
                  (int)words_that_fit(text, view->width), text);
}

static void draw(struct top *top)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    top->view.width = size.ws_col ? size.ws_col : 80;
    top->view.height = MAX(2, size.ws_row ? size.ws_row : 24) - 1U;

    auto_buffer struct buffer page = {0};
    if (top->tick)
        top_view_render(&top->view, top->tick, &page);
    else
        buffer_add_text(&page, "waiting for the first tick\n");
    auto_buffer struct buffer out = {0};
    char *rest = (char *)buffer_text(&page);
    for (size_t row = 1; row <= top->view.height; row++) {
        const char *line = rest ? strsep(&rest, "\n") : "";
        add_row(&top->view, row, line, &out);
    }
    auto_buffer struct buffer keys = {0};
    add_keys(&top->view, &keys);
    if (buffer_text(&keys))
        add_row(&top->view, top->view.height + 1, keys.data, &out);
    file_write_all(STDOUT_FILENO, out.data, out.length);
}

static void *top_open(const struct sink_setup *setup, struct error *err)
{
    struct top *top = setup->context;
    top->view.health = setup->health;
    top->view.columns = usage_columns_find(setup->schema);
    if (top->view.sort == TOP_CPU && !top_view_has(&top->view, TOP_CPU) && !top->sort_given)
        top->view.sort = TOP_NAME; /* only cgroup files are read */
    if (top_view_has(&top->view, top->view.sort))
        return top;
    error_set(err, STATUS_UNSUPPORTED, "cannot sort by %s: that is not counted here; see `sensor check`",
              top_column_names[top->view.sort]);
    return NULL;
}

static enum sink_result print_plain(struct top *top, const struct tick *tick, struct error *err)
{
    auto_buffer struct buffer out = {0};
    top_view_meet(&top->view, tick);
    top_view_render(&top->view, tick, &out);
    buffer_add_char(&out, '\n');
    if (top->reader_left || file_write_all(STDOUT_FILENO, out.data, out.length))
        return SINK_DONE;
    if (errno != EPIPE) {
        error_set_errno(err, STATUS_FAILED, "cannot write the table");
        return SINK_FATAL;
    }
    /* As in `sensor top | head`. */
    top->reader_left = true;
    kill(getpid(), SIGTERM);
    return SINK_DONE;
}

static enum sink_result top_write_tick(void *sink, const struct tick *tick, struct error *err)
{
    struct top *top = sink;
    if (!top->on_terminal)
        return print_plain(top, tick, err);
    pthread_mutex_lock(&top->lock);
    top_view_meet(&top->view, tick);
    tick_unref(top->tick);
    top->tick = tick_ref((struct tick *)tick);
    if (top->on_screen)
        draw(top);
    pthread_mutex_unlock(&top->lock);
    return SINK_DONE;
}

static void top_close(void *sink)
{
    tick_unref(((struct top *)sink)->tick);
}

static const struct sink_ops top_sink = {.open = top_open, .write_tick = top_write_tick, .close = top_close};

/* 0 if there is none. */
static char read_key(enum session_event event, struct session_wait *wait)
{
    char key = 0;
    if (event == SESSION_INPUT && read(STDIN_FILENO, &key, 1) != 1)
        wait->input_fd = -1;
    return key;
}

/* False to quit. */
static bool take_key(struct top_view *view, char key)
{
    if (key == 'r')
        view->reversed = !view->reversed;
    for (enum top_column c = 0; c < TOP_COLUMN_COUNT; c++) {
        if (key == top_column_names[c][0] && top_view_has(view, c)) {
            view->sort = c;
            view->reversed = false;
        }
    }
    return key != 'q';
}

static void show_on_terminal(struct top *top, struct session *session)
{
    struct termios before;
    bool has_keys = tcgetattr(STDIN_FILENO, &before) == 0;
    if (has_keys) {
        struct termios raw = before;
        raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        /* Neither would give the terminal back. */
        raw.c_cc[VSUSP] = raw.c_cc[VQUIT] = _POSIX_VDISABLE;
        raw.c_cc[VMIN] = 1;
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
    if (isatty(STDERR_FILENO))
        log_set_level(LOG_LEVEL_ERROR);
    file_write_all(STDOUT_FILENO, ENTER_SCREEN, strlen(ENTER_SCREEN));

    struct session_wait wait = {.input_fd = has_keys ? STDIN_FILENO : -1, .deadline_ns = INT64_MAX};
    enum session_event event = SESSION_DEADLINE;
    for (bool going = true; going;) {
        char key = read_key(event, &wait);
        pthread_mutex_lock(&top->lock);
        going = !session_is_over(event, &wait) && take_key(&top->view, key);
        top->on_screen = going;
        if (going)
            draw(top);
        pthread_mutex_unlock(&top->lock);
        if (going)
            event = session_next(session, &wait);
    }
    file_write_all(STDOUT_FILENO, LEAVE_SCREEN, strlen(LEAVE_SCREEN));
    if (has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &before);
}

static bool choose_sort(struct top_view *view, const char *name, struct error *err)
{
    auto_json json_object *value = json_object_new_string(name);
    unsigned index = 0;
    if (!field_choice(value, top_column_names, &index, err))
        return error_wrap(err, "--sort");
    view->sort = index;
    return true;
}

int command_top(int argc, char **argv)
{
    const char *sort = top_column_names[TOP_CPU];
    const struct command_flag flags[] = {{"sort", NULL, &sort}};
    static const struct flag_advice advice[] = {
        {FLAGS_OUTPUT | FLAGS_PORT | FLAGS_LABEL, "top records nothing; to record, run `sensor` without a command"},
        {0},
    };
    const struct command_syntax syntax = {help,
                                          flags,
                                          COUNT_OF(flags),
                                          .estimates = true,
                                          .common = FLAGS_ALL & ~(FLAGS_OUTPUT | FLAGS_PORT | FLAGS_LABEL),
                                          .advice = advice};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_begin(&invocation, argc, argv, &syntax, &status))
        return status;

    /* Static, because an output that is stuck on a full pipe is left running until the process exits. */
    static struct top top = {.lock = PTHREAD_MUTEX_INITIALIZER};
    const char *terminal = getenv("TERM");
    top.on_terminal = isatty(STDOUT_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
    struct error err;
    top.sort_given = sort != top_column_names[TOP_CPU];
    if (!choose_sort(&top.view, sort, &err))
        return log_failure(&err);
    if (!config_has_targets(invocation.config)) {
        error_set(&err, STATUS_INVALID, "workloads are counted by container groups, and the config has none");
        return log_failure(&err);
    }
    struct session_options options = {
        .without_outputs = true, .ends_on_hangup = true, .consumer = &top_sink, .consumer_context = &top};
    struct session *session = session_start(&invocation, &options, &err);
    if (!session)
        return log_failure(&err);
    if (top.on_terminal)
        show_on_terminal(&top, session);
    else
        session_run(session);
    return session_stop(session);
}
