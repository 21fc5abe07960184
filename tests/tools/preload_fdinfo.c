/* Preloaded into the sensor, it serves the file $FDINFO/PID-FD, if there is one, for /proc/PID/fdinfo/FD. */
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int serve(int directory, const char *path, int flags, va_list rest)
{
    unsigned mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, unsigned) : 0;
    int fd = (int)syscall(SYS_openat, directory, path, flags, mode);
    if (fd < 0 || strncmp(path, "fdinfo/", strlen("fdinfo/")) != 0)
        return fd;
    char name[PATH_MAX];
    char process[64] = "";
    snprintf(name, sizeof name, "/proc/self/fd/%d", directory);
    if (readlink(name, process, sizeof process - 1) < 0)
        return fd;
    snprintf(name, sizeof name, "%s/%s-%s", getenv("FDINFO"), basename(process), basename(path));
    int written = (int)syscall(SYS_openat, AT_FDCWD, name, flags, 0);
    if (written < 0)
        return fd;
    close(fd);
    return written;
}

int openat(int fd, const char *file, int oflag, ...)
{
    va_list rest;
    va_start(rest, oflag);
    int opened = serve(fd, file, oflag, rest);
    va_end(rest);
    return opened;
}
