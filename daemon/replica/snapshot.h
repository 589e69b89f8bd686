/* A snapshot is the cluster's state at one epoch. That state never changes once it is published,
 * and any thread may read it while it holds it. */
#pragma once

#include "daemon/replica/deletes.h"
#include "daemon/replica/history.h"
#include "daemon/replica/order.h"
#include "daemon/replica/retired.h"
#include "daemon/series/piece.h"

/* What an epoch changes of a series. Its key is kept apart, so that this copies less. */
struct series {
    int64_t updated_ms; /* when an epoch last changed it, on the cluster's clock */
    struct moments total;
};

struct snapshot {
    struct cow_version version;

    /* These fields are the same on every node. */
    uint64_t epoch;
    int64_t unix_ms, clock_ms;
    uint32_t nodes_reporting, nodes_expected;
    int64_t interval_ms, expire_ms, expire_jobs_ms;
    size_t max_series;
    size_t series_count;
    size_t overshoot; /* see cap.h */
    struct cow_array keys, series;
    struct sketches sketches;  /* of the totals */
    struct cow_array early_ms; /* see snapshot_early_ms */
    struct order *order;
    struct history history;
    struct retired retired;
    struct deletes deletes;
    size_t unfiled_bytes; /* of the samples that wait for the archive's files, at the root */
    struct piece *roster; /* encoded: most nodes never need to read it */

    /* These fields differ from node to node. */
    int64_t as_of_us;        /* the monotonic time from which the epoch's age counts */
    int64_t round_us;        /* how long this node's round took */
    int64_t clock_offset_us; /* added to the monotonic clock, it gives the cluster's */
    uint32_t removals;       /* changes whenever series are removed */
    uint64_t fresh_ticket;   /* the snapshot answers fresh queries with tickets up to this */
    uint64_t stored_epoch;   /* no later job can lack the epochs up to this one */
    uint32_t rank;
    bool is_keeper, holds_history; /* as in the roster of the node's last job */
    bool is_trimmed;               /* it lacks buckets or unfiled samples that those nodes have */
    bool
        is_clock_guessed; /* the node has had no epoch, so `clock_offset_us` is by its wall clock */

    /* These two say why no later snapshot has come, so they are set after it is published. */
    atomic_bool has_no_job;
    atomic_uint awaited; /* one more than the rank that the next round is waiting for, or 0 */
};

static inline struct snapshot *snapshot_hold(struct snapshot *snapshot)
{
    atomic_fetch_add_explicit(&snapshot->version.holders, 1, memory_order_relaxed);
    return snapshot;
}

/* Ends a hold, on any thread. The replica's thread frees the snapshot later, in replica_collect. */
static inline void snapshot_release(struct snapshot *snapshot)
{
    if (snapshot)
        atomic_fetch_sub_explicit(&snapshot->version.holders, 1, memory_order_release);
}

/* A time on the cluster's clock, by the root's wall clock. */
static inline int64_t snapshot_unix_ms(const struct snapshot *snapshot, int64_t clock_ms)
{
    return snapshot->unix_ms - (snapshot->clock_ms - clock_ms);
}

/* The id must be one that has a key. */
static inline const struct series *snapshot_series(const struct snapshot *snapshot, uint32_t id)
{
    return cow_array_read(&snapshot->series, id, sizeof(struct series));
}

/* How long before the cluster's first start the series has samples, as its senders dated them. It
 * is 0 for most, which then take no memory for it. */
static inline int64_t snapshot_early_ms(const struct snapshot *snapshot, uint32_t id)
{
    const int64_t *early_ms = cow_array_read(&snapshot->early_ms, id, sizeof *early_ms);
    return early_ms ? *early_ms : 0;
}

/* The key of the series with this id, or NULL if there is none. */
static inline const struct key *snapshot_key(const struct snapshot *snapshot, uint32_t id)
{
    const struct key *const *key = cow_array_read(&snapshot->keys, id, sizeof(struct key *));
    return key ? *key : NULL;
}

/* The snapshot's own copy of the key, or NULL. */
const struct key *snapshot_find(const struct snapshot *snapshot, struct text key);

/* Encodes a snapshot piece by piece, for a checkpoint. replica_apply reads the pieces back. */
struct snapshot_writer {
    const struct snapshot *snapshot;
    bool begun;
    struct order_cursor cursor;
    uint32_t bucket, id; /* the next bucket of the history to write, and the next id in it */
    bool has_catalog;
    size_t unfiled; /* the next to write */
};

/* Returns the next piece, or NULL after the last. The roster is not among them. */
struct piece *snapshot_write_next(struct snapshot_writer *writer);

/* Estimates the size of a checkpoint of the snapshot. */
size_t snapshot_bytes(const struct snapshot *snapshot);
