/* What a node asks of the program around it. Whoever takes a work item owns what it points to. */
#pragma once

#include "daemon/replica/snapshot.h"

enum work_kind {
    /* Send `piece` to `rank`. Pieces between two ranks keep their order. */
    WORK_SEND,
    /* Seal every worker's delta. Give node_committed all that is committed by then, and call
     * node_sealed. A failing disk does not hold this up. Only one is open at a time. */
    WORK_SEAL,
    /* Answer from `snapshot` from now on. After the first, take samples. */
    WORK_PUBLISH,
    /* The command `command_id` took effect or failed, as `result` says. */
    WORK_RESULT,
    /* The Call `piece` has arrived: one for this node's archive, and one for the question whose id
     * is `command_id`. */
    WORK_CALL,
    WORK_REPLY,
    /* Take no more samples: the next WORK_SEAL is the last. */
    WORK_DRAIN,
    /* Log `text`: a warning, or with `is_refusal` the reason why the job refuses to start. */
    WORK_NOTE,
    /* End this process: after a stop, with `is_drain` after a drain of the whole cluster, or with
     * `is_refusal` because the job refuses to start. */
    WORK_FINISH,
    /* End the process at once, and so the job, because of `text`. Not for a lasting node. */
    WORK_ABORT,
    /* A lasting node has left its job, because of `text`. Finish the sends, and give it no more of
     * that job's pieces. */
    WORK_LEAVE,

    /* The rest is for the rank's stores. `store` is an index into the node's reports, and store 0
     * is its own. The kinds from WORK_BEGIN to WORK_LOG are done in order, and each is answered by
     * node_stored once it is done and on disk. While the disk fails they are tried again. */

    /* Store 0 commits nothing more, and acts as a failing disk whose error is `text`. Not
     * answered. */
    WORK_BAR,
    /* Store 0 records the Settlement in the Plan `piece`, which has this process's incarnation. It
     * commits no seal before that. Only a lasting node asks this, before it first
     * publishes. */
    WORK_BEGIN,
    /* Every store records that it has seen `generation`. Any compaction is given up first. */
    WORK_RECORD,
    /* Give node_loaded the pieces of the checkpoint of `store`, then those of its log. */
    WORK_LOAD,
    /* Store 0 replaces its checkpoint, log and roster with `snapshot`, in one step. */
    WORK_CHECKPOINT,
    /* Every store records the Settlement in the Plan `piece`, and drops its checkpoint and log.
     * With `is_keeper`, store 0 keeps them. */
    WORK_SETTLE,
    /* Give node_replayed the deltas above `delta` in the journal of `store`. The node ignores those
     * that it has from node_committed. */
    WORK_REPLAY,
    /* Store 0 logs `pieces` as `epoch`. A Roster among them replaces the stored one. */
    WORK_LOG,
    /* `store` drops its journal up to `delta`. Not answered. */
    WORK_TRIM,
    /* Store 0 replaces the deltas of its journal up to `delta` with `pieces`. The first piece is a
     * Merged, which says where they begin. The store may give it up. Not answered. */
    WORK_MERGE,
    /* Store 0 replaces its checkpoint, and its log up to that epoch, with `snapshot`. This begins
     * after earlier WORK_LOGs and goes on beside later ones, whose epochs and roster stay. The
     * store may give it up. Answered either way by node_compacted. */
    WORK_COMPACT,
};

/* Each kind uses only the fields that its comment names. */
struct work {
    enum work_kind kind;
    int rank;
    size_t store;
    uint64_t generation, epoch, delta, command_id;
    bool is_keeper, is_refusal, is_drain;
    struct piece *piece;
    struct pieces pieces;
    struct snapshot *snapshot;
    char *text;
    struct work_result {
        uint64_t epoch, count;
        uint32_t reason; /* why the command failed; `text` then has the message */
    } result;
};

static inline bool work_is_for_store(const struct work *work)
{
    return work->kind >= WORK_BAR;
}

static inline void work_free(struct work *work)
{
    piece_release(work->piece);
    pieces_release(&work->pieces);
    snapshot_release(work->snapshot);
    free(work->text);
    *work = (struct work){0};
}
