/* JSON and flags as one validated, immutable value. Comments give each member's key and default. */
#pragma once

#include <sensor/config/fields.h>
#include <sensor/config/meter_types.h>
#include <sensor/config/output_types.h>
#include <sensor/data/domain.h>
#include <sensor/data/metadata.h>

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

struct rule_set;
struct selection;

struct group_config {
    char *name;
    bool system;             /* under `system`, not `container` */
    bool one_cpu_per_socket; /* monitoring_type */
    bool automatic;          /* "events": "auto" */
    struct strings events;   /* empty when automatic */
};

/* rotate; 0 is no limit. */
struct rotation_config {
    uint64_t every_ms;        /* every */
    uint64_t size_bytes;      /* size */
    uint64_t keep_size_bytes; /* keep_size */
    uint64_t keep_for_ms;     /* keep_for */
    bool compress;            /* compress: "zstd" or "none" */
};

static inline bool rotation_is_set(const struct rotation_config *rotation)
{
    return rotation->every_ms || rotation->size_bytes || rotation->keep_size_bytes || rotation->keep_for_ms;
}

/* spool */
struct spool_config {
    char *path;              /* path: the SQLite file; NULL for no spool */
    uint64_t max_size_bytes; /* max_size: 1G */
};

struct output_config {
    enum output_type type;
    char *label;                     /* for logs and metrics: unique, and free of secrets */
    uint64_t queue_size_bytes;       /* queue_size: 0 for the default */
    uint64_t every_ms;               /* every: 0 for each tick as it is */
    bool withhold_irregular_ticks;   /* withhold_irregular_ticks: false */
    struct spool_config spool;       /* any type but null */
    char *path;                      /* csv: directory; jsonl: path; socket: a Unix socket's path, or NULL */
    struct rotation_config rotation; /* csv and jsonl */
    char *uri;                       /* socket: the bare host, with no scheme or brackets; mongodb: a secret */
    unsigned port;                   /* socket */
    char *database;                  /* mongodb */
    char *collection;                /* mongodb */
};

/* names: where runtimes and the kubelet keep their files. An empty list means the usual places. */
struct names_config {
    bool enabled;              /* enabled: true */
    char *root;                /* root: put in front of the usual places, for a host mounted in a container; "" */
    struct strings docker;     /* docker: data roots */
    struct strings containers; /* containers: storage roots of Podman and CRI-O */
    struct strings containerd; /* containerd: state directories */
    struct strings kubelet;    /* kubelet: log directories */
    struct strings libvirt;    /* libvirt: state directories */
};

/* kubernetes */
struct kubernetes_config {
    bool watch_pods;  /* watch_pods: false */
    char *node_name;  /* node_name: the sensor's name */
    char *api_server; /* api_server: NULL for the in-cluster one, from the environment */
    char *token_file; /* token_file: the service account's */
    char *ca_file;    /* ca_file: the service account's */
};

/* limits; 0 means: take it from the rlimit and the sensor's own cgroup. */
struct limits_config {
    uint64_t targets;      /* targets */
    uint64_t memory_bytes; /* memory */
};

enum {
    MAX_TOTALS = 16
};

/* One item of http.totals_by. */
struct total_config {
    char *name;            /* its keys, with commas between them */
    struct strings keys;   /* of metadata */
    struct strings labels; /* each key as Prometheus can spell it */
};

/* http */
struct http_config {
    bool enabled;           /* the key is there, and is not false */
    char *address;          /* address: 127.0.0.1 */
    unsigned port;          /* port: 9779 */
    uint64_t max_series;    /* max_series: 20000 */
    uint64_t keep_ended_ms; /* keep_ended: 2m */
    bool kepler;            /* kepler: false */
    size_t total_count;
    struct total_config totals[MAX_TOTALS]; /* totals_by */
};

/* control */
struct control_config {
    bool enabled; /* false */
    char *path;   /* NULL for the usual place */
};

enum attribution_method {
    ATTRIBUTION_LEARNED,
    ATTRIBUTION_PROPORTIONAL,
};

/* One member of idle_watts, such as "pkg": 21.5 for the node, or "pkg": [10.5, 11] by socket. */
struct idle_power {
    bool by_socket;
    size_t count; /* 0 if it is not set */
    uint64_t *power_uw;
};

/* One item of meters. */
struct meter_config {
    enum meter_type_id type;
    char *path;          /* path: NULL */
    uint64_t timeout_ms; /* timeout: 0 for 10s */
};

struct meters_config {
    bool only_listed; /* it is a list without "auto" */
    bool only_tried;  /* set by `sensor check`, which must take nothing from a running sensor */
    size_t count;
    struct meter_config *listed;
};

enum backend {
    BACKEND_PERF,
    BACKEND_BPF,
    BACKEND_AUTO,
};

enum energy_mode {
    ENERGY_OFF,
    ENERGY_ON,
    ENERGY_WHERE_POSSIBLE, /* "auto": the default when the user names no group */
};

struct config {
    atomic_uint references;
    bool is_capture;   /* it runs beside a daemon, whose files it only reads and whose PMU and memory it shares */
    char *file;        /* NULL without one */
    json_object *json; /* the file with the flags applied and variables expanded; holds secrets */

    char *name;            /* name: the host name */
    unsigned verbose;      /* verbose */
    uint64_t period_ms;    /* frequency: 1000 */
    uint64_t rescan_ms;    /* cgroup-discovery-interval: 5000 */
    uint64_t duration_ms;  /* duration: 0 for no end */
    char *cgroup_basepath; /* cgroup_basepath: NULL */
    char *sysfs_root;      /* sysfs_root: /sys */
    enum backend backend;  /* backend: perf */
    unsigned workers;      /* workers: 0 to go by the number of CPUs */

    /* With no group named: automatic rapl and msr on the system and core on containers, each where it exists. */
    bool default_groups;
    size_t group_count;
    struct group_config *groups;
    bool scale_multiplexed; /* scale_multiplexed: false */
    bool omit_idle_cpus;    /* omit_idle_cpus: false */
    bool sum_per_socket;    /* sum_per_socket: false */

    enum energy_mode energy;              /* energy */
    struct meters_config meters;          /* meters: "auto" */
    struct idle_power idle[DOMAIN_COUNT]; /* idle_watts */
    enum attribution_method attribution;  /* attribution: learned */
    char *model_path;                     /* model: NULL */
    char *model_state_path;               /* model_state: NULL */

    /* These change on reload. */
    struct rule_set *rules;            /* rules, rules_directory, builtin_rules */
    char *rules_directory;             /* or NULL */
    struct selection *selection;       /* select */
    bool rest_of_machine;              /* rest_of_machine: false */
    char *target_name;                 /* target_name: like "{namespace}/{pod_name}/{container_name}"; NULL */
    struct strings report_labels;      /* report_labels: the keys, or globs, that reports carry */
    struct strings report_annotations; /* report_annotations */

    struct metadata labels; /* labels and --label, for every report; keys already start with "label_" */
    struct names_config names;
    struct kubernetes_config kubernetes;
    struct limits_config limits;
    struct http_config http;
    struct control_config control;

    bool default_output; /* the user named none: CSV in ./sensor-data */
    size_t output_count;
    struct output_config *outputs;
};

/* A flag that one command takes beside the common ones. */
struct command_flag {
    const char *name;   /* without its dashes */
    bool *given;        /* set when it is there; or NULL */
    const char **value; /* NULL if it takes none */
};

/* A command line, split. It points into argv. */
struct arguments {
    bool help;    /* -h, --help */
    bool version; /* --version */
    const char *config_file;
    json_object *overrides; /* what the other common flags say */
    size_t operand_count;
    char **operands;
    char **command; /* what follows "--", ending in NULL; or NULL */

    bool wants_energy; /* set by a command for which "energy" is "auto" by default, even with groups named */
    /* Set by `sensor capture`: it takes the place of the file's outputs, port and control socket. */
    const char *capture_directory;
};

/* Takes every common flag, and skips `argv[0]`. The result is cleared by the caller, also on failure. Not for two
 * threads. */
bool arguments_parse(int argc, char **argv, const struct command_flag *flags, size_t flag_count,
                     struct arguments *arguments, struct error *err);
void arguments_clear(struct arguments *arguments);

/* Reads the file anew, applies the flags and validates. It does not look at the machine. One reference, or NULL. */
struct config *config_load(const struct arguments *arguments, struct error *err);

/* A parsed command line and the config that it names. Starts zeroed. */
struct invocation {
    struct arguments arguments;
    struct config *config;
};

/* Any thread may take a reference, and read the config through it. Returns `config`. */
struct config *config_ref(struct config *config);
/* Accepts NULL. */
void config_unref(struct config *config);

/* Whether a run counts cgroups, and not only the whole machine. */
bool config_has_targets(const struct config *config);
/* The config for runs.jsonl, without secrets. The caller owns it; NULL when memory ran out. */
json_object *config_describe(const struct config *config);
/* Adds the keys that differ and take effect only on a restart to `keys`. False when memory ran out. */
bool config_restart_keys(const struct config *running, const struct config *loaded, struct strings *keys);
/* Drops the capabilities that this config does not need: before any thread starts, and after a command is forked. */
bool config_drop_privileges(const struct config *config, bool runs_command, bool reads_descriptors, struct error *err);
