/* Tells from a config which privileges its run needs. */
#include <sensor/config/config.h>

#include <sensor/host/privileges.h>

#include <string.h>

enum {
    FIRST_FREE_PORT = 1024
};

static bool writes_foreign_files(const struct output_config *output)
{
    if (output->spool.path && privileges_path_is_foreign(output->spool.path))
        return true;
    if (!output->path || (output->type == OUTPUT_JSONL && strcmp(output->path, "-") == 0))
        return false;
    /* A Unix socket is made anew, by its listener, at any time. */
    return output->type == OUTPUT_SOCKET || privileges_path_is_foreign(output->path);
}

bool config_drop_privileges(const struct config *config, bool runs_command, bool reads_descriptors, struct error *err)
{
    struct privilege_needs needs = {
        .bpf = config->backend != BACKEND_PERF,
        .foreign_writes = runs_command, /* to remove its cgroup and write its totals */
        .low_port = config->http.enabled && config->http.port < FIRST_FREE_PORT,
        .signals = runs_command,
        .foreign_descriptors = reads_descriptors,
    };
    for (size_t i = 0; i < config->output_count; i++)
        needs.foreign_writes |= writes_foreign_files(&config->outputs[i]);
    return privileges_drop(&needs, err);
}
