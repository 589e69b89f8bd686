/* The inside of a node, which only the files of tree/ share. The thread that drives the node owns
 * all of it. */
#pragma once

#include "daemon/replica/replica.h"
#include "daemon/series/backlog.h"
#include "daemon/series/topology.h"
#include "daemon/tree/clock.h"
#include "daemon/tree/node.h"
#include "daemon/tree/roster.h"

/* What a node is waiting for. */
enum phase {
    /* recovery.c, in this order. A cluster without stores goes from PLANNING to IDLE. */
    PHASE_REPORTING,     /* waits for the children's reports */
    PHASE_PLANNING,      /* waits for the plan */
    PHASE_LOADING,       /* until all have recorded the generation and have the state */
    PHASE_CHECKPOINTING, /* until the keepers have it under the new generation */
    PHASE_REPLAYING,     /* until this node has settled and read its journals */
    /* round.c, in a loop. */
    PHASE_IDLE,      /* waits for the round to be due */
    PHASE_SEALING,   /* waits for this node's deltas */
    PHASE_GATHERING, /* waits for the children's contributions, in order */
    PHASE_LOGGING,   /* the root waits for its store to log the epoch */
    PHASE_RECEIVING, /* any other node waits for the epoch */
    /* The end. */
    PHASE_FINISHING, /* waits for the last epoch to be logged */
    PHASE_DONE,
};

/* The node's parent, or one of its children. */
struct neighbour {
    int rank;
    struct pieces inbox;
    size_t taken;                /* how many pieces of the inbox have been read */
    bool has_received, has_sent; /* whether a piece came or went since the last node_advance */
    int64_t last_seen_us, last_sent_us;
};

/* How far the journal of one of this rank's stores has got. */
struct journal {
    uint64_t store;
    bool durable;
    uint64_t generation;  /* of the last job that the store settled in before this one */
    uint64_t received;    /* the last delta given to the node */
    uint64_t contributed; /* the last delta that went into a round */
    uint64_t trimmed;
    /* Trim up to `delta` once every keeper has `epoch`. */
    struct {
        uint64_t epoch, delta;
    } trim;
};

/* A request that changes the cluster, on its way from the rank that was asked to the root. */
struct command {
    uint32_t rank;
    uint64_t command_id;
    ProtobufCBinaryData request; /* an encoded welford.Request, which the command owns */
};

/* What goes up the tree beside the samples, for this node and the children that it has read. */
struct news {
    /* Whether some node asks for the next round at once, or for a drain. */
    bool again, drain;
    uint64_t stored_epoch; /* the last epoch that every keeper among them has on disk */
    /* The watermarks that have moved, as two parallel lists. */
    VEC(uint64_t) stores, deltas;
    VEC(Piece__Health) health;
    VEC(struct command) commands;
};

struct recovery {
    VEC(Piece__Reports *) reports; /* of the stores in this subtree */
    struct piece *plan, *roster;
    bool state_loaded, ready_sent;
    bool is_source;
    uint64_t state_generation; /* of the job that left the state */
};

struct keeper {
    bool is_keeper;
    uint64_t stored_epoch;  /* every epoch up to it is on disk, or was a heartbeat */
    VEC(uint64_t) unstored; /* epochs that the store is writing */
    bool behind;            /* its log has skipped an epoch, so it needs a checkpoint */
    bool compacting;
    size_t log_bytes;
};

struct round {
    int64_t due_us, started_us;
    /* When this node took its own deltas into the round, and when it sent its contribution up. */
    int64_t taken_us, sent_us;
    bool hurried, hurry_next, sealed;
    struct backlog backlog;
    struct news news;
    uint32_t pieces_left; /* of the contribution or the epoch being read */
    bool reading;         /* the first piece of that one has been read */
    Piece__Epoch *epoch;  /* being received, or logged by the root */
    struct pieces pieces; /* of that epoch, head first */
    /* The last fresh queries that this epoch and the next one answer. */
    uint64_t ticket, next_ticket;
    bool last;
};

/* The state that only the root has. */
struct root {
    struct roster roster;
    int64_t expiry_due_ms;
};

struct node {
    struct node_setup setup;
    Piece__Settings settings;
    struct tiers tiers; /* this node's --history, which `settings` points to */
    enum phase phase;
    struct instant now;

    /* The children in the order of a reduce, then the parent. */
    struct neighbour *neighbours;
    int child_count, neighbour_count;
    int next_child; /* the child that the node is waiting for */

    VEC(struct work) work;
    size_t work_taken;
    unsigned unanswered_work; /* how much of recovery's work the stores have yet to answer */

    struct replica replica;
    uint64_t epoch; /* the last epoch that was applied whole */
    struct clock_estimate clock;
    VEC(struct journal) journals;

    /* What waits for the next contribution. */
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

/* node.c. node_send and node_send_down leave the caller its hold on the piece. node_emit takes over
 * the work, and node_flood the piece, which it sends to every neighbour except `from`. */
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
/* Starts the round of `epoch` before it is due, and tells every neighbour except `from`. */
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

/* merge.c: asks the store to merge the journal's unsent deltas, if rounds are stuck. */
void merge_journal_if_due(struct node *node);

/* keeper.c. keeper_log asks a keeper's store to log the round's epoch, and keeper_stored takes the
 * store's answer. Every node calls keeper_applied after each epoch, to start the checkpoint and the
 * trims that are due. `stored_by_all` is the last epoch that every keeper has on disk. */
void keeper_log(struct node *node);
void keeper_stored(struct node *node);
void keeper_applied(struct node *node, struct snapshot *snapshot, uint64_t stored_by_all);
