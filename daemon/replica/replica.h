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

    /* A node that does not hold the whole history keeps this much of it, and no unfiled samples. */
    bool trims;
    size_t history_bytes;
};

/* Applies a piece of an epoch or of a checkpoint. */
void replica_apply(struct replica *replica, struct piece *piece);

/* Applies an Epoch message that is not encoded as a piece. A replica's first Epoch is a
 * checkpoint's, or stands for one: it says when the cluster and its history began. */
void replica_begin_epoch(struct replica *replica, const Piece__Epoch *epoch);

/* Sets the history's tiers and the archive's reach, and discards what these turn off. A
 * checkpoint brings its own, so call it again once one is applied with its log. */
void replica_set_retention(struct replica *replica, struct tiers tiers, int64_t archive_ms);

/* Freezes the working state as a snapshot, which the caller holds until snapshot_release. */
struct snapshot *replica_publish(struct replica *replica);

/* Frees the snapshots that nobody holds any more, and the memory that only they could see. */
void replica_collect(struct replica *replica);

/* Removes every series and bucket, so that another state can be applied. To the holders of older
 * snapshots it is a removal like any other. The grid stays until that state's first Epoch. */
void replica_clear(struct replica *replica);

/* Every snapshot must have been released first. */
void replica_free(struct replica *replica);
