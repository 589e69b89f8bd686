/* Keeps a node's vault in line with the catalog. A keeper makes the files of each filing, and
 * fetches those that it lacks. Any node checks its files, removes those that the cluster no longer
 * needs of it, and reports what it has. One thread calls it. */
#pragma once

#include "daemon/archive/checker.h"
#include "daemon/archive/fetch.h"
#include "daemon/archive/filer.h"
#include "daemon/archive/holding.h"

struct upkeep_setup {
    struct vault *vault;
    uint64_t most_bytes;
    const char *const
        *adopted; /* the folders of the node's other stores; ends in NULL, or is NULL */
    struct switchboard switchboard;
    /* Stands for node_set_holding, and gets the switchboard's context. */
    void (*report)(void *context, const Piece__Holding *holding);
};

/* A volume that no catalog has needed since that epoch. */
struct leftover {
    uint64_t digest, epoch;
};

struct upkeep {
    struct upkeep_setup setup;
    struct room room;
    struct checker checker;
    struct filer filer;
    struct fetch fetch;

    /* These follow the newest snapshot from a job. */
    uint64_t epoch;
    int64_t joined_ms; /* when it first saw that job, on the cluster's clock */
    struct arena arena;
    const Piece__Catalog *catalog; /* NULL until there has been one */
    VEC(struct leftover) leftovers;
    int64_t room_due_ms; /* when it next tries for the files that it had no room for */

    struct holding holding;
};

void upkeep_init(struct upkeep *upkeep, const struct upkeep_setup *setup);

/* Does a slice of work. `snapshot` is the node's newest, or NULL. Returns the time at which to call
 * it again, unless a snapshot or a chunk comes first. `now_ms` is on any steady clock. */
int64_t upkeep_step(struct upkeep *upkeep, struct snapshot *snapshot, int64_t now_ms);

/* Takes a CHUNK. Call upkeep_step after it. */
void upkeep_receive(struct upkeep *upkeep, const Piece__Call *call, int64_t now_ms);
void upkeep_free(struct upkeep *upkeep);
