/* Refuses the pod watch in a build that leaves it out. */
#include "discovery/kubernetes/pods.h"

#ifndef SENSOR_WITH_KUBERNETES

struct pods *pods_start(UNUSED const struct kubernetes_config *config, UNUSED pods_listener *listener,
                        UNUSED void *context, struct error *err)
{
    error_format(err, STATUS_UNSUPPORTED,
                 "this sensor was built without the pod watch; build it with -DSENSOR_WITH_KUBERNETES=ON, or set "
                 "kubernetes.watch_pods to false");
    return NULL;
}

void pods_stop(UNUSED struct pods *pods)
{
}

bool pods_listed(UNUSED struct pods *pods)
{
    return false;
}

bool pods_find(UNUSED struct pods *pods, UNUSED const struct names_query *query, UNUSED uint64_t *revision,
               UNUSED struct metadata *found)
{
    return false;
}

#endif
