/* Bounds the journal while rounds are stuck, or the node has no job. Each commit journals its
 * series anew, but the node's backlog holds the same samples merged and coarsened, so it can take
 * their deltas' place.
 *
 * Only deltas that were never sent are merged. A watermark can name any delta that was, even in a
 * log that no node of this job has seen, and a replay could not split a merged delta there. */
#include "daemon/tree/state.h"

/* The wait for a round is capped at this, so a longer --interval counts as a round that is
 * stuck. */
#define LONGEST_INTERVAL_US 1500000

/* Packs a delta into Parts that name every series by its key, since a journal outlasts the ids. */
static void pack_by_key(const struct delta *delta, const struct snapshot *state, struct pieces *out)
{
    struct changes changes = {.span = delta->span};
    changes_add_keys_of(&changes, delta);
    for (size_t i = 0; i < delta_count_ids(delta); i++) {
        struct text key = key_view(snapshot_key(state, delta_id(delta, i)));
        *changes_add_key(&changes, key, delta_sketch(&delta->by_id, i)) =
            *chunks_moments(&delta->by_id.chunks, i);
    }
    changes_encode(&changes, out);
}

void merge_journal_if_due(struct node *node)
{
    const struct journal *journal = &node->journals.at[0];
    int64_t interval_us = int64_min(node->job.interval_us, LONGEST_INTERVAL_US);
    if (!journal->durable || node->is_barred ||
        node->now.us < node->contributed_us + interval_us + node->setup.merge_after_us)
        return;
    size_t bytes = 0;
    for (size_t i = 0; i < node->pending.deltas.count; i++)
        bytes += delta_bytes(node->pending.deltas.at[i]);
    /* Waiting until the journal has doubled ensures that a merge writes no more than the commits
     * since the last merge did. */
    if (node->journaled_bytes <= 2 * bytes + node->setup.merge_savings_bytes)
        return;
    node->journaled_bytes = bytes;

    Piece__Merged head = PIECE__MERGED__INIT;
    head.after = journal->sent;
    struct work work = {WORK_MERGE, .delta = journal->received};
    vec_push(&work.pieces, piece_pack(PIECE_MERGED, &head));
    for (size_t i = 0; i < node->pending.deltas.count; i++)
        pack_by_key(node->pending.deltas.at[i], &node->replica.working, &work.pieces);
    node_emit(node, work);
}
