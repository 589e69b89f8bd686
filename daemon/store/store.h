/* A node's stores, and the thread that writes them. With no state folder the store is null: a seal
 * takes the same path, and nothing is written. From store_start to store_stop, only the store's
 * thread touches the files, and other threads post to it. */
#pragma once

#include "daemon/intake/feed.h"
#include "daemon/store/readings.h"
#include "daemon/tree/work.h"
#include "proto/error.h"

struct store_setup {
    const char *state_dir; /* NULL: memory only */
    const char *cluster, *host, *node;
    /* The first rank with a state folder on a host also opens the stores of that host's other nodes
     * that are not among `host_nodes`, the ones running there. That list ends in NULL. */
    bool adopts;
    const char *const *host_nodes;
    /* For a restore: whether to rename the stores that it would open, and to begin with a new one.
     * The other two are as for restore_store. With neither, the new store is an ordinary one. */
    bool sets_aside;
    const char *backup, *restored_as;
};

/* These are called on the store's thread. They may block, which is how their receiver slows a long
 * load to its own pace. */
struct store_hooks {
    void *context;
    /* The seal is committed as the delta `number`, which is 0 if it has no series. The hook takes
     * over the seal. */
    void (*committed)(void *context, struct seal *seal, uint64_t number);
    /* All seals given before the barrier are committed, or the disk is failing. */
    void (*barrier_passed)(void *context);
    /* These four stand for node_replayed, node_loaded, node_stored and node_compacted. The first
     * two take over the piece. */
    void (*replayed)(void *context, size_t store, uint64_t number, struct piece *part);
    void (*loaded)(void *context, struct piece *piece);
    void (*stored)(void *context);
    void (*compacted)(void *context);
    /* Called at least twice a second, unless the thread is stuck. */
    void (*alive)(void *context);
};

struct store_status {
    uint64_t id;
    const char *path; /* NULL: memory only */
    uint64_t journal_bytes, commits;
    bool failing;
    struct error error;
    bool is_slow; /* a write has been stuck for seconds, or has just been */
};

struct store;

/* For a restore, makes the new store beside the old ones, and changes none of those. So a rank that
 * fails here has cost the others nothing. */
bool store_prepare(const struct store_setup *setup, struct error *error);

/* Locks and checks the stores. It changes none that it refuses. */
bool store_open(struct store **store, const struct store_setup *setup, struct error *error);

/* Returns the stores' reports as they were at store_open. They are valid until store_close. */
const Piece__Reports *store_reports(const struct store *store);

/* Calls `each` for the streams of the node's own store, oldest first. Call it before
 * store_start. */
bool store_read_streams(struct store *store, void (*each)(void *, const struct stream_mark *),
                        void *context, struct error *error);

/* Calls `each` for the receipts of the node's own store, oldest first. Call it before
 * store_start. */
bool store_read_receipts(struct store *store, void (*each)(void *, const struct receipt *),
                         void *context, struct error *error);

/* Restores the gauges' readings from the node's own store, and stores them with each commit from
 * then on. Call it before store_start. */
bool store_open_readings(struct store *store, struct readings_hooks hooks, struct error *error);

/* The same for the feeds' memory, of which it stores what the seals have marked. */
bool store_open_feed(struct store *store, struct feed_memory *memory, struct error *error);

void store_start(struct store *store, const struct store_hooks *hooks);

/* Any thread may call these; they do not wait for the disk. They take over what they are given. */
void store_commit(struct store *store, struct seal *seal);
void store_barrier(struct store *store);
void store_work(struct store *store, struct work work);
void store_status(struct store *store, struct store_status *status);

/* Ends the thread. Seals that were posted before this call and could not be committed go to
 * `abandon`, and store_close frees any that are posted later. No hook is called after it. */
void store_stop(struct store *store, void (*abandon)(struct seal *));
void store_close(struct store *store);
