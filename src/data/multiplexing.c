/* Tells multiplexing from the slack between a group's two times. */
#include <sensor/data/multiplexing.h>

/* A cgroup's two times can differ a little even for software events. The kernel rotates groups each millisecond at
 * best. */
enum {
    SLACK_NS = 50000,
    SLACK_DIVISOR = 1000,
};

bool times_show_multiplexing(uint64_t enabled_ns, uint64_t running_ns)
{
    if (running_ns >= enabled_ns)
        return false;
    uint64_t lack_ns = enabled_ns - running_ns;
    return !running_ns || (lack_ns > SLACK_NS && lack_ns > enabled_ns / SLACK_DIVISOR);
}

bool sum_was_multiplexed(const struct sum *sum, const struct schema *schema, size_t group)
{
    return (schema->groups[group].roles >> ROLE_TIME_RUNNING & 1) &&
           times_show_multiplexing(
               (uint64_t)sum_of_column(sum, schema, (struct column_ref){(int)group, COLUMN_TIME_ENABLED}),
               (uint64_t)sum_of_column(sum, schema, (struct column_ref){(int)group, COLUMN_TIME_RUNNING}));
}
