#include "daemon/store/backup.h"

#include <endian.h>
#include <errno.h>

#include "daemon/store/open.h"

#define TITLE "Welford backup, format "
#define KIND_END 0
#define MAX_RECORD_BYTES (64u << 20)

struct head {
    uint32_t kind, size;
    uint64_t checksum;
};

/* Each checksum covers the one before, so a record is valid only in its own place. */
static uint64_t checksum_after(uint64_t before, const struct piece *piece)
{
    return db_checksum(NUMBERS(before, piece->kind), piece->data, piece->size);
}

/* ---- Writing ---- */

struct text backup_write_next(struct backup_writer *writer, struct arena *arena)
{
    struct piece *piece = writer->has_begun ? snapshot_write_next(&writer->state)
                                            : piece_hold(writer->state.snapshot->roster);
    writer->is_done = !piece;
    piece = piece ? piece : piece_new(KIND_END, 0);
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

/* ---- Reading ---- */

struct reading {
    FILE *file;
    uint64_t checksum;
    struct error *error;
};

static bool fail(const struct reading *reading, const char *cause)
{
    return error_set(reading->error, REASON(BAD_REQUEST), "%s",
                     ferror(reading->file) ? strerror(errno) : cause);
}

static bool read_title(struct reading *reading)
{
    char title[64];
    if (!fgets(title, sizeof title, reading->file) || strncmp(title, TITLE, strlen(TITLE)) != 0)
        return fail(reading, "it is not a file of welford backup. If it is compressed, unpack it");
    return strtol(title + strlen(TITLE), NULL, 10) <= STORE_FORMAT ||
           fail(reading, "a newer version of Welford wrote it. Restore it with that version");
}

/* Returns NULL after a failure. */
static struct piece *read_record(struct reading *reading)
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

static bool read_records(struct reading *reading, struct backup *backup, backup_reader *each,
                         void *context)
{
    struct piece *piece = read_record(reading);
    while (piece && piece->kind != KIND_END) {
        struct piece *next = read_record(reading);
        note(backup, piece);
        if (each && next && piece->kind != PIECE_ROSTER)
            each(context, piece, next->kind == KIND_END);
        piece_release(piece);
        piece = next;
    }
    bool has_ended = piece != NULL;
    piece_release(piece);
    return has_ended && ((backup->roster && backup->epoch && getc(reading->file) == EOF) ||
                         fail(reading, "it is damaged: it does not end where it should"));
}

bool backup_read(struct backup *backup, const char *path, backup_reader *each, void *context,
                 struct error *error)
{
    *backup = (struct backup){0};
    struct reading reading = {fopen(path, "re"), .error = error};
    if (!reading.file)
        return error_set(error, REASON(BAD_REQUEST), "the backup %s: %s", path, strerror(errno));
    bool is_whole = read_title(&reading) && read_records(&reading, backup, each, context);
    fclose(reading.file);
    return is_whole || error_wrap(error, "the backup %s", path);
}

void backup_free(struct backup *backup)
{
    message_free(backup->roster);
    message_free(backup->epoch);
}
