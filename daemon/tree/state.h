/* The inside of a node, which only the files of tree/ share. The thread that drives the node owns
 * all of it. */
#pragma once

#include "daemon/replica/replica.h"
#include "daemon/series/backlog.h"
#include "daemon/series/topology.h"
#include "daemon/tree/attendance.h"
#include "daemon/tree/clock.h"
#include "daemon/tree/filing.h"
#include "daemon/tree/node.h"
#include "daemon/tree/roster.h"
#include "daemon/tree/voters.h"

/* What a node is waiting for. */
enum phase {
    PHASE_ALONE, /* waits for a job. A lasting node comes back here from any phase up to LOGGING */
    /* recovery.c, in this order. A plain job without stores goes from PLANNING to IDLE. */
    PHASE_REPORTING,     /* waits for the children's reports */
    PHASE_PLANNING,      /* waits for the plan */
    PHASE_LOADING,       /* until all have the state, and the generation is recorded */
    PHASE_CHECKPOINTING, /* until the keepers have that state on disk */
    PHASE_SETTLING,      /* until the settlement is recorded */
    /* round.c, in a loop. */
    PHASE_IDLE,      /* waits for the round to be due */
    PHASE_SEALING,   /* waits for this node's deltas */
    PHASE_GATHERING, /* waits for the children's contributions, in order */
    PHASE_RECEIVING, /* any node but the root waits for the epoch */
    PHASE_LOGGING,   /* the root of a plain job waits for its store to log the epoch */
    /* The end. */
    PHASE_FINISHING, /* waits for the last epoch to be logged */
    PHASE_DONE,
};

#define NO_RANK (-1)
#define ALONE_US INT64_C(1000000) /* how long a node with no job may go without a node_advance */

/* The node's parent, or one of its children. */
struct neighbour {
    int rank;
    struct pieces inbox;
    size_t taken;                /* how many pieces of the inbox have been read */
    bool has_received, has_sent; /* whether a piece came or went since the last node_advance */
    int64_t last_seen_us, last_sent_us;
    int awaits;       /* the rank that it says its overdue round waits for, or NO_RANK */
    bool needs_state; /* some rank on its side is reloading its replica */
};

/* What a node with no disk sent in one round, as Parts. It stands in for a journal. */
struct share {
    uint64_t delta; /* the last that it includes */
    bool has_ids;   /* of the node's replica */
    struct pieces parts;
};

/* How far the journal of one of this rank's stores has got. The deltas above `counted` and up to
 * `sent` are replayed into `replayed`, and those above `sent` are in `pending`. */
struct journal {
    uint64_t store;
    bool durable;
    uint64_t generation; /* of the last job that the store settled in before this process */
    uint64_t trimmed;
    uint64_t counted;  /* the last delta that this job's state has, or that is on its way there */
    uint64_t sent;     /* the last delta that any job can have had */
    uint64_t received; /* the last delta committed */
    /* Trim up to `delta` once `epoch` is stored. */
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

/* This node's commands that have no WORK_RESULT yet, each list with the oldest first. */
struct commands {
    VEC(struct command) unsent;
    VEC(uint64_t) sent;        /* their ids */
    VEC(struct work) unstored; /* results whose epochs are not stored yet */
    int64_t last_result_us;
};

/* What goes up the tree beside the samples, for this node and the children that it has read. */
struct news {
    bool again, soon, drain; /* as in a Contribution */
    VEC(Piece__Stored) stored;
    /* The watermarks that have moved, as two parallel lists. */
    VEC(uint64_t) stores, deltas;
    VEC(Piece__Health) health;
    conditions_t conditions;
    VEC(Piece__Holding *) holdings;
    VEC(struct command) commands;
};

/* What a job has each store do, in this order. chores.c says when. */
enum chore {
    CHORE_NONE,
    CHORE_RECORD,
    CHORE_CHECKPOINT,
    CHORE_SETTLE,
    CHORE_FINALIZE, /* settles again without the old voters, if the job has changed the set */
};

/* Work that the stores have yet to answer. */
struct errand {
    enum work_kind kind;
    uint64_t job;     /* the number of the node's job in which it was asked */
    enum chore chore; /* that it belongs to, if any */
    uint64_t epoch;   /* that it stores, if any */
    size_t bytes;
};

struct recovery {
    VEC(Piece__Reports *) reports; /* of the stores in this subtree */
    Piece__Plan *plan;
    struct piece *roster;
    bool ready_sent;
    int64_t clock_ahead_ms; /* for the settlement */
    /* The spreading of the state. */
    bool is_reloading, state_passed;
    struct neighbour *upstream;    /* on the way to the source; NULL at the source */
    struct snapshot_writer stream; /* at a source whose state is in memory */
};

struct keeper {
    bool is_keeper;
    bool behind; /* its checkpoint and log do not add up to the replica, so it needs a checkpoint */
    bool compacting;
    size_t log_bytes;
    uint64_t stored_epoch; /* every epoch of this job up to it is on disk, or was a heartbeat */
};

struct round {
    int64_t due_us, started_us;
    /* When this node took its own deltas into the round, and when it sent its contribution up. */
    int64_t taken_us, sent_us;
    bool hurried, hurry_next;
    uint64_t seal; /* the number of the first WORK_SEAL since it started */
    int told;      /* the rank that the node has told its neighbours it waits for, or NO_RANK */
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

/* What the root knows of the idle series under one lifetime, on the cluster's clock. */
struct expiry {
    int64_t started_ms;
    bool has_scanned;
    int64_t scanned_ms, oldest_ms; /* the last scan, and the oldest last change that it left */
};

/* The state that only the root has. */
struct root {
    struct roster roster;
    uint64_t take_overs; /* for the roster, from the first epoch on */
    VEC(int64_t)
    taking_from_us;          /* by rank: since when it has taken samples; empty in a plain job */
    VEC(enum chore) votes;   /* by rank: the last chore that a voter has done */
    int64_t clock_offset_us; /* by the plan's clock, which lasting nodes go by */
    struct expiry expiry, job_expiry;
    struct filing filing;
};

/* A node's place in its current job. All zero is none. */
struct membership {
    Piece__Join *join;
    uint64_t id; /* the job's, if this is its root */
    int rank, size;
    bool is_voter;
    bool is_founder; /* it is the root of lasting nodes that begin a new cluster */
    int64_t interval_us, stall_timeout_us;
    /* The children in the order of a reduce, then the parent. */
    struct neighbour *neighbours;
    int child_count, neighbour_count;
    int next_child; /* the child that the node is waiting for */
    /* The chores that the job has reached, and that this node's stores have been given and done. */
    enum chore chore_due, chore_asked, chore_done;
    bool replay_asked;
    struct piece *end; /* an End, once the job is over */
};

/* A lasting node's own end. */
struct stop {
    bool is_asked;
    uint64_t seal; /* the number of the WORK_SEAL that takes its last samples; 0 until it begins */
    int64_t deadline_us;
};

struct node {
    struct node_setup setup; /* its pointers lead to the next two, or are NULL */
    Piece__Reports *reports; /* kept up to date with all that the stores have been asked */
    Piece__Settings *settings;
    int64_t started_us;
    enum phase phase;
    struct instant now;
    struct pauses pauses; /* that wait for it to know the cluster's clock */

    VEC(struct work) work;
    size_t work_taken;
    VEC(struct errand) errands; /* the oldest first */

    struct replica replica;
    bool has_state;         /* `whole` is from a job, and not the empty one that it began with */
    bool is_replica_whole;  /* it is `whole`, with no part of a later epoch or another state */
    struct snapshot *whole; /* the newest state that the node has had all of */
    struct snapshot *published; /* the one that it answers from */
    uint64_t epoch;             /* the last epoch of this job that was applied whole */
    uint64_t state_generation;  /* of the job that left the state which this job began with */
    struct clock_estimate clock;

    /* Its own samples on their way to a contribution. */
    VEC(struct journal) journals;
    struct backlog replayed, pending;
    uint64_t replaying;     /* the number of the delta that was last added to `replayed` */
    size_t journaled_bytes; /* the samples that its own journal holds for `pending` */
    int64_t contributed_us; /* when a round last took `pending` */
    VEC(struct share) shares;
    uint64_t seals_asked, seals_passed;
    /* When the open WORK_SEAL was asked, and when a replay last made progress. */
    int64_t seal_asked_us, replayed_us;
    int64_t slow_until_us; /* the rounds do not wait for its disk before then */
    bool is_barred;

    struct commands commands;
    Piece__Health health;
    VEC(uint8_t) condition;  /* encoded */
    Piece__Holding *holding; /* for the next round; or NULL */
    bool health_changed, condition_changed, drain, is_draining;
    VEC(char *) new_hosts; /* at the root: those to expect from the next epoch on */
    uint64_t fresh_asked;
    struct stop stop;

    uint64_t job_count;
    char *head;           /* the root of its last job that had a plan */
    Piece__End *last_end; /* of its last job */
    bool was_refused;
    int64_t alone_since_us;

    struct membership job;
    struct recovery recovery;
    struct round round;
    struct keeper keeper;
    struct root root;
};

static inline bool node_is_lasting(const struct node *node)
{
    return node->setup.is_lasting;
}

static inline bool node_is_root(const struct node *node)
{
    return node->job.rank == 0;
}

/* Whether the node is in a job that has had its first epoch. */
static inline bool node_is_serving(const struct node *node)
{
    return node->epoch % (UINT64_C(1) << EPOCH_SEQUENCE_BITS) > 0;
}

static inline bool node_is_slow(const struct node *node)
{
    return node->now.us < node->slow_until_us;
}

/* How long a round may take before it is overdue. */
static inline int64_t node_patience_us(const struct node *node)
{
    int64_t least_us = node->setup.patience_us;
    return int64_min(int64_max(node->job.interval_us, least_us), 2 * least_us);
}

static inline const struct grid *node_grid(const struct node *node)
{
    return &node->replica.working.history.grid;
}

static inline struct neighbour *node_parent(struct node *node)
{
    return &node->job.neighbours[node->job.child_count];
}

/* A function named _step returns whether it changed anything. One named _watch returns the time at
 * which to call it again. */

/* node.c. node_emit takes over the work. node_freeze makes the replica the node's whole state, and
 * node_publish also answers from that. */
void node_emit(struct node *node, struct work work);
void node_set_time(struct node *node, struct instant now);
void node_freeze(struct node *node);
void node_publish(struct node *node);

/* membership.c */
void membership_end(struct node *node, const char *cause, const char *culprit, bool is_orderly);
bool membership_step(struct node *node);
void membership_free(struct node *node);
/* Tells the workers to take no more samples, unless they have been told. */
void membership_drain_workers(struct node *node);

/* neighbours.c. node_send and node_send_down leave the caller its hold on the piece. node_send_up
 * takes it over, as does node_flood, which sends it to every neighbour except `from`. */
void neighbours_link(struct node *node);
void neighbours_free(struct node *node);
int64_t neighbours_watch(struct node *node, bool was_paused);
void node_send(struct node *node, struct neighbour *to, struct piece *piece);
void node_send_up(struct node *node, struct piece *piece);
void node_send_down(struct node *node, struct piece *piece);
void node_flood(struct node *node, const struct neighbour *from, struct piece *piece);
struct piece *neighbour_peek(const struct neighbour *neighbour);
struct piece *neighbour_take(struct neighbour *neighbour);
/* The neighbour on the way to `rank`, which is not the node's own. */
struct neighbour *neighbour_towards(struct node *node, int rank);

/* overdue.c: finds out which rank an overdue round waits for. */
int64_t overdue_watch(struct node *node);

/* reports.c: what a node knows of its own stores. */
void reports_begin(struct node *node, const Piece__Reports *opened);
/* Returns the reports as they are now, for message_free. */
Piece__Reports *reports_make(const struct node *node);
void reports_settle(struct node *node, const Piece__Settlement *settlement, int64_t clock_ahead_ms);
void reports_unsettle(struct node *node);
/* Returns the Plan for WORK_BEGIN or WORK_SETTLE. */
struct piece *reports_record(const struct node *node);

/* recovery.c */
bool recovery_step(struct node *node);
void recovery_free(struct recovery *recovery);

/* reload.c: replaces the replica. reload_own begins a lasting node's life, and reload_own_done
 * follows its WORK_LOAD. reload_step returns true once the plan's state has passed this node. */
void reload_own(struct node *node);
void reload_own_done(struct node *node);
void reload_begin(struct node *node);
bool reload_step(struct node *node);
/* Puts the job's settings in force, once the state is whole. */
void reload_end(struct node *node);
void reload_loaded(struct node *node);

/* chores.c. errand_ask gives the stores ordered work, and errand_count counts such work of one kind
 * that is unanswered, from any job. */
void errand_ask(struct node *node, struct errand errand, struct work work);
size_t errand_count(const struct node *node, enum work_kind kind);
bool chores_step(struct node *node);
/* Takes a Vote, at the root or on its way there. */
void chores_vote(struct node *node, struct piece *piece);
/* At the root: whether this voter has done the chore that the start's phase waits for. */
bool chores_have_vote(const struct node *node, uint32_t rank);
/* Whether the job may go on past the chore that is due, as far as this node can tell. */
bool chores_allow(const struct node *node);

/* journals.c: the node's own deltas. */
void journals_open(struct node *node);
bool journals_step(struct node *node);
/* Whether `replayed` and `pending` have all that the state lacks. */
bool journals_are_ready(const struct node *node);
bool journals_have_news(const struct node *node);
/* Whether so many old samples wait that the next round should not. */
bool journals_are_full(const struct node *node);
/* Moves those two into the round, with their watermarks. */
void journals_contribute(struct node *node);
void journals_trim(struct node *node, uint64_t stored_epoch);
/* Asks for a WORK_SEAL, unless one is open or the one with this number has been asked. Returns
 * whether that one has passed. */
bool journals_seal(struct node *node, uint64_t number);
/* Notes a disk that keeps a lasting node's rounds waiting. */
int64_t journals_watch(struct node *node);
void journals_free(struct node *node);

/* shares.c. shares_keep copies `pending`, and shares_replay adds to `replayed` what the job's state
 * lacks. Call shares_unresolve before any series leaves the replica. */
void shares_keep(struct node *node);
void shares_unresolve(struct node *node);
void shares_replay(struct node *node);
void shares_drop(struct node *node, uint64_t delta);

/* merge.c: asks the store to merge the journal's unsent deltas, if rounds are stuck. */
void merge_journal_if_due(struct node *node);

/* round.c */
bool round_step(struct node *node);
/* Starts the round of `epoch` before it is due, and tells every neighbour except `from`. */
void round_hurry(struct node *node, const struct neighbour *from, uint64_t epoch);
void round_free(struct round *round);

/* news.c */
void news_add(struct news *news, const Piece__Contribution *child);
struct piece *news_encode(const struct news *news, uint64_t epoch, size_t pieces);
void news_free(struct news *news);

/* commands.c */
void commands_send(struct node *node);
void commands_take_results(struct node *node, const Piece__Epoch *epoch);
/* Answers every open command with an error. */
void commands_fail(struct node *node);
void commands_free(struct commands *commands);

/* root.c: turns the gathered round into the next epoch, and applies it to the working replica. */
void root_make_epoch(struct node *node);
void root_free(struct root *root);

/* removal.c. The root's calls add their pieces to the epoch that it is making. */
void removal_apply(struct node *node, struct piece *piece);
void removal_start(struct node *node, int64_t clock_ms);
void removal_expire(struct node *node);
bool removal_delete(struct node *node, const Welford__Delete *request, uint64_t *count,
                    struct error *error);

/* keeper.c. keeper_log asks a keeper's store to log the round's epoch, and keeper_stored takes the
 * store's answer. Every node calls keeper_applied after each epoch. */
void keeper_log(struct node *node);
void keeper_checkpoint(struct node *node, enum chore chore);
void keeper_stored(struct node *node, uint64_t epoch);
void keeper_applied(struct node *node);
/* The epoch before which no later job goes back, even one that takes over from this node's store.
 */
uint64_t keeper_safe_epoch(const struct node *node, const Piece__Epoch *epoch);
/* Adds what this node has stored to the round's news. */
void keeper_report(struct node *node);
