/* What a node asks of the program around it. Whoever takes a work item owns what it points to. */
#pragma once

#include "daemon/replica/snapshot.h"

enum work_kind {
    /* Send `piece` to `rank`. Pieces between two ranks keep their order. */
    WORK_SEND,
    /* Seal every worker's delta. Give node_committed all that is committed by then, and call
     * node_sealed. A failing disk does not hold this up. */
    WORK_SEAL,
    /* Answer from `snapshot` from now on. After the first, take samples. */
    WORK_PUBLISH,
    /* The command `command_id` took effect or failed, as `result` says. */
    WORK_RESULT,
    /* Take no more samples: the next WORK_SEAL is the last. */
    WORK_DRAIN,
    /* Log `text`: a warning, or with `is_refusal` the reason why the job refuses to start. */
    WORK_NOTE,
    /* Every rank is ending: cleanly, or with `is_refusal` because the job refuses to start. */
    WORK_FINISH,
    /* End the job at once, because of `text`. */
    WORK_ABORT,

    /* The rest is for the stores, by their place among the node's reports; 0 is its own. All but
     * the last three are done in order, and each is answered by node_stored once it is
     * on disk. While the disk fails they are tried again. */

    /* Every store records that it has seen `generation`. */
    WORK_RECORD,
    /* Give node_loaded the pieces of the checkpoint of `store`, then those of its log. */
    WORK_LOAD,
    /* Store 0 replaces its checkpoint, log and roster with `snapshot`, in one step. */
    WORK_CHECKPOINT,
    /* Every store records the Settlement in the Plan `piece`. All drop their checkpoints and logs,
     * except store 0 if this node `is_keeper`. */
    WORK_SETTLE,
    /* Give node_replayed the journal of `store` above `delta`. */
    WORK_REPLAY,
    /* Store 0 logs `pieces` as `epoch`. A Roster among them replaces the stored one. */
    WORK_LOG,
    /* `store` drops its journal up to `delta`. Not answered. */
    WORK_TRIM,
    /* Store 0 replaces some deltas of its journal with `pieces`, numbered `delta`. The
     * first piece is a Merged. It may be given up. Not answered. */
    WORK_MERGE,
    /* As WORK_CHECKPOINT, but begun after earlier WORK_LOGs and done beside later ones, whose
     * epochs and roster stay. It may be given up. Answered either way by node_compacted. */
    WORK_COMPACT,
};

/* Each kind uses only the fields that its comment names. */
struct work {
    enum work_kind kind;
    int rank;
    size_t store;
    uint64_t generation, epoch, delta, command_id;
    bool is_keeper, is_refusal;
    struct piece *piece;
    struct pieces pieces;
    struct snapshot *snapshot;
    char *text;
    struct work_result {
        uint64_t epoch, count;
        uint32_t reason; /* with `text`, if it failed */
    } result;
};

static inline bool work_is_for_store(const struct work *work)
{
    return work->kind >= WORK_RECORD;
}

static inline void work_free(struct work *work)
{
    piece_release(work->piece);
    pieces_release(&work->pieces);
    snapshot_release(work->snapshot);
    free(work->text);
    *work = (struct work){0};
}
