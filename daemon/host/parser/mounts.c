#include "daemon/host/parser/mounts.h"

#include <math.h>

#include "daemon/host/parser/words.h"

/* The kernel writes a blank or a backslash as \ and three octal digits. */
static bool unescape_path(struct text text, char path[MOUNT_PATH_SIZE])
{
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (size == MOUNT_PATH_SIZE - 1)
            return false;
        const char *at = text.data + i;
        path[size++] = *at;
        if (*at == '\\' && i + 3 < text.size) {
            path[size - 1] = (char)((at[1] & 3) << 6 | (at[2] & 7) << 3 | (at[3] & 7));
            i += 3;
        }
    }
    path[size] = '\0';
    return path[0] == '/';
}

static bool parse_mount(struct text line, struct mount *mount)
{
    /* One blank parts the fields. A field may be empty, or hold control characters. */
    struct text id, parent, root, path, field, type, source;
    if (!words_take_until(&line, ' ', &id) || !words_take_number(&id, &mount->id) ||
        !words_take_until(&line, ' ', &parent) || !words_take_until(&line, ' ', &mount->device) ||
        !words_take_until(&line, ' ', &root) || !words_take_until(&line, ' ', &path))
        return false;
    do {
        if (!words_take_until(&line, ' ', &field))
            return false;
    } while (!text_equal(field, text_of("-")));
    if (!words_take_until(&line, ' ', &type) || !words_take_until(&line, ' ', &source))
        return false;

    bool is_own = text_opens_with(source, "/dev/") || text_equal(type, text_of("zfs")) ||
                  text_equal(path, text_of("/"));
    /* These are the file system's options. The mount's own say "ro" throughout a sandbox. */
    bool is_writable = text_opens_with(line, "rw");
    return is_own && is_writable && unescape_path(path, mount->path);
}

bool mounts_take(struct text *rest, struct mount *mount)
{
    for (struct text line; words_take_until(rest, '\n', &line);)
        if (parse_mount(line, mount))
            return true;
    return false;
}

void mounts_note_space(struct host_values *values, struct mount_space space)
{
    /* As df does, this calls a file system full once only root can write to it. */
    double used = fmax(space.blocks - space.free_blocks, 0);
    if (used + space.available_blocks > 0) {
        double share = used / (used + space.available_blocks);
        if (isnan(values->of[HOST_DISK_USED]) || share > values->of[HOST_DISK_USED]) {
            values->of[HOST_DISK_USED] = share;
            values->of[HOST_DISK_FREE] = space.available_blocks * space.block_bytes;
        }
    }
    if (space.inodes > 0 && space.free_inodes <= space.inodes)
        host_values_raise(values, HOST_DISK_INODES_USED,
                          (space.inodes - space.free_inodes) / space.inodes);
}
