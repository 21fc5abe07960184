/* Where this machine keeps an event of a cgroup file, and how to read it there. */
#pragma once

#include "sources/plan.h"

#include <sensor/data/cgroup_events.h>

enum file_layout {
    LAYOUT_NUMBER,       /* "123" */
    LAYOUT_KEYS,         /* lines of "KEY 123" */
    LAYOUT_PRESSURE,     /* lines of "KEY avg10=0.00 ... total=123" */
    LAYOUT_DEVICES,      /* lines of "8:0 KEY=123 ..." */
    LAYOUT_DEVICE_LINES, /* lines of "8:0 KEY 123" */
};

struct probe {
    const struct cgroup_event *event;
    bool is_level;
    bool on_v1;
    bool in_sibling;     /* of the hierarchy in which targets are found */
    char controller[16]; /* that a cgroup needs for it; "" for none */
    char file[48];
    const char *key; /* "" for none */
    enum file_layout layout;
    uint64_t multiplier; /* with the divisor, from the file's unit to the event's */
    uint64_t divisor;
    char *base; /* the directory that stands for the base path */
    char *top;  /* and the one for the whole machine */
};

/* Fails, with the remedy, if this machine has the event for no cgroup. Cleared by the caller, also after a failure. */
bool probe_init(struct probe *probe, const struct cgroup_event *event, const struct hierarchy *hierarchy,
                struct error *err);
void probe_clear(struct probe *probe);
/* This process's cgroup in the probe's hierarchy, to free. NULL unless that is a sibling. */
char *probe_own_directory(const struct probe *probe);

/* The value in the text of its file, in the event's unit. False if the text lacks it. */
bool probe_parse(const struct probe *probe, const char *text, uint64_t *value);
/* Says why a target, or the machine, lacks it. `cause` is an errno value, with ENOENT for a missing key too. */
void probe_explain(const struct probe *probe, const struct target *target, int cause, struct error *err);

/* As event_resolve(). */
bool cgroup_event_resolve(const struct cgroup_event *known, struct event *event, struct error *err);
/* For a name that is no event: fills `err` and returns true if it starts with one of the files. */
bool cgroup_event_explain_unknown(const char *name, struct error *err);
