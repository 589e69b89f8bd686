#include "daemon/archive/volume.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define MAX_CONTENTS_BYTES (1u << 30)

bool volume_read(struct volume *volume, void *into, size_t size, uint64_t offset)
{
    if (pread(volume->descriptor, into, size, (off_t)offset) == (ssize_t)size)
        return true;
    volume->is_damaged = true;
    return false;
}

static Piece__Contents *read_contents(struct volume *volume)
{
    struct volume_end end;
    uint64_t before_end = volume_size(volume) - sizeof end;
    if (volume_size(volume) < sizeof end || !volume_read(volume, &end, sizeof end, before_end))
        return NULL;
    uint64_t size = le64toh(end.contents_size);
    if (size > size_min(before_end, MAX_CONTENTS_BYTES))
        return NULL;
    uint8_t *bytes = must_alloc(size);
    bool is_whole = volume_read(volume, bytes, size, before_end - size) &&
                    XXH3_64bits(bytes, size) == le64toh(end.contents_checksum);
    Piece__Contents *contents = is_whole ? piece__contents__unpack(NULL, size, bytes) : NULL;
    free(bytes);
    return contents;
}

struct volume *volume_open(const char *path, uint64_t digest, struct error *error)
{
    struct stat opened;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0 || fstat(descriptor, &opened) != 0) {
        error_format(error, REASON(FAILED), "open %s: %s", path, strerror(errno));
        if (descriptor >= 0)
            close(descriptor);
        return NULL;
    }
    posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM); /* its readers know how much they need */
    struct volume *volume = must_alloc(sizeof *volume);
    *volume =
        (struct volume){1, false, digest, must_copy_string(path), descriptor, .opened = opened};
    volume->contents = read_contents(volume);
    volume->is_damaged = !volume->contents;
    if (!volume->contents)
        return volume;
    volume->first_keys = must_alloc(volume->contents->n_offsets * sizeof *volume->first_keys);
    const char *keys = (const char *)volume->contents->first_keys.data;
    for (size_t i = 0; i < volume->contents->n_offsets; i++)
        volume->first_keys[i] = keys_next(&keys).data;
    return volume;
}

struct volume *volume_hold(struct volume *volume)
{
    volume->holders++;
    return volume;
}

void volume_release(struct volume *volume)
{
    if (!volume || --volume->holders > 0)
        return;
    close(volume->descriptor);
    message_free(volume->contents);
    free(volume->first_keys);
    free(volume->path);
    free(volume);
}

bool volume_has_changed(const struct volume *volume)
{
    struct stat now;
    const struct stat *then = &volume->opened;
    return stat(volume->path, &now) != 0 || now.st_ino != then->st_ino ||
           now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}

/* What is scanned is dropped from the page cache, where it would push out the host's own files. */
struct text volume_scan_next(struct volume_scan *scan, struct volume *volume)
{
    if (!scan->hash) {
        scan->hash = must_alloc_aligned(sizeof *scan->hash);
        XXH3_INITSTATE(scan->hash);
        XXH3_64bits_reset(scan->hash);
        scan->slice = must_alloc(VOLUME_SLICE_BYTES);
    }
    size_t size = size_min(volume_size(volume) - scan->offset, VOLUME_SLICE_BYTES);
    if (!volume_read(volume, scan->slice, size, scan->offset))
        memset(scan->slice, 0, size);
    if (size > 0)
        posix_fadvise(volume->descriptor, (off_t)scan->offset, (off_t)size, POSIX_FADV_DONTNEED);
    XXH3_64bits_update(scan->hash, scan->slice, size);
    scan->offset += size;
    if (size == 0 && XXH3_64bits_digest(scan->hash) != volume->digest)
        volume->is_damaged = true;
    return (struct text){scan->slice, size};
}

void volume_scan_free(struct volume_scan *scan)
{
    free(scan->hash);
    free(scan->slice);
    *scan = (struct volume_scan){0};
}
