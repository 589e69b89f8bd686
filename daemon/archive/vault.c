#include "daemon/archive/vault.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/store/folder.h"

void vault_init(struct vault *vault, const char *store_path)
{
    *vault = (struct vault){.path = store_path ? path_join(store_path, ARCHIVE_FOLDER) : NULL};
    pthread_mutex_init(&vault->lock, NULL);
}

void vault_free(struct vault *vault)
{
    for (size_t i = 0; i < vault->volumes.count; i++)
        volume_release(vault->volumes.at[i]);
    vec_free(&vault->volumes);
    free(vault->path);
    pthread_mutex_destroy(&vault->lock);
}

/* ---- The list, which is sorted by digest ---- */

static size_t place_of(const struct vault *vault, uint64_t digest)
{
    size_t low = 0, high = vault->volumes.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (vault->volumes.at[middle]->digest < digest)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct volume *vault_find(const struct vault *vault, uint64_t digest)
{
    size_t place = place_of(vault, digest);
    bool is_there = place < vault->volumes.count && vault->volumes.at[place]->digest == digest;
    return is_there ? vault->volumes.at[place] : NULL;
}

struct volume *vault_hold(struct vault *vault, uint64_t digest)
{
    pthread_mutex_lock(&vault->lock);
    struct volume *volume = vault_find(vault, digest);
    if (volume)
        volume_hold(volume);
    pthread_mutex_unlock(&vault->lock);
    return volume;
}

/* `volume` may be NULL, to only take the old one off the list. */
static void replace(struct vault *vault, uint64_t digest, struct volume *volume)
{
    struct volume *old = vault_find(vault, digest);
    size_t place = place_of(vault, digest);
    pthread_mutex_lock(&vault->lock);
    vec_remove(&vault->volumes, place, (size_t)(old != NULL));
    if (volume)
        vec_insert(&vault->volumes, place, volume);
    pthread_mutex_unlock(&vault->lock);
    volume_release(old);
}

static bool reopen(struct vault *vault, uint64_t digest, struct error *error)
{
    char *path = archive_file_path(vault->path, digest);
    struct volume *volume = volume_open(path, digest, error);
    free(path);
    replace(vault, digest, volume);
    return volume != NULL;
}

/* ThreadSanitizer sees neither opendir get a descriptor nor libuv close one. It would take a number
 * that a socket has had for one that two threads share. */
static DIR *open_folder(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (descriptor >= 0 && !folder)
        close(descriptor);
    return folder;
}

/* Returns 0 after the last. */
static uint64_t next_digest(DIR *folder)
{
    uint64_t digest = 0;
    for (const struct dirent *entry; !digest && (entry = readdir(folder));)
        digest = archive_file_digest(entry->d_name);
    return digest;
}

bool vault_list(struct vault *vault, struct error *error)
{
    for (size_t i = vault->volumes.count; i-- > 0;) {
        struct error cause;
        if (volume_has_changed(vault->volumes.at[i]) &&
            !reopen(vault, vault->volumes.at[i]->digest, &cause))
            log_warning("a file of the archive is gone: %s", cause.text);
    }
    DIR *folder = vault->path ? open_folder(vault->path) : NULL;
    bool is_read = folder || !vault->path || errno == ENOENT ||
                   error_set(error, REASON(FAILED), "read %s: %s", vault->path, strerror(errno));
    for (uint64_t digest; folder && (digest = next_digest(folder));)
        is_read &= vault_find(vault, digest) || reopen(vault, digest, error);
    if (folder)
        closedir(folder);
    vault->is_listed = true;
    return is_read;
}

void vault_adopt(struct vault *vault, const char *store_path)
{
    char *path = path_join(store_path, ARCHIVE_FOLDER);
    DIR *folder = open_folder(path);
    for (uint64_t digest; folder && (digest = next_digest(folder));) {
        char *from = archive_file_path(path, digest), *to = archive_file_path(vault->path, digest);
        const struct volume *own = vault_find(vault, digest);
        if (own && !own->is_damaged)
            unlink(from);
        else if (folder_make(vault->path, 0700, &(struct error){0}) && rename(from, to) == 0)
            reopen(vault, digest, &(struct error){0});
        free(from);
        free(to);
    }
    if (folder)
        closedir(folder);
    free(path);
}

void vault_remove(struct vault *vault, uint64_t digest)
{
    const struct volume *volume = vault_find(vault, digest);
    if (volume)
        unlink(volume->path);
    replace(vault, digest, NULL);
}

uint64_t vault_bytes(const struct vault *vault)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < vault->volumes.count; i++)
        bytes += vault_disk_bytes(volume_size(vault->volumes.at[i]));
    return bytes;
}

/* As for df, the disk's size leaves out the blocks that are reserved for root. A disk that states
 * no size has no last tenth. */
struct disk_space vault_disk_space(const struct vault *vault)
{
    struct statvfs disk;
    if (!folder_make(vault->path, 0700, &(struct error){0}) || statvfs(vault->path, &disk) != 0 ||
        disk.f_blocks == 0)
        return (struct disk_space){INT64_MAX, 0};
    uint64_t tenth = (disk.f_blocks - disk.f_bfree + disk.f_bavail) / 10;
    return (struct disk_space){disk.f_bavail * disk.f_frsize, tenth * disk.f_frsize};
}

/* ---- Drafts ---- */

static bool fail(const struct draft *draft, struct error *error)
{
    return error_set(error, REASON(FAILED), "write %s/%s: %s", draft->vault->path, draft->name,
                     strerror(errno));
}

static bool open_draft(struct draft *draft, struct error *error)
{
    if (!folder_make(draft->vault->path, 0700, error))
        return false;
    char *path = path_join(draft->vault->path, draft->name);
    draft->descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool is_open = draft->descriptor >= 0 || fail(draft, error);
    free(path);
    if (!is_open)
        return false;
    draft->hash = must_alloc_aligned(sizeof *draft->hash);
    XXH3_INITSTATE(draft->hash);
    XXH3_64bits_reset(draft->hash);
    return true;
}

/* The bytes start on their way to the disk at once. A large sync at the end would hold up the
 * store's commits. */
bool draft_write(struct draft *draft, struct text bytes, struct error *error)
{
    if (!draft->hash && !open_draft(draft, error))
        return false;
    XXH3_64bits_update(draft->hash, bytes.data, bytes.size);
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = write(draft->descriptor, bytes.data + done, bytes.size - done);
        if (written < 0)
            return fail(draft, error);
        done += (size_t)written;
    }
    sync_file_range(draft->descriptor, (off_t)draft->size, (off_t)bytes.size,
                    SYNC_FILE_RANGE_WRITE);
    draft->size += bytes.size;
    return true;
}

uint64_t draft_digest(const struct draft *draft)
{
    return XXH3_64bits_digest(draft->hash);
}

bool draft_keep(struct draft *draft, struct error *error)
{
    struct vault *vault = draft->vault;
    uint64_t digest = draft_digest(draft);
    char *from = path_join(vault->path, draft->name), *to = archive_file_path(vault->path, digest);
    bool is_kept =
        ((fsync(draft->descriptor) == 0 && rename(from, to) == 0) || fail(draft, error)) &&
        folder_sync(vault->path, error) && reopen(vault, digest, error);
    free(from);
    free(to);
    draft_discard(draft);
    return is_kept;
}

void draft_discard(struct draft *draft)
{
    if (draft->hash)
        close(draft->descriptor);
    free(draft->hash);
    *draft = (struct draft){draft->vault, .name = draft->name};
    if (!draft->vault->path)
        return;
    char *path = path_join(draft->vault->path, draft->name);
    unlink(path);
    free(path);
}
