/* Decides what goes to disk in a running job: the keepers' logs and checkpoints, and the trims of
 * every node's journals. */
#include "daemon/tree/state.h"

#include <assert.h>

/* Rounds wait for the root's log alone. Another keeper that falls this far behind skips epochs, and
 * catches up with a checkpoint. Meanwhile no journal is trimmed. */
#define MAX_UNSTORED_EPOCHS 8

void keeper_log(struct node *node)
{
    struct keeper *keeper = &node->keeper;
    const struct round *round = &node->round;
    if (!keeper->is_keeper || !round->epoch->logged)
        return;
    keeper->behind |= keeper->unstored.count >= MAX_UNSTORED_EPOCHS;
    if (keeper->behind)
        return;
    struct work work = {WORK_LOG, .epoch = round->epoch->number};
    for (size_t i = 0; i < round->pieces.count; i++) {
        vec_push(&work.pieces, piece_hold(round->pieces.at[i]));
        keeper->log_bytes += round->pieces.at[i]->size;
    }
    vec_push(&keeper->unstored, work.epoch);
    node_emit(node, work);
}

/* If the store has nothing left to write, the epochs since the last logged one were heartbeats.
 * They changed nothing, so they count as stored. */
static void keep_heartbeats(struct node *node)
{
    struct keeper *keeper = &node->keeper;
    if (keeper->unstored.count == 0 && !keeper->behind && keeper->stored_epoch < node->epoch)
        keeper->stored_epoch = node->epoch;
}

void keeper_stored(struct node *node)
{
    struct keeper *keeper = &node->keeper;
    assert(keeper->unstored.count > 0);
    keeper->stored_epoch = keeper->unstored.at[0];
    vec_remove(&keeper->unstored, 0, 1);
    keep_heartbeats(node);
}

static void checkpoint_if_due(struct node *node, struct snapshot *snapshot)
{
    struct keeper *keeper = &node->keeper;
    if (keeper->compacting)
        return;
    if (keeper->behind && keeper->unstored.count == 0) {
        keeper->behind = false;
        keeper->log_bytes = 0;
        vec_push(&keeper->unstored, snapshot->epoch);
        node_emit(node, (struct work){WORK_CHECKPOINT, .snapshot = snapshot_hold(snapshot)});
    } else if (!keeper->behind &&
               keeper->log_bytes > size_max(node->setup.log_bytes, 2 * snapshot_bytes(snapshot))) {
        keeper->compacting = true;
        keeper->log_bytes = 0;
        node_emit(node, (struct work){WORK_COMPACT, .snapshot = snapshot_hold(snapshot)});
    }
}

void keeper_applied(struct node *node, struct snapshot *snapshot, uint64_t stored_by_all)
{
    if (node->keeper.is_keeper) {
        keep_heartbeats(node);
        checkpoint_if_due(node, snapshot);
    }
    for (size_t i = 0; i < node->journals.count; i++) {
        struct journal *journal = &node->journals.at[i];
        if (journal->trim.delta > journal->trimmed && journal->trim.epoch <= stored_by_all) {
            journal->trimmed = journal->trim.delta;
            node_emit(node, (struct work){WORK_TRIM, .store = i, .delta = journal->trimmed});
        }
    }
}
