/* A backup: one epoch's roster and checkpoint, as a file. docs/store-format.md has its format. */
#pragma once

#include <stdio.h>

#include "daemon/base/arena.h"
#include "daemon/replica/snapshot.h"
#include "proto/error.h"

/* Encodes a snapshot a record at a time. The caller sets `state.snapshot`, and zeroes the rest. */
struct backup_writer {
    struct snapshot_writer state;
    uint64_t checksum; /* of the last record */
    bool has_begun, is_done;
};

/* Returns the file's next bytes, in `arena`. It touches no file. */
struct text backup_write_next(struct backup_writer *writer, struct arena *arena);

struct backup {
    Piece__Roster *roster;
    Piece__Epoch *epoch;
    uint64_t series_count;
};

/* Gets each piece of the checkpoint, which is valid during the call. */
typedef void backup_reader(void *context, const struct piece *piece, bool is_last);

/* Reads and checks the whole file, and gives its checkpoint to `each` if that is set. Call
 * backup_free after any outcome. */
bool backup_read(struct backup *backup, const char *path, backup_reader *each, void *context,
                 struct error *error);
void backup_free(struct backup *backup);
