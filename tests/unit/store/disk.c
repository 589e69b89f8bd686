#include "tests/unit/store/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

struct disk disk;

static bool fails(bool always, int cause)
{
    if (!always && !(disk.fault_in > 0 && --disk.fault_in == 0))
        return false;
    disk.faults++;
    errno = cause;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
EXPORTED ssize_t pwrite64(int descriptor, const void *data, size_t size, off64_t offset)
{
    disk.writes++;
    if (disk.write_us)
        usleep((unsigned)disk.write_us);
    struct stat file;
    bool no_space =
        disk.full && fstat(descriptor, &file) == 0 && offset + (off64_t)size > file.st_size;
    return fails(no_space, ENOSPC) ? -1 : syscall(SYS_pwrite64, descriptor, data, size, offset);
}

EXPORTED ssize_t pwrite(int descriptor, const void *data, size_t size, off_t offset)
{
    errno = disk.mark_fails ? EIO : errno;
    return disk.mark_fails ? -1 : pwrite64(descriptor, data, size, offset);
}

EXPORTED ssize_t pread64(int descriptor, void *data, size_t size, off64_t offset)
{
    if (disk.read_fault_in == 0 || --disk.read_fault_in > 0)
        return syscall(SYS_pread64, descriptor, data, size, offset);
    fails(true, EIO);
    return -1;
}

EXPORTED ssize_t pread(int descriptor, void *data, size_t size, off_t offset)
{
    return pread64(descriptor, data, size, offset);
}

EXPORTED int fcntl64(int descriptor, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (disk.lock_error == 0 || (command != F_SETLK && command != F_GETLK))
        return (int)syscall(SYS_fcntl, descriptor, command, argument);
    errno = disk.lock_error;
    return -1;
}

/* No test cuts the power, so none needs to wait for the real one. */
EXPORTED int fdatasync(int descriptor)
{
    (void)descriptor;
    disk.syncs++;
    return fails(disk.sync_fails, EIO) ? -1 : 0;
}

EXPORTED int fsync(int descriptor)
{
    return fdatasync(descriptor);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
