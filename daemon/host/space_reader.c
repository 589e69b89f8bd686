/* The reader of the file systems' free space. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "daemon/host/parser/mounts.h"
#include "daemon/host/reader.h"

#define MOUNTINFO "/proc/self/mountinfo"

struct space_state {
    VEC(struct text) measured; /* the devices of this reading, so far */
};

static bool is_measured(const struct space_state *state, struct text device)
{
    for (size_t i = 0; i < state->measured.count; i++)
        if (text_equal(state->measured.at[i], device))
            return true;
    return false;
}

/* Whether the path leads to that mount, and not to one that covers it, as a sandbox's do. A kernel
 * before 5.8 cannot tell. */
static bool is_visible(const struct mount *mount)
{
    struct statx facts;
    int flags = AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    return statx(AT_FDCWD, mount->path, flags, STATX_MNT_ID, &facts) == 0 &&
           (!(facts.stx_mask & STATX_MNT_ID) || facts.stx_mnt_id == mount->id);
}

static bool measure(struct reader *reader, const struct mount *mount)
{
    reader_announce(reader, mount->path);
    struct statvfs size;
    if (!is_visible(mount))
        return false;
    if (statvfs(mount->path, &size) != 0) {
        if (errno != EACCES && errno != ENOENT)
            reader_complain(reader, mount->path, strerror(errno));
        return false;
    }
    mounts_note_space(&reader->report.values,
                      (struct mount_space){(double)size.f_frsize, (double)size.f_blocks,
                                           (double)size.f_bfree, (double)size.f_bavail,
                                           (double)size.f_files, (double)size.f_ffree});
    return true;
}

static void read_space(struct reader *reader)
{
    struct space_state *state = reader->state;
    struct text rest;
    if (!reader_read(reader, MOUNTINFO, READER_MAX_FILE_BYTES, &rest)) {
        reader_complain(reader, MOUNTINFO, strerror(errno));
        return;
    }
    state->measured.count = 0;
    for (struct mount mount; mounts_take(&rest, &mount);)
        if (!is_measured(state, mount.device) && measure(reader, &mount))
            vec_push(&state->measured, mount.device);
}

const struct reader_kind host_space_reader = {"space", read_space, sizeof(struct space_state),
                                              true};
