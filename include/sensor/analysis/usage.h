/* The few figures that people ask for first, picked out of whatever groups a run has. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/data/basis.h>
#include <sensor/data/sum.h>

/* Where each figure is in the reports of cgroups. */
struct usage_columns {
    const struct schema *schema;
    struct column_ref cpu_time;
    struct column_ref cycles;
    struct column_ref instructions;
    struct column_ref cache_misses;
    bool has_ipc;
    bool has_energy; /* attributed, and so also on `all` */
};

/* NAN stands for a figure that is not known. */
struct usage {
    double cpu_seconds;
    double ipc;
    double cache_misses;
    double joules; /* of the domains that add up to a workload's energy */
    double watts;  /* the same, each meter's over the time that it covers */
};

/* The schema outlives the result. */
struct usage_columns usage_columns_find(const struct schema *schema);
/* Of a sum that has had both the columns and the energy of its reports. */
struct usage usage_of(const struct usage_columns *columns, const struct sum *sum);

/* Adds a line such as "pkg: learned, baseline 20.1 W, model error 3.2 %", if any of the domain was divided. */
void usage_add_basis(const struct domain_basis *basis, enum domain domain, struct buffer *out);
/* The same as JSON, by domain, for the caller to own; NULL if nothing was divided. */
json_object *usage_describe_basis(const struct basis *all);
/* A number with six decimals, likewise; NULL for NAN. */
json_object *usage_describe_figure(double value);

/*
 * What people call a target: "namespace/pod/container", a name from its metadata, or its name in reports. For the
 * caller to free; or NULL.
 */
char *workload_name(const struct target *target);
