/* One rank's part in recovery and in the rounds, as a state machine that does no I/O.
 *
 * The driver reports events, calls node_advance with the time, and carries out the work that
 * node_next_work returns. One thread drives a node. The daemon's driver is cluster/, and
 * tests/sim drives thousands of nodes in one process. */
#pragma once

#include "daemon/intake/changes.h"
#include "daemon/tree/work.h"

/* An epoch's number has its job's generation in the high bits, and a sequence in this many low
 * bits. */
#define EPOCH_SEQUENCE_BITS 32

/* One point in time, on the node's monotonic clock and on its wall clock. */
struct instant {
    int64_t us; /* on the monotonic clock */
    int64_t unix_us;
};

struct node_setup {
    int rank, size;
    /* The reports of this rank's stores, its own first. node_new copies them. */
    const Piece__Reports *reports;
    /* The root's settings hold for the whole job. Any other node uses only the stall timeout of its
     * own, and only until the root's arrive. */
    const Piece__Settings *settings;
    /* A keeper compacts its log once that is larger than both this and twice the state. */
    size_t log_bytes;
    /* A journal is merged once a round is `merge_after_us` late, if that saves at least
     * `merge_savings` moments (merge.c). */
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

/* Every snapshot that the node has published must have been released. */
void node_free(struct node *node);

/* Does all that is due. Returns the monotonic time at which to call it again if no event comes
 * first. */
int64_t node_advance(struct node *node, struct instant now);
/* Hands over the oldest work item, or returns false if there is none. */
bool node_next_work(struct node *node, struct work *work);

/* ---- Events. Those that take a piece take over the caller's hold on it. ---- */

void node_receive(struct node *node, int from, struct piece *piece);

/* The node's own store has committed the delta `number`. The call frees `changes`. */
void node_committed(struct node *node, uint64_t number, struct changes *changes);
/* Answers WORK_SEAL. */
void node_sealed(struct node *node);

/* Gives the node one Part of the delta `number` from a store's journal, for WORK_REPLAY. */
void node_replayed(struct node *node, size_t store, uint64_t number, Piece__Part *part);
/* Gives the node one piece of a checkpoint or a log, for WORK_LOAD. */
void node_loaded(struct node *node, struct piece *piece);
/* Answers the oldest unanswered work for the stores. */
void node_stored(struct node *node);
/* Answers WORK_COMPACT. */
void node_compacted(struct node *node);

/* Gives the ticket of the newest fresh query. Tickets never fall, and a repeated one asks nothing
 * new. A snapshot whose fresh_ticket has reached this one answers the query. */
void node_ask_fresh(struct node *node, uint64_t ticket);

/* `request` is an encoded welford.Request that changes the cluster. WORK_RESULT answers it. */
void node_command(struct node *node, uint64_t command_id, struct text request);
/* Asks the whole job to stop taking samples, count those that it has, and end. */
void node_drain(struct node *node);
/* Sets the node's counters and the state of its disk, which the next round takes to the roster. */
void node_health(struct node *node, uint64_t samples, uint64_t refused, bool disk_failing);

/* Whether pieces are expected soon, so that the driver should poll often. */
bool node_is_busy(const struct node *node);
