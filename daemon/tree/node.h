/* One rank's part in recovery and in the rounds, as a state machine that does no I/O.
 *
 * The driver reports events, calls node_advance with the time, and carries out the work that
 * node_next_work returns. One thread drives a node. The daemon's driver is cluster/, and
 * tests/sim drives thousands of nodes in one process. */
#pragma once

#include "daemon/intake/changes.h"
#include "daemon/tree/work.h"

/* An epoch's number is its generation, then this many bits of sequence. */
#define EPOCH_SEQUENCE_BITS 32

struct instant {
    int64_t us; /* monotonic */
    int64_t unix_us;
};

struct node_setup {
    int rank, size;
    /* This rank's stores, its own first. Copied. */
    const Piece__Reports *reports;
    /* Non-root nodes use only its stall timeout, and only until the root's settings arrive. */
    const Piece__Settings *settings;
    /* A keeper compacts its log once it passes this, and twice the state. */
    size_t log_bytes;
    /* A journal is merged once a round is this late, if that saves this many moments. */
    int64_t merge_after_us;
    size_t merge_savings;

    /* Only the root reads these. */
    struct tiers history;
    bool take_over, accept_loss;
    uint64_t job_id;                   /* random, and not 0; a new cluster takes it as its own id */
    const char *const *expected_hosts; /* ends in NULL, or is NULL; outlives the node */
};

struct node;

struct node *node_new(const struct node_setup *setup, struct instant now);

/* No snapshot may be held. */
void node_free(struct node *node);

/* Does all that is due. Returns when to call it again if no event comes first. */
int64_t node_advance(struct node *node, struct instant now);
bool node_next_work(struct node *node, struct work *work);

/* ---- Events. Those that take a piece take over the caller's hold on it. ---- */

void node_receive(struct node *node, int from, struct piece *piece);

/* The delta `number` of this node's own store. It frees `changes`. */
void node_committed(struct node *node, uint64_t number, struct changes *changes);
void node_sealed(struct node *node);

/* One of the Parts of a delta in a store's journal. */
void node_replayed(struct node *node, size_t store, uint64_t number, Piece__Part *part);
void node_loaded(struct node *node, struct piece *piece);
void node_stored(struct node *node);
void node_compacted(struct node *node);

/* Tickets rise. A snapshot with this ticket or a later one answers the query. */
void node_ask_fresh(struct node *node, uint64_t ticket);

/* `request` is an encoded welford.Request that changes the cluster. WORK_RESULT answers it. */
void node_command(struct node *node, uint64_t command_id, struct text request);
void node_drain(struct node *node);
void node_health(struct node *node, uint64_t samples, uint64_t refused, bool disk_failing);

/* Whether pieces are expected soon, so that the driver should poll often. */
bool node_is_busy(const struct node *node);
