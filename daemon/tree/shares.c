/* What stands in for the journal of a lasting node with no disk: a copy of what it gave each round,
 * until the voters have stored that round. Few shares are ever replayed, so they keep the round's
 * ids, which is quick, until those ids are about to change. */
#include "daemon/tree/state.h"

/* A node gives up its oldest shares beyond this. That takes voters that store nothing for a long
 * time, and loses samples only if the job's replicas are lost too. */
#define MAX_SHARE_BYTES (256u << 20)

static void pack(const struct delta *delta, struct pieces *out)
{
    struct changes keyed = {.span = delta->span};
    changes_add_keys_of(&keyed, delta);
    changes_encode(&keyed, out);
    delta_copy_ids(delta, out);
}

static size_t bytes_of(const struct share *share)
{
    size_t bytes = 0;
    for (size_t i = 0; i < share->parts.count; i++)
        bytes += share->parts.at[i]->size;
    return bytes;
}

void shares_keep(struct node *node)
{
    struct share share = {.delta = node->journals.at[0].received, .has_ids = true};
    for (size_t i = 0; i < node->pending.deltas.count; i++)
        pack(node->pending.deltas.at[i], &share.parts);
    vec_push(&node->shares, share);
    size_t bytes = bytes_of(&share);
    for (size_t i = node->shares.count - 1; i-- > 0;) {
        bytes += bytes_of(&node->shares.at[i]);
        if (bytes > MAX_SHARE_BYTES) {
            shares_drop(node, node->shares.at[i].delta);
            return;
        }
    }
}

/* Appends the piece to `out`, with keys in place of any ids. */
static void name_by_key(const struct snapshot *state, struct piece *piece, struct pieces *out)
{
    Piece__Part *part = piece_unpack(piece);
    struct changes keyed = {.span = part_span(part)};
    struct sketch_reader sketches = SKETCH_READER_OF(part);
    for (size_t i = 0; i < part->n_ids; i++)
        *changes_add_key(&keyed, key_view(snapshot_key(state, part->ids[i])),
                         sketch_reader_next(&sketches)) = moments_column(part->moments)[i];
    changes_encode(&keyed, out);
    if (part->n_ids == 0)
        vec_push(out, piece_hold(piece));
    message_free(part);
}

void shares_unresolve(struct node *node)
{
    for (size_t i = 0; i < node->shares.count; i++) {
        struct share *share = &node->shares.at[i];
        if (!share->has_ids)
            continue;
        struct pieces parts = {0};
        for (size_t k = 0; k < share->parts.count; k++)
            name_by_key(&node->replica.working, share->parts.at[k], &parts);
        pieces_release(&share->parts);
        *share = (struct share){share->delta, .parts = parts};
    }
}

void shares_replay(struct node *node)
{
    for (size_t i = 0; i < node->shares.count; i++) {
        const struct share *share = &node->shares.at[i];
        for (size_t k = 0; share->delta > node->journals.at[0].counted && k < share->parts.count;
             k++) {
            Piece__Part *part = piece_unpack(share->parts.at[k]);
            backlog_add(&node->replayed, node_grid(node), part, &node->replica.index);
            message_free(part);
        }
    }
}

void shares_drop(struct node *node, uint64_t delta)
{
    size_t count = 0;
    for (; count < node->shares.count && node->shares.at[count].delta <= delta; count++)
        pieces_release(&node->shares.at[count].parts);
    vec_remove(&node->shares, 0, count);
    node->journals.at[0].trimmed = delta;
}
