/* A node's copy of the global state. Every node applies the same pieces with the same scalar code,
 * and so has the same ids and the same bits. One thread writes it; others read its snapshots. All
 * zero is empty. */
#pragma once

#include "daemon/replica/snapshot.h"

struct replica {
    struct snapshot working; /* not yet published: only the writer reads it */
    struct index index;

    struct cow cow;
    uint32_t search_from; /* no id below it is free */
};

/* Applies a piece of an epoch or of a checkpoint. */
void replica_apply(struct replica *replica, struct piece *piece);

/* The same, for an Epoch that is not yet encoded. The first is a checkpoint's, or stands for one.
 */
void replica_begin_epoch(struct replica *replica, const Piece__Epoch *epoch);

/* The caller holds the snapshot. */
struct snapshot *replica_publish(struct replica *replica);

/* Frees what released snapshots kept. */
void replica_collect(struct replica *replica);

/* No snapshot may be held. */
void replica_free(struct replica *replica);
