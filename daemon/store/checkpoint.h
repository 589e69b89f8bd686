/* What a keeper's store holds of the cluster's state: a checkpoint, the log of the epochs after it,
 * and the newest roster. */
#pragma once

#include "daemon/replica/snapshot.h"
#include "daemon/store/shelf.h"

/* These two are for a transaction. */
void checkpoint_log_epoch(struct db *db, uint64_t epoch, const struct pieces *pieces);
void checkpoint_drop_with_log(struct db *db);

/* Checks the checkpoint and then the log, and gives them to `each` if that is set. */
void checkpoint_read_with_log(struct db *db, shelf_reader *each, void *context);

/* A checkpoint on its way to disk, beside the one that counts. Its last slice replaces that one. */
struct checkpoint {
    struct snapshot_writer writer;
    bool compacts; /* the roster and the epochs after the snapshot stay */
    uint64_t number, place;
    bool done;
};

/* Writes a slice in a transaction of its own. After a failure it can be called again. */
bool checkpoint_advance(struct db *db, struct checkpoint *checkpoint, struct error *error);

/* In a transaction. Drops the slices of a checkpoint that was given up. */
void checkpoint_drop_unfinished(struct db *db);
