#include "daemon/store/backup.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/store/folder.h"

#define TITLE "Welford backup, format "
#define KIND_END 0
#define KIND_SLICE 255
#define MAX_RECORD_BYTES (64u << 20)

struct head {
    uint32_t kind, size;
    uint64_t checksum;
};

/* Opens a record with a slice of an archive's file. */
struct slice_head {
    uint64_t digest, offset;
};

/* Each checksum covers the one before, so a record is valid only in its own place. */
static uint64_t checksum_after(uint64_t before, const struct piece *piece)
{
    return db_checksum(NUMBERS(before, piece->kind), piece->data, piece->size);
}

/* ---- Writing ---- */

/* Takes over the piece. */
static struct text write_record(struct backup_writer *writer, struct piece *piece,
                                struct arena *arena)
{
    writer->checksum = checksum_after(writer->checksum, piece);
    struct head head = {htole32(piece->kind), htole32((uint32_t)piece->size),
                        htole64(writer->checksum)};

    char title[64];
    size_t title_size =
        writer->has_begun ? 0 : (size_t)snprintf(title, sizeof title, TITLE "%d\n", STORE_FORMAT);
    size_t size = title_size + sizeof head + piece->size;
    char *bytes = arena_alloc(arena, size);
    memcpy(mempcpy(mempcpy(bytes, title, title_size), &head, sizeof head), piece->data,
           piece->size);
    writer->has_begun = true;
    piece_release(piece);
    return (struct text){bytes, size};
}

struct text backup_write_state(struct backup_writer *writer, struct arena *arena)
{
    struct piece *piece = writer->has_begun ? snapshot_write_next(&writer->state)
                                            : piece_hold(writer->state.snapshot->roster);
    return piece ? write_record(writer, piece, arena) : (struct text){0};
}

struct text backup_write_file(struct backup_writer *writer, uint64_t digest, uint64_t offset,
                              struct text slice, struct arena *arena)
{
    struct slice_head head = {htole64(digest), htole64(offset)};
    struct piece *piece = piece_new((enum piece_kind)KIND_SLICE, sizeof head + slice.size);
    memcpy(mempcpy(piece->data, &head, sizeof head), slice.data, slice.size);
    return write_record(writer, piece, arena);
}

struct text backup_write_end(struct backup_writer *writer, struct arena *arena)
{
    return write_record(writer, piece_new(KIND_END, 0), arena);
}

/* ---- Reading ---- */

struct backup_file {
    FILE *file;
    uint64_t checksum;
    const struct backup_target *target;
    FILE *restored; /* the archive's file that is being written; or NULL */
    struct error *error;
};

static bool fail(const struct backup_file *reading, const char *cause)
{
    return error_set(reading->error, REASON(BAD_REQUEST), "%s",
                     ferror(reading->file) ? strerror(errno) : cause);
}

static bool read_title(struct backup_file *reading)
{
    char title[64];
    if (!fgets(title, sizeof title, reading->file) || strncmp(title, TITLE, strlen(TITLE)) != 0)
        return fail(reading, "it is not a file of welford backup. If it is compressed, unpack it");
    return strtol(title + strlen(TITLE), NULL, 10) <= STORE_FORMAT ||
           fail(reading, "a newer version of Welford wrote it. Restore it with that version");
}

/* Returns NULL after a failure. */
static struct piece *read_record(struct backup_file *reading)
{
    struct head head;
    bool has_head = fread(&head, sizeof head, 1, reading->file) == 1;
    size_t size = has_head ? size_min(le32toh(head.size), MAX_RECORD_BYTES) : 0;
    struct piece *piece = piece_new(has_head ? le32toh(head.kind) : KIND_END, size);
    if (!has_head || fread(piece->data, 1, size, reading->file) != size)
        fail(reading, "it is cut short, or damaged");
    else if ((reading->checksum = checksum_after(reading->checksum, piece)) !=
             le64toh(head.checksum))
        fail(reading, "it is damaged: a record fails its checksum");
    else
        return piece;
    piece_release(piece);
    return NULL;
}

static void note(struct backup *backup, const struct piece *piece)
{
    if (piece->kind == PIECE_ROSTER && !backup->roster) {
        backup->roster = piece_unpack(piece);
    } else if (piece->kind == PIECE_EPOCH && !backup->epoch) {
        backup->epoch = piece_unpack(piece);
    } else if (piece->kind == PIECE_SAVED) {
        Piece__Saved *saved = piece_unpack(piece);
        backup->series_count += saved->n_ids;
        message_free(saved);
    }
}

static bool fail_to_write(const struct backup_file *reading)
{
    return error_set(reading->error, REASON(FAILED), "write to %s: %s",
                     reading->target->archive_folder, strerror(errno));
}

static bool end_file(struct backup_file *reading)
{
    FILE *file = reading->restored;
    reading->restored = NULL;
    if (!file)
        return true;
    bool is_synced = (fflush(file) == 0 && fsync(fileno(file)) == 0) || fail_to_write(reading);
    fclose(file);
    return is_synced && folder_sync(reading->target->archive_folder, reading->error);
}

static bool begin_file(struct backup_file *reading, uint64_t digest)
{
    const char *folder = reading->target->archive_folder;
    if (!end_file(reading) || !folder_make(folder, 0700, reading->error))
        return false;
    char *path = archive_file_path(folder, digest);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    reading->restored = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    bool is_open = reading->restored || fail_to_write(reading);
    free(path);
    return is_open;
}

static bool take_slice(struct backup_file *reading, struct backup *backup,
                       const struct piece *piece)
{
    struct slice_head head;
    if (piece->size < sizeof head)
        return fail(reading, "it is damaged: a record is too short");
    memcpy(&head, piece->data, sizeof head);
    size_t size = piece->size - sizeof head;
    backup->archive_bytes += size;
    if (!reading->target)
        return true;
    if ((head.offset == 0 || !reading->restored) && !begin_file(reading, le64toh(head.digest)))
        return false;
    return fwrite(piece->data + sizeof head, 1, size, reading->restored) == size ||
           fail_to_write(reading);
}

static bool take_record(struct backup_file *reading, struct backup *backup,
                        const struct piece *piece, const struct piece *next)
{
    if (piece->kind == KIND_SLICE)
        return take_slice(reading, backup, piece);
    note(backup, piece);
    if (reading->target && piece->kind != PIECE_ROSTER)
        reading->target->put_piece(reading->target->context, piece,
                                   next->kind == KIND_END || next->kind == KIND_SLICE);
    return true;
}

static bool read_records(struct backup_file *reading, struct backup *backup)
{
    struct piece *piece = read_record(reading);
    bool is_valid = piece != NULL;
    while (is_valid && piece->kind != KIND_END) {
        struct piece *next = read_record(reading);
        is_valid = next && take_record(reading, backup, piece, next);
        piece_release(piece);
        piece = next;
    }
    piece_release(piece);
    return is_valid && ((backup->roster && backup->epoch && getc(reading->file) == EOF) ||
                        fail(reading, "it is damaged: it does not end where it should"));
}

bool backup_read(struct backup *backup, const char *path, const struct backup_target *target,
                 struct error *error)
{
    *backup = (struct backup){0};
    struct backup_file reading = {fopen(path, "re"), .target = target, .error = error};
    if (!reading.file)
        return error_set(error, REASON(BAD_REQUEST), "the backup %s: %s", path, strerror(errno));
    bool is_whole = read_title(&reading) && read_records(&reading, backup) && end_file(&reading);
    if (reading.restored)
        fclose(reading.restored);
    fclose(reading.file);
    return is_whole || error_wrap(error, "the backup %s", path);
}

void backup_free(struct backup *backup)
{
    message_free(backup->roster);
    message_free(backup->epoch);
}
