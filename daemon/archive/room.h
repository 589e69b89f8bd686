/* Keeps a keeper's vault within --archive-size, and out of the disk's last tenth. The oldest files
 * go first, and only to make room for a write. So if another program fills the disk for a while,
 * the archive stops growing and gives way slowly, and is not wiped out. */
#pragma once

#include "daemon/archive/vault.h"

struct room {
    uint64_t most_bytes;
    uint64_t budget_bytes; /* for the vault and its draft */
    int64_t from_ms;       /* the keeper does without the files that end by then */
    bool is_disk_short;    /* it was the disk, and not `most_bytes`, that last moved `from_ms` */
    uint64_t short_bytes;  /* the budget at that time */
};

/* Sets the budget. Call it before each new draft. */
void room_measure(struct room *room, const struct vault *vault);

/* Whether a disk that was short has clearly more room now. */
bool room_has_grown(const struct room *room, const struct vault *vault);

/* Removes the catalog's oldest files until a draft of `size` bytes fits. If the draft, which ends
 * at `to_ms`, would itself be the oldest, it gives that up in their place and returns false. */
bool room_make(struct room *room, struct vault *vault, const Piece__Catalog *catalog, uint64_t size,
               int64_t to_ms);
