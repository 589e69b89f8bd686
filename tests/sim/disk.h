/* What one store has on disk: all that a crash leaves. Each call that changes it is atomic. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/intake/seal.h"
#include "daemon/replica/snapshot.h"

#define NAME_SIZE 24

struct logged_epoch {
    uint64_t number;
    struct pieces pieces;
};

struct disk {
    uint64_t id;
    char host[NAME_SIZE], node[NAME_SIZE];
    bool durable; /* false: the null store, which only numbers its deltas */

    uint64_t next_generation;
    struct piece *plan; /* with the settlement */

    uint64_t trimmed, last;
    VEC(struct pieces) journal; /* each delta after `trimmed`; empty if merged into a later one */
    VEC(struct stream_mark) streams;

    uint64_t stored_epoch;
    struct pieces checkpoint;
    VEC(struct logged_epoch) log;
    struct piece *roster;
    uint64_t roster_epoch;

    /* Only the simulator knows these: the numbers of the last jobs in which the store recorded a
     * generation, settled, and wrote a checkpoint for WORK_CHECKPOINT. */
    unsigned recorded_job, settled_job, checkpoint_job;
    /* For the bound on its log: the largest state that its node has had, and how many compactions
     * in a row were given up. */
    size_t most_state_bytes;
    unsigned given_up;
    bool restored; /* it was restored from a copy, and has not settled since */
};

struct disk *disk_new(uint64_t id, const char *host, const char *node, bool durable);
struct disk *disk_copy(const struct disk *disk);
void disk_free(struct disk *disk);

Piece__Report *disk_report(const struct disk *disk, struct arena *arena);

/* The delta after which a record of the journal begins. */
uint64_t disk_record_after(const struct pieces *record, uint64_t delta);

/* Returns the id of the store's cluster, or 0 until it has settled. */
uint64_t disk_cluster(const struct disk *disk);
size_t disk_log_bytes(const struct disk *disk);

void disk_commit(struct disk *disk, const struct seal *seal);
void disk_merge(struct disk *disk, uint64_t delta, const struct pieces *pieces);
void disk_trim(struct disk *disk, uint64_t delta);
void disk_log(struct disk *disk, uint64_t epoch, const struct pieces *pieces);

/* Replaces the state up to the snapshot's epoch. Later epochs and their roster stay. */
void disk_compact(struct disk *disk, const struct snapshot *snapshot);
void disk_drop_state(struct disk *disk);
