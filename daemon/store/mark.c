#include "daemon/store/mark.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/store/files.h"

/* The mark as it is on disk, in little-endian order. */
struct mark {
    uint64_t id, marks, checksum;
};

static struct mark encode(uint64_t id, uint64_t marks)
{
    return (struct mark){htole64(id), htole64(marks),
                         htole64(db_checksum(NUMBERS(id, marks), NULL, 0))};
}

/* Overwrites the mark in place, so that it needs no free space on a full disk. */
static bool put(int descriptor, struct mark mark)
{
    if (descriptor < 0)
        return false;
    errno = ENOSPC; /* what a short write means */
    return pwrite(descriptor, &mark, sizeof mark, 0) == sizeof mark;
}

bool mark_create(const char *folder, uint64_t id, struct error *error)
{
    char *path = path_join(folder, MARK_FILE);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    bool made = put(descriptor, encode(id, 0)) ||
                error_set(error, REASON(FAILED), "write " MARK_FILE ": %s", strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    free(path);
    return made;
}

bool mark_check(struct db *db)
{
    int descriptor = db->files[FILE_MARK].descriptor;
    if (db->code || descriptor < 0)
        return false;
    struct mark mark = {0};
    if (pread(descriptor, &mark, sizeof mark, 0) < 0)
        db_fail(db, SQLITE_IOERR, "read " MARK_FILE ": %s", strerror(errno));
    uint64_t id = le64toh(mark.id), marks = le64toh(mark.marks);
    if (mark.checksum != encode(id, marks).checksum)
        return false;
    if (id != db->id)
        db_damaged(db, "its " MARK_FILE " is another store's, so one of its files was replaced");
    else if (marks > db->state.marks)
        db_damaged(db, "it lacks its newest commits, because " WAL_FILE " was damaged or deleted "
                       "or a file was replaced by an older copy (deleting " MARK_FILE
                       " accepts that loss)");
    return true;
}

void mark_write(struct db *db)
{
    struct db_file *file = &db->files[FILE_MARK];
    if (db->code)
        return;
    if (file->descriptor < 0)
        file->descriptor = open(file->path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    files_expect_write(db, FILE_MARK);
    if (!put(file->descriptor, encode(db->id, db->state.marks)))
        db_fail(db, SQLITE_IOERR, "write " MARK_FILE ": %s", strerror(errno));
}
