#include "tests/unit/store/disk.h"

#include <errno.h>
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
    bool no_room =
        disk.full && fstat(descriptor, &file) == 0 && offset + (off64_t)size > file.st_size;
    return fails(no_room, ENOSPC) ? -1 : syscall(SYS_pwrite64, descriptor, data, size, offset);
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
