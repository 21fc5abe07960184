/* Compares the open descriptors with their limit. */
#include <sensor/host/descriptors.h>

#include <sensor/host/own_limits.h>

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>

bool descriptors_require(size_t count, struct error *err)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t used = own_descriptor_count();
    /* Counting them takes one, too. */
    if (!used && errno == EMFILE)
        used = limit.rlim_cur;
    return used + count <= limit.rlim_cur ||
           error_set(err, STATUS_UNSUPPORTED,
                     "at least %" PRIu64 " descriptors are needed, and only %" PRIu64
                     " are allowed; raise the limit on open files (ulimit -n, LimitNOFILE)",
                     used + count, (uint64_t)limit.rlim_cur);
}
