/* One node's part in recovery and in the rounds, as a state machine that does no I/O.
 *
 * The driver reports events, calls node_advance with the time, and carries out the work that
 * node_next_work returns. One thread drives a node. The daemon's driver is cluster/, and
 * tests/sim drives thousands of nodes in one process.
 *
 * Under plain mpirun a node joins one job, and ends with it. A *lasting* node, as the service runs
 * them, outlives its jobs: it publishes a snapshot and takes samples from the start, and joins one
 * job after another. */
#pragma once

#include "daemon/base/instant.h"
#include "daemon/intake/changes.h"
#include "daemon/tree/work.h"

/* What holds for a node's whole life. node_new copies what the pointers lead to. */
struct node_setup {
    /* The reports of its stores as they were opened, its own first. */
    const Piece__Reports *reports;
    /* Its own settings, without the history. A plan says whose hold for the job. */
    const Piece__Settings *settings;
    struct tiers history;
    size_t history_bytes; /* what it keeps of the history in a job where others hold all of it */
    uint64_t process;     /* random: it names this process's incarnation of the stores */
    bool is_lasting;
    /* The hosts that a lasting node calls absent until it has a state. Ends in NULL, or is NULL. */
    const char *const *expected_hosts;

    /* A round is overdue after one interval, but after no less than this and no more than twice
     * this. It then names the node that it waits for, or goes on without a lasting node's disk. */
    int64_t patience_us;
    /* A keeper compacts its log once that is larger than both this and twice the state. */
    size_t log_bytes;
    /* A journal is merged once a round is `merge_after_us` late, if that saves at least
     * `merge_savings_bytes` (merge.c). */
    int64_t merge_after_us;
    size_t merge_savings_bytes;
    /* The bound on the old deltas that wait, and on those of a replay (backlog_bound). 0 is none.
     */
    size_t max_old_bytes;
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

/* ---- Jobs ---- */

/* Whether the node has no job, is not stopping, and has read the state that its store keeps. */
bool node_can_join(const struct node *node);
/* Joins a job. The node copies `join`. If it is the root, the job takes `job_id`, which is random
 * and not 0, and so does a new cluster. */
void node_join(struct node *node, const Piece__Join *join, uint64_t job_id, struct instant now);

/* Ends a lasting node's job, if it has one, and tells the other nodes if it still can. It first
 * reads the pieces that it has. WORK_LEAVE follows. */
void node_end_job(struct node *node, const char *cause, bool is_orderly);
/* Asks the whole job to stop taking samples, count those that it has, and end. A lasting node whose
 * job does not serve stops by itself. */
void node_drain(struct node *node);
/* Stops a lasting node alone. It takes no more samples, and gives its job a few seconds to count
 * and store those that it has. */
void node_stop(struct node *node);

/* ---- Events. Those that take a piece take over the caller's hold on it. ---- */

/* Only between node_join and WORK_LEAVE. */
void node_receive(struct node *node, int from, struct piece *piece);

/* The node's own store has committed the delta `number`. The call frees `changes`. */
void node_committed(struct node *node, uint64_t number, struct changes *changes);
/* Answers WORK_SEAL. */
void node_sealed(struct node *node);

/* Gives the node one Part of the delta `number` from a store's journal, for WORK_REPLAY. */
void node_replayed(struct node *node, size_t store, uint64_t number, Piece__Part *part);
/* Gives the node one piece of a checkpoint or a log, for WORK_LOAD. */
void node_loaded(struct node *node, struct piece *piece);
/* Answers the oldest unanswered work for the stores, which may be from an earlier job. */
void node_stored(struct node *node);
/* Answers WORK_COMPACT. */
void node_compacted(struct node *node);

/* Gives the ticket of the newest fresh query. Tickets never fall, and a repeated one asks nothing
 * new. A snapshot whose fresh_ticket has reached this one answers the query. */
void node_ask_fresh(struct node *node, uint64_t ticket);

/* `request` is an encoded welford.Request that changes the cluster. WORK_RESULT answers it. */
void node_command(struct node *node, uint64_t command_id, struct text request);
/* Sends a Call on its way. One that has no job to travel in is dropped: callers wait for replies
 * only so long. */
void node_call(struct node *node, struct piece *piece);
/* Sets what the node has of the archive, which the next round takes to the roster. A holding that
 * was made for another job is dropped. */
void node_set_holding(struct node *node, const Piece__Holding *holding);
/* Sets the node's counters and the state of its disk, which the next round takes to the roster. */
void node_health(struct node *node, uint64_t samples, uint64_t refused, bool disk_failing);
/* Sets the node's warnings and settings, which the next round takes to the roster if they have
 * changed. That makes no store write anything. */
void node_set_condition(struct node *node, const Piece__Condition *condition);
/* At the root: has the next epoch add those of these hosts that the roster lacks, as absent. The
 * list replaces one that still waits. */
void node_expect(struct node *node, char *const *hosts, size_t count);
/* Says whether the node's host can launch a job. Only such a host is made a voter. */
void node_set_can_launch(struct node *node, bool can_launch);

/* ---- Looking at a node ---- */

/* Whether pieces are expected soon, so that the driver should poll often. */
bool node_is_busy(const struct node *node);

/* The memory of the old samples (series/backlog.h) that it has yet to send up the tree. */
size_t node_old_bytes(const struct node *node);

enum node_stage {
    NODE_STARTING,
    NODE_ALONE,
    NODE_JOINING,
    NODE_SERVING,
    NODE_STOPPING,
};

/* What a launcher needs to know of a lasting node. The pointers are valid until the next call. */
struct node_view {
    enum node_stage stage;
    int64_t alone_since_us;
    const Piece__Settlement *settlement; /* the newest that it knows, or NULL */
    const struct snapshot *snapshot;     /* the last that it published */
    const char *head;                    /* the root of its current or last job, or "" */
    const Piece__End *end;               /* of its last job; empty if it has had none */
    bool was_refused;
    bool is_slow;             /* the rounds go on without its disk */
    bool wants_new_job;       /* it is the root, and a new job would change the voters */
    const char *awaited_disk; /* at the root: a voter whose store the start waits for, or "" */
};

struct node_view node_view(const struct node *node);
