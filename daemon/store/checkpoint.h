/* What a keeper's store holds of the cluster's state: a checkpoint, the log of the epochs after it,
 * and the newest roster. db.h says which thread may call these. */
#pragma once

#include "daemon/replica/snapshot.h"
#include "daemon/store/shelf.h"

/* Call these two inside a transaction. The first adds an epoch to the log, and a Roster among its
 * pieces replaces the stored one. The second drops the checkpoint, the log and the roster. */
void checkpoint_log_epoch(struct db *db, uint64_t epoch, const struct pieces *pieces);
void checkpoint_drop_with_log(struct db *db);

/* Checks the checkpoint and then the log, and gives them to `each` if that is set. */
void checkpoint_read_with_log(struct db *db, shelf_reader *each, void *context);

/* A checkpoint that is being written in slices, beside the current one. The transaction of its last
 * slice replaces the current one. */
struct checkpoint {
    struct snapshot_writer writer;
    bool compacts; /* for WORK_COMPACT: the roster and the epochs after the snapshot stay */
    uint64_t number, place;
    bool done;
};

/* Writes the next slice in a transaction of its own. After a failure it can be called again. */
bool checkpoint_advance(struct db *db, struct checkpoint *checkpoint, struct error *error);

/* Drops the slices of a checkpoint that was given up. Call it inside a transaction. */
void checkpoint_drop_unfinished(struct db *db);
