/* Deleting and expiring series. The root alone decides, after applying the epoch's samples, and
 * sends the ids; so every node and every replay removes the same ones. */
#include "daemon/tree/state.h"

#include "daemon/query/select.h"

/* A scan for idle series reads every series, so there are at most this many in each --expire. */
#define EXPIRY_SCANS 16
/* After a start, the clients of a series get this long to come back. */
#define EXPIRY_GRACE_MS 60000

typedef VEC(uint32_t) id_list;

/* The node's waiting samples for these ids go back to their keys first, so that they cannot land in
 * the series that take the ids next. */
void removal_apply(struct node *node, struct piece *piece)
{
    shares_unresolve(node);
    Piece__Removed *removed = piece_unpack(piece);
    VEC(const struct key *) keys = {0};
    for (size_t i = 0; i < removed->n_ids; i++)
        vec_push(&keys, snapshot_key(&node->replica.working, removed->ids[i]));
    backlog_unresolve(&node->replayed, keys.at, keys.count);
    backlog_unresolve(&node->pending, keys.at, keys.count);
    vec_free(&keys);
    message_free(removed);
    replica_apply(&node->replica, piece);
}

/* Removes these series in the epoch that the root is making. Frees the list, and returns its
 * length. */
static size_t remove_all(struct node *node, id_list *ids, bool has_expired)
{
    const size_t count = ids->count, most = PIECE_TARGET_BYTES / sizeof *ids->at;
    for (size_t done = 0; done < count; done += most) {
        Piece__Removed removed = PIECE__REMOVED__INIT;
        removed.n_ids = size_min(count - done, most);
        removed.ids = ids->at + done;
        removed.has_expired = has_expired;
        struct piece *piece = piece_pack(PIECE_REMOVED, &removed);
        vec_push(&node->round.pieces, piece);
        removal_apply(node, piece);
    }
    vec_free(ids);
    return count;
}

bool removal_delete(struct node *node, const Welford__Delete *request, uint64_t *count,
                    struct error *error)
{
    struct arena arena = {0};
    struct selector selector;
    bool valid = selector_compile_delete(&selector, request, &arena, error) &&
                 filing_delete(&node->root.filing, request, error);
    if (valid) {
        struct selection selection;
        selection_begin(&selection, &selector, &node->replica.working);
        id_list ids = {0};
        size_t budget = SIZE_MAX;
        for (const struct key *key; (key = selection_next(&selection, &budget));)
            vec_push(&ids, key->id);
        *count = remove_all(node, &ids, false);
    }
    arena_free(&arena);
    return valid;
}

void removal_start(struct node *node, int64_t clock_ms)
{
    int64_t expire_ms = node->replica.working.expire_ms;
    node->root.expiry_due_ms =
        clock_ms + (expire_ms < EXPIRY_GRACE_MS ? expire_ms : EXPIRY_GRACE_MS);
}

void removal_expire(struct node *node)
{
    const struct snapshot *state = &node->replica.working;
    if (state->expire_ms == 0 || state->clock_ms < node->root.expiry_due_ms)
        return;
    id_list ids = {0};
    int64_t oldest_ms = state->clock_ms;
    for (uint32_t id = 0; id < state->series.table_count * COW_TABLE_ITEMS; id++) {
        if (!snapshot_key(state, id))
            continue;
        const struct series *series = snapshot_series(state, id);
        if (state->clock_ms - series->updated_ms >= state->expire_ms)
            vec_push(&ids, id);
        else if (series->updated_ms < oldest_ms)
            oldest_ms = series->updated_ms;
    }
    int64_t due_ms = oldest_ms + state->expire_ms;
    int64_t earliest_ms = state->clock_ms + state->expire_ms / EXPIRY_SCANS;
    node->root.expiry_due_ms = due_ms > earliest_ms ? due_ms : earliest_ms;
    remove_all(node, &ids, true);
}
