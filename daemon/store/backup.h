/* A backup: one epoch's roster, checkpoint and archive, as a file. docs/store-format.md has its
 * format. */
#pragma once

#include <stdio.h>

#include "daemon/base/arena.h"
#include "daemon/replica/snapshot.h"
#include "proto/error.h"

/* Encodes a snapshot a record at a time. The caller sets `state.snapshot`, and zeroes the rest. */
struct backup_writer {
    struct snapshot_writer state;
    uint64_t checksum; /* of the last record */
    bool has_begun;
};

/* Each returns the backup's next bytes, in `arena`, and touches no file. Call the first until it
 * returns none, then the second for each slice of each of the archive's files, and then the third.
 */
struct text backup_write_state(struct backup_writer *writer, struct arena *arena);
struct text backup_write_file(struct backup_writer *writer, uint64_t digest, uint64_t offset,
                              struct text slice, struct arena *arena);
struct text backup_write_end(struct backup_writer *writer, struct arena *arena);

struct backup {
    Piece__Roster *roster;
    Piece__Epoch *epoch;
    uint64_t series_count, archive_bytes;
};

/* Where a restore puts what it reads. */
struct backup_target {
    /* Gets each piece of the checkpoint, which is valid during the call. */
    void (*put_piece)(void *context, const struct piece *piece, bool is_last);
    void *context;
    const char *archive_folder;
};

/* Reads and checks the whole file. `target` may be NULL. Call backup_free after any outcome. */
bool backup_read(struct backup *backup, const char *path, const struct backup_target *target,
                 struct error *error);
void backup_free(struct backup *backup);
