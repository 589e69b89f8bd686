/* Deleting and expiring series. The root alone decides, after applying the epoch's samples, and
 * sends the ids; so every node and every replay removes the same ones. */
#include "daemon/tree/state.h"

#include <assert.h>

#include "daemon/query/select.h"
#include "daemon/replica/cap.h"

/* A scan for idle series reads every series, so there are at most this many in each --expire. */
#define EXPIRY_SCANS 16
/* After a start, the clients of a series get this long to come back. */
#define EXPIRY_GRACE_MS 60000
/* The series that libwelford-mpi makes for each job. While half of --max-series is in use, they
 * last no longer than this. */
#define JOB_SERIES "mpi.rank.*"
#define CROWDED_JOB_MS 60000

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
 * length. With no packed request, they have expired. A delete of no series is sent too, since it
 * may match expired ones, whose points can then be sent anew. */
static size_t remove_all(struct node *node, id_list *ids, struct text request)
{
    const size_t count = ids->count, most = PIECE_TARGET_BYTES / sizeof *ids->at;
    for (size_t done = 0; done < size_max(count, request.size > 0); done += most) {
        Piece__Removed removed = PIECE__REMOVED__INIT;
        removed.n_ids = size_min(count - done, most);
        removed.ids = count > 0 ? ids->at + done : NULL;
        removed.has_expired = request.size == 0;
        if (done == 0)
            removed.request = text_to_bytes(request);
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
        char *packed = must_alloc(welford__delete__get_packed_size(request));
        size_t size = welford__delete__pack(request, (uint8_t *)packed);
        *count = remove_all(node, &ids, (struct text){packed, size});
        free(packed);
    }
    arena_free(&arena);
    return valid;
}

void removal_start(struct node *node, int64_t clock_ms)
{
    node->root.expiry = node->root.job_expiry = (struct expiry){.started_ms = clock_ms};
}

static bool is_due(const struct expiry *expiry, int64_t lifetime_ms, int64_t clock_ms)
{
    if (lifetime_ms == 0)
        return false;
    if (!expiry->has_scanned)
        return clock_ms - expiry->started_ms >= int64_min(lifetime_ms, EXPIRY_GRACE_MS);
    return clock_ms - expiry->oldest_ms >= lifetime_ms &&
           clock_ms - expiry->scanned_ms >= lifetime_ms / EXPIRY_SCANS;
}

struct scan {
    struct expiry *expiry;
    const struct snapshot *state;
    int64_t lifetime_ms;
    id_list idle;
};

static struct scan begin_scan(struct expiry *expiry, const struct snapshot *state,
                              int64_t lifetime_ms)
{
    expiry->has_scanned = true;
    expiry->scanned_ms = expiry->oldest_ms = state->clock_ms;
    return (struct scan){expiry, state, .lifetime_ms = lifetime_ms};
}

static void scan_series(struct scan *scan, uint32_t id)
{
    int64_t updated_ms = snapshot_series(scan->state, id)->updated_ms;
    if (scan->state->clock_ms - updated_ms >= scan->lifetime_ms)
        vec_push(&scan->idle, id);
    else
        scan->expiry->oldest_ms = int64_min(scan->expiry->oldest_ms, updated_ms);
}

static void expire_any(struct node *node)
{
    const struct snapshot *state = &node->replica.working;
    if (!is_due(&node->root.expiry, state->expire_ms, state->clock_ms))
        return;
    struct scan scan = begin_scan(&node->root.expiry, state, state->expire_ms);
    for (uint32_t id = 0; id < state->series.table_count * COW_TABLE_ITEMS; id++)
        if (snapshot_key(state, id))
            scan_series(&scan, id);
    remove_all(node, &scan.idle, (struct text){0});
}

static void expire_jobs(struct node *node)
{
    const struct snapshot *state = &node->replica.working;
    int64_t lifetime_ms = state->expire_jobs_ms;
    if (cap_used(state) >= state->max_series / 2)
        lifetime_ms = int64_min(lifetime_ms, CROWDED_JOB_MS);
    if (!is_due(&node->root.job_expiry, lifetime_ms, state->clock_ms))
        return;
    struct arena arena = {0};
    struct selector selector;
    struct error error;
    bool is_compiled = selector_compile(&selector, text_of(JOB_SERIES), NULL, 0, &arena, &error);
    assert(is_compiled);
    struct selection selection;
    selection_begin(&selection, &selector, state);
    struct scan scan = begin_scan(&node->root.job_expiry, state, lifetime_ms);
    size_t budget = SIZE_MAX;
    for (const struct key *key; (key = selection_next(&selection, &budget));)
        if (key_find_tag(key_view(key), "job", &(struct text){0}))
            scan_series(&scan, key->id);
    arena_free(&arena);
    remove_all(node, &scan.idle, (struct text){0});
}

void removal_expire(struct node *node)
{
    expire_any(node);
    expire_jobs(node);
}
