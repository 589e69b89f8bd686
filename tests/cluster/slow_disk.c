/* Preloaded into a node, so that each sync takes the seconds that the file SLOW_DISK holds. A sync
 * that waits goes on as soon as that file is removed. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double delay_seconds(void)
{
    const char *path = getenv("SLOW_DISK");
    int descriptor = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return 0;
    char text[32] = "";
    ssize_t size = read(descriptor, text, sizeof text - 1);
    close(descriptor);
    return size > 0 ? strtod(text, NULL) : 0;
}

static double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int sync_slowly(long call, int descriptor)
{
    for (double began = now_seconds(); now_seconds() - began < delay_seconds();)
        usleep(20000);
    return (int)syscall(call, descriptor);
}

int fsync(int fd)
{
    return sync_slowly(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return sync_slowly(SYS_fdatasync, fildes);
}
