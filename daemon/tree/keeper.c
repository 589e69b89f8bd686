/* Decides what a keeper puts on disk in a running job: its log and its checkpoints. */
#include "daemon/tree/state.h"

/* Only the root of a plain job holds up the rounds for its log. Any other keeper skips epochs once
 * many wait, or a few that are larger than a checkpoint, and then catches up with one. */
#define MANY_EPOCHS 1024
#define FEW_EPOCHS 8

/* Counts the epochs and checkpoints that the store has yet to write, and adds up their bytes. */
static size_t count_unstored(const struct node *node, size_t *bytes)
{
    *bytes = 0;
    for (size_t i = 0; i < node->errands.count; i++)
        *bytes += node->errands.at[i].bytes;
    return errand_count(node, WORK_LOG) + errand_count(node, WORK_CHECKPOINT);
}

static bool has_unstored(const struct node *node)
{
    return count_unstored(node, &(size_t){0}) > 0;
}

void keeper_log(struct node *node)
{
    struct keeper *keeper = &node->keeper;
    const struct round *round = &node->round;
    if (!keeper->is_keeper || !round->epoch->logged)
        return;
    size_t bytes, count = count_unstored(node, &bytes);
    bool is_large = bytes > size_max(node->setup.log_bytes, snapshot_bytes(node->whole));
    keeper->behind |= count >= (is_large ? FEW_EPOCHS : MANY_EPOCHS);
    if (keeper->behind)
        return;
    struct work work = {WORK_LOG, .epoch = round->epoch->number};
    struct errand errand = {.epoch = work.epoch};
    for (size_t i = 0; i < round->pieces.count; i++) {
        vec_push(&work.pieces, piece_hold(round->pieces.at[i]));
        errand.bytes += round->pieces.at[i]->size;
    }
    keeper->log_bytes += errand.bytes;
    errand_ask(node, errand, work);
}

void keeper_checkpoint(struct node *node, enum chore chore)
{
    node->keeper.behind = false;
    node->keeper.log_bytes = 0;
    errand_ask(node, (struct errand){.chore = chore, .epoch = node->whole->epoch},
               (struct work){WORK_CHECKPOINT, .snapshot = snapshot_hold(node->whole)});
}

/* If the store has nothing left to write, the epochs since the last logged one were heartbeats.
 * They changed nothing, so they count as stored. A job's first epoch is always logged. */
static void keep_heartbeats(struct node *node)
{
    if (node_is_serving(node) && !node->keeper.behind && !has_unstored(node))
        node->keeper.stored_epoch = node->epoch;
}

void keeper_stored(struct node *node, uint64_t epoch)
{
    node->keeper.stored_epoch = epoch;
    keep_heartbeats(node);
}

void node_compacted(struct node *node)
{
    node->keeper.compacting = false;
}

void keeper_applied(struct node *node)
{
    struct keeper *keeper = &node->keeper;
    if (!keeper->is_keeper)
        return;
    keep_heartbeats(node);
    if (keeper->compacting || node->job.chore_done < node->job.chore_due)
        return;
    if (keeper->behind && !has_unstored(node)) {
        keeper_checkpoint(node, CHORE_NONE);
    } else if (!keeper->behind && keeper->log_bytes > size_max(node->setup.log_bytes,
                                                               2 * snapshot_bytes(node->whole))) {
        keeper->compacting = true;
        keeper->log_bytes = 0;
        node_emit(node, (struct work){WORK_COMPACT, .snapshot = snapshot_hold(node->whole)});
    }
}

uint64_t keeper_safe_epoch(const struct node *node, const Piece__Epoch *epoch)
{
    uint64_t stored_epoch = node_is_lasting(node) ? epoch->stored_epoch : epoch->number;
    return node->keeper.is_keeper ? size_min(stored_epoch, node->keeper.stored_epoch)
                                  : stored_epoch;
}

/* A state on disk counts only beside its settlement, since a store without one offers no state. A
 * voter with no disk has what its replica has. The state that lasting nodes began with does not
 * count before their first epoch, as a later job may prefer another to it (majority.c). */
void keeper_report(struct node *node)
{
    if (!node->keeper.is_keeper && !node->job.is_voter)
        return;
    Piece__Stored stored = PIECE__STORED__INIT;
    stored.rank = (uint32_t)node->job.rank;
    if (!node->journals.at[0].durable)
        stored.epoch = node->epoch;
    else if (node->job.chore_done >= CHORE_SETTLE)
        stored.epoch = node->keeper.stored_epoch;
    if (node_is_lasting(node) && stored.epoch % (UINT64_C(1) << EPOCH_SEQUENCE_BITS) == 0)
        stored.epoch = 0;
    vec_push(&node->round.news.stored, stored);
}
