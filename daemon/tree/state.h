/* The inside of a node, shared by the files of tree/ alone. */
#pragma once

#include "daemon/replica/replica.h"
#include "daemon/series/backlog.h"
#include "daemon/series/topology.h"
#include "daemon/tree/clock.h"
#include "daemon/tree/node.h"
#include "daemon/tree/roster.h"

enum phase {
    /* recovery.c, in this order. A cluster without stores goes from PLANNING to IDLE. */
    PHASE_REPORTING,     /* for the children's reports */
    PHASE_PLANNING,      /* for the plan */
    PHASE_LOADING,       /* until all have recorded the generation and have the state */
    PHASE_CHECKPOINTING, /* until the keepers have it under the new generation */
    PHASE_REPLAYING,     /* until this node has settled and read its journals */
    /* round.c, in a loop. */
    PHASE_IDLE,      /* for the round to be due */
    PHASE_SEALING,   /* for this node's deltas */
    PHASE_GATHERING, /* for the children's contributions, in order */
    PHASE_LOGGING,   /* the root: for its log */
    PHASE_RECEIVING, /* the others: for the epoch */
    /* The end. */
    PHASE_FINISHING, /* for the last epoch to be logged */
    PHASE_DONE,
};

struct neighbour {
    int rank;
    struct pieces inbox;
    size_t taken;                /* from the inbox */
    bool has_received, has_sent; /* since the last node_advance */
    int64_t last_seen_us, last_sent_us;
};

struct journal {
    uint64_t store;
    bool durable;
    uint64_t generation;  /* of the last job before this one that it was in */
    uint64_t received;    /* the last delta given to the node */
    uint64_t contributed; /* the last one sent up */
    uint64_t trimmed;
    /* Trim up to `delta` once every keeper has `epoch`. */
    struct {
        uint64_t epoch, delta;
    } trim;
};

struct command {
    uint32_t rank;
    uint64_t command_id;
    ProtobufCBinaryData request; /* owned */
};

/* What rides up the tree beside the samples. */
struct news {
    bool again, drain;
    uint64_t stored_epoch;
    VEC(uint64_t) stores, deltas;
    VEC(Piece__Health) health;
    VEC(struct command) commands;
};

struct recovery {
    VEC(Piece__Reports *) reports; /* this subtree's */
    struct piece *plan, *roster;
    bool state_loaded, ready_sent;
    bool is_source;
    uint64_t state_generation; /* of the job that left the state */
};

struct keeper {
    bool is_keeper;
    uint64_t stored_epoch;  /* every epoch up to it is on disk, or was a heartbeat */
    VEC(uint64_t) unstored; /* epochs that the store is writing */
    bool behind;            /* it skipped an epoch, and needs a checkpoint */
    bool compacting;
    size_t log_bytes;
};

struct round {
    int64_t due_us, started_us;
    int64_t taken_us, sent_us; /* when this node closed its own share, and passed all up */
    bool hurried, hurry_next, sealed;
    struct backlog backlog;
    struct news news;
    uint32_t pieces_left;         /* of the contribution or the epoch being read */
    bool reading;                 /* its head has been read */
    Piece__Epoch *epoch;          /* being received, or logged by the root */
    struct pieces pieces;         /* of that epoch, head first */
    uint64_t ticket, next_ticket; /* fresh queries that this epoch and the next one answer */
    bool last;
};

/* The root's alone. */
struct root {
    struct roster roster;
    int64_t expiry_due_ms;
};

struct node {
    struct node_setup setup;
    Piece__Settings settings;
    struct tiers tiers; /* the root's: what `settings` points to */
    enum phase phase;
    struct instant now;

    /* The children in the order of a reduce, then the parent. */
    struct neighbour *neighbours;
    int child_count, neighbour_count;
    int next_child; /* the one being waited for */

    VEC(struct work) work;
    size_t work_taken;
    unsigned unanswered_work; /* of recovery, not yet answered */

    struct replica replica;
    uint64_t epoch; /* the last one applied whole */
    struct clock_estimate clock;
    VEC(struct journal) journals;

    /* For the next contribution. */
    struct backlog pending;
    size_t journaled; /* moments that its own journal holds for `pending` */
    VEC(struct command) commands;
    Piece__Health health;
    bool health_changed, drain;
    uint64_t fresh_asked;

    struct recovery recovery;
    struct round round;
    struct keeper keeper;
    struct root root;
};

static inline bool node_is_root(const struct node *node)
{
    return node->setup.rank == 0;
}

/* Whether the job has had its first epoch. Until then, all samples are from journals. */
static inline bool node_is_serving(const struct node *node)
{
    return node->epoch % (UINT64_C(1) << EPOCH_SEQUENCE_BITS) > 0;
}

static inline const struct grid *node_grid(const struct node *node)
{
    return &node->replica.working.history.grid;
}

static inline struct neighbour *node_parent(struct node *node)
{
    return &node->neighbours[node->child_count];
}

/* node.c. The senders do not take over the caller's hold; node_flood and node_emit do. */
void node_emit(struct node *node, struct work work);
void node_send(struct node *node, struct neighbour *to, struct piece *piece);
void node_send_down(struct node *node, struct piece *piece);
void node_flood(struct node *node, const struct neighbour *from, struct piece *piece);
struct piece *neighbour_peek(const struct neighbour *neighbour);
struct piece *neighbour_take(struct neighbour *neighbour);

/* recovery.c and round.c. A step returns whether it changed anything. */
bool recovery_step(struct node *node);
void recovery_stored(struct node *node);
void recovery_free(struct recovery *recovery);
bool round_step(struct node *node);
void round_hurry(struct node *node, const struct neighbour *from, uint64_t epoch);
void round_free(struct round *round);

/* root.c: turns the gathered round into the next epoch, and applies it to the working replica. */
void root_make_epoch(struct node *node);

/* removal.c. The root's calls add their pieces to the epoch that it is making. */
void removal_apply(struct node *node, struct piece *piece);
void removal_start(struct node *node, int64_t clock_ms);
void removal_expire(struct node *node);
bool removal_delete(struct node *node, const Welford__Delete *request, uint64_t *count,
                    struct error *error);

/* merge.c. */
void merge_journal_if_due(struct node *node);

/* keeper.c. */
void keeper_log(struct node *node);
void keeper_stored(struct node *node);
void keeper_applied(struct node *node, struct snapshot *snapshot, uint64_t stored_by_all);
