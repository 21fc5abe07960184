/* Refuses export in a build without mongo-c-driver. */
#include <sensor/recording/export.h>

#ifndef SENSOR_WITH_MONGODB

bool export_run(const struct export_request *request, struct export_progress *progress, struct error *err)
{
    (void)request;
    (void)progress;
    return error_set(err, STATUS_UNSUPPORTED, "this build leaves MongoDB out; build with -DSENSOR_WITH_MONGODB=ON");
}

#endif
