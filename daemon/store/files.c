#include "daemon/store/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
    const char *name;
    int access;
    size_t head_bytes; /* the start of the file, which tells it from an older copy */
} kinds[FILE_COUNT] = {
    /* The fourth page has the table `state`, which every commit changes. */
    [FILE_MAIN] = {STORE_FILE, O_RDONLY, (size_t)4 * DB_PAGE_BYTES},
    /* The header changes each time that the log starts again. */
    [FILE_WAL] = {WAL_FILE, O_RDONLY, 32},
    [FILE_MARK] = {MARK_FILE, O_RDWR, 32},
};

char *path_join(const char *folder, const char *name)
{
    size_t length = strlen(folder), size = length + strlen(name) + 2;
    char *path = must_alloc(size);
    snprintf(path, size, "%s%s%s", folder, length && folder[length - 1] == '/' ? "" : "/", name);
    return path;
}

#define DIGEST_DIGITS 16

char *archive_file_path(const char *folder, uint64_t digest)
{
    char name[DIGEST_DIGITS + 1];
    snprintf(name, sizeof name, "%0*" PRIx64, DIGEST_DIGITS, digest);
    return path_join(folder, name);
}

uint64_t archive_file_digest(const char *name)
{
    bool is_digest =
        strlen(name) == DIGEST_DIGITS && strspn(name, "0123456789abcdef") == DIGEST_DIGITS;
    return is_digest ? strtoull(name, NULL, 16) : 0;
}

void files_init(struct db *db)
{
    for (int i = 0; i < FILE_COUNT; i++)
        db->files[i] = (struct db_file){path_join(db->folder, kinds[i].name), .descriptor = -1};
}

void files_open(struct db *db)
{
    for (int i = 0; i < FILE_COUNT && !db->code; i++) {
        db->files[i].descriptor = open(db->files[i].path, kinds[i].access | O_CLOEXEC);
        if (db->files[i].descriptor < 0 && errno != ENOENT)
            db_fail(db, SQLITE_IOERR, "open %s: %s", kinds[i].name, strerror(errno));
    }
    files_check(db);
}

void files_close(struct db *db)
{
    for (int i = 0; i < FILE_COUNT; i++) {
        if (db->files[i].descriptor >= 0)
            close(db->files[i].descriptor);
        free(db->files[i].path);
    }
}

/* Compares the file's size and first bytes with those that the store left. The time of the last
 * change would not do, since a harmless `touch` moves it. */
static void check_content(struct db *db, int kind)
{
    struct db_file *file = &db->files[kind];
    char head[4 * DB_PAGE_BYTES];
    off_t size = lseek(file->descriptor, 0, SEEK_END);
    ssize_t got = size < 0 ? -1 : pread(file->descriptor, head, kinds[kind].head_bytes, 0);
    if (got < 0) {
        db_fail(db, SQLITE_IOERR, "read %s: %s", kinds[kind].name, strerror(errno));
        return;
    }
    uint64_t digest = db_checksum(NUMBERS((uint64_t)size), head, (size_t)got);
    if (!file->digest)
        file->digest = digest;
    if (file->digest != digest)
        db_damaged(db, "%s was cut or overwritten while in use", kinds[kind].name);
}

static void check_name(struct db *db, int kind)
{
    /* Asking for the inode alone does not make NFS flush the file. */
    struct statx held, named;
    bool found = statx(db->files[kind].descriptor, "", AT_EMPTY_PATH, STATX_INO, &held) == 0 &&
                 statx(AT_FDCWD, db->files[kind].path, 0, STATX_INO, &named) == 0;
    if (!found && errno != ENOENT)
        db_fail(db, SQLITE_IOERR, "look at %s: %s", kinds[kind].name, strerror(errno));
    else if (!found || named.stx_ino != held.stx_ino || named.stx_dev_major != held.stx_dev_major ||
             named.stx_dev_minor != held.stx_dev_minor)
        db_damaged(db,
                   "%s was moved, deleted or replaced while in use. Move it back, or restart the "
                   "job",
                   kinds[kind].name);
}

bool files_check_contents(struct db *db)
{
    for (int i = 0; i < FILE_COUNT && !db->code; i++)
        if (db->files[i].descriptor >= 0)
            check_content(db, i);
    return !db->code;
}

void files_check(struct db *db)
{
    for (int i = 0; i < FILE_COUNT && !db->code; i++)
        if (db->files[i].descriptor >= 0)
            check_name(db, i);
    files_check_contents(db);
}

void files_expect_write(struct db *db, enum db_file_kind kind)
{
    if (!db->code)
        db->files[kind].digest = 0;
}
