/* Replaces a node's replica: with its store's state when a lasting node begins, and with the plan's
 * source's when it joins a job.
 *
 * The source may be any rank, so its pieces spread through the tree, along the paths to the nodes
 * that need them. The replica is cleared in place, while the snapshots of the old state go on
 * serving. The node keeps its old whole state until the job's is whole everywhere, so a job that
 * ends meanwhile costs it nothing. */
#include "daemon/tree/state.h"

#include <assert.h>

/* A source sends this many pieces in one node_advance, and so goes on showing signs of life. */
#define SLICE_PIECES 8

static void take_settings(struct replica *replica, const Piece__Settings *settings)
{
    replica->working.interval_ms = settings->interval_ms;
    replica->working.max_series = settings->max_series;
    replica->working.expire_ms = settings->expire_ms;
    replica->working.expire_jobs_ms = settings->expire_jobs_ms;
    replica_set_retention(replica, TIERS_OF(settings), settings->archive_ms);
}

/* The node's waiting samples go back to their keys first, as the ids will be other series'. */
static void clear(struct node *node)
{
    shares_unresolve(node);
    for (size_t i = 0; i < node->pending.deltas.count; i++) {
        struct delta *delta = node->pending.deltas.at[i];
        while (delta_count_ids(delta) > 0) {
            uint32_t id = delta_id(delta, 0);
            delta_unresolve(delta, snapshot_key(&node->replica.working, id));
        }
    }
    replica_clear(&node->replica);
    node->is_replica_whole = false;
    node->keeper.behind = true;
}

static void begin_empty(struct node *node, const Piece__Settings *settings, int64_t clock_ms,
                        int64_t unix_ms, int64_t began_ms)
{
    Piece__Epoch epoch = PIECE__EPOCH__INIT;
    epoch.clock_ms = clock_ms;
    epoch.unix_ms = unix_ms;
    epoch.began_ms = began_ms;
    replica_begin_epoch(&node->replica, &epoch);
    take_settings(&node->replica, settings);
}

static void apply(struct node *node, struct piece *piece)
{
    if (piece->kind == PIECE_REMOVED)
        removal_apply(node, piece);
    else
        replica_apply(&node->replica, piece);
}

/* ---- A lasting node's own state ---- */

/* The place of the store with the newest state, or -1 if none has one. */
static ptrdiff_t own_keeper(const struct node *node)
{
    Piece__Report *const *reports = node->reports->reports;
    ptrdiff_t best = -1;
    for (size_t i = 0; reports[0]->settlement && i < node->reports->n_reports; i++)
        if (reports[i]->roster.len &&
            (best < 0 || reports[i]->stored_epoch > reports[best]->stored_epoch))
            best = (ptrdiff_t)i;
    return best;
}

/* Until its first epoch, the node takes the cluster's clock to be as far from its wall clock as it
 * was when the node last settled. It cuts time at the cluster's edges too: samples that lay across
 * those would merge the buckets of every series. */
static void publish_empty(struct node *node)
{
    struct snapshot *working = &node->replica.working;
    const Piece__Settlement *settlement = node->reports->reports[0]->settlement;
    int64_t clock_us = node->now.unix_us + (settlement ? settlement->clock_ahead_ms * 1000 : 0);
    working->clock_offset_us = clock_us - node->now.us;
    working->is_clock_guessed = true;
    working->as_of_us = node->now.us;
    take_settings(&node->replica, node->settings);
    int64_t clock_ms = clock_us / 1000;
    begin_empty(node, node->settings, clock_ms,
                clock_ms + (settlement ? settlement->origin_unix_ms : 0), clock_ms);

    struct roster roster = {0};
    for (const char *const *host = node->setup.expected_hosts; host && *host; host++)
        roster_add(&roster, *host);
    if (roster.members.count == 0)
        roster_add(&roster, node->reports->reports[0]->node);
    working->nodes_expected = (uint32_t)roster.members.count;
    working->roster = roster_encode(&roster);
    roster_free(&roster);
    node_publish(node);
}

/* The state is read before the first write, which a full disk would hold up for good. */
void reload_own(struct node *node)
{
    ptrdiff_t place = own_keeper(node);
    if (place >= 0)
        errand_ask(node, (struct errand){0}, (struct work){WORK_LOAD, .store = (size_t)place});
    errand_ask(node, (struct errand){0}, (struct work){WORK_BEGIN, .piece = reports_record(node)});
    publish_empty(node);
    if (place < 0)
        return;
    clear(node);
    struct piece *piece =
        piece_of_text(PIECE_ROSTER, text_of_bytes(node->reports->reports[place]->roster));
    replica_apply(&node->replica, piece);
    Piece__Roster *roster = piece_unpack(piece);
    if (roster->settings)
        take_settings(&node->replica, roster->settings);
    node->replica.working.is_keeper = node->replica.working.holds_history = true;
    message_free(roster);
    piece_release(piece);
}

void reload_own_done(struct node *node)
{
    struct snapshot *working = &node->replica.working;
    Piece__Roster *roster = piece_unpack(working->roster);
    working->nodes_expected = (uint32_t)roster->n_members;
    for (size_t i = 0; i < roster->n_members; i++)
        working->nodes_reporting += (bool)roster->members[i]->present;
    message_free(roster);
    working->as_of_us = node->now.us - int64_max(node->now.unix_us - working->unix_ms * 1000, 0);
    node->keeper.behind = own_keeper(node) != 0;
    node->has_state = true;
    node->alone_since_us = node->now.us;
    node_publish(node);
}

/* ---- A job's state ---- */

static void spread(struct node *node, struct piece *piece)
{
    struct recovery *recovery = &node->recovery;
    if (piece->kind == PIECE_LOADED)
        recovery->state_passed = true;
    else if (recovery->is_reloading)
        apply(node, piece);
    for (int i = node->job.neighbour_count - 1; i >= 0; i--)
        if (node->job.neighbours[i].needs_state)
            node_send(node, &node->job.neighbours[i], piece);
    piece_release(piece);
}

void node_loaded(struct node *node, struct piece *piece)
{
    assert(piece->kind != PIECE_ROSTER);
    if (node->phase == PHASE_LOADING) {
        spread(node, piece);
        return;
    }
    if (piece->kind != PIECE_SAVED && piece->kind != PIECE_BUCKET)
        node->keeper.log_bytes += piece->size;
    apply(node, piece);
    piece_release(piece);
}

void reload_loaded(struct node *node)
{
    spread(node, piece_new(PIECE_LOADED, 0));
}

/* Marks the neighbours that the state must go on to. Returns whether there are any. */
static bool find_paths(struct node *node, const Piece__Plan *plan)
{
    struct recovery *recovery = &node->recovery;
    if ((int)plan->source_rank != node->job.rank)
        recovery->upstream = neighbour_towards(node, (int)plan->source_rank);
    recovery->is_reloading = plan->n_keeping == 0;
    bool passes_on = false;
    for (int i = 0; plan->n_keeping == 0 && i < node->job.neighbour_count; i++)
        passes_on |= node->job.neighbours[i].needs_state =
            &node->job.neighbours[i] != recovery->upstream;
    size_t next = 0;
    for (int rank = 0; plan->n_keeping > 0 && rank < node->job.size; rank++) {
        if (next < plan->n_keeping && (int)plan->keeping[next] == rank)
            next++;
        else if (rank == node->job.rank)
            recovery->is_reloading = true;
        else if (neighbour_towards(node, rank) != recovery->upstream)
            passes_on = neighbour_towards(node, rank)->needs_state = true;
    }
    return passes_on;
}

static void read_source(struct node *node, uint64_t store)
{
    if (node_is_lasting(node))
        node->recovery.stream.snapshot = node->whole;
    for (size_t i = 0; !node_is_lasting(node) && i < node->journals.count; i++)
        if (node->journals.at[i].store == store)
            errand_ask(node, (struct errand){0}, (struct work){WORK_LOAD, .store = i});
}

void reload_begin(struct node *node)
{
    struct recovery *recovery = &node->recovery;
    const Piece__Plan *plan = recovery->plan;
    bool is_on_a_path = find_paths(node, plan) || recovery->is_reloading;
    if (recovery->is_reloading)
        clear(node);
    take_settings(&node->replica, plan->settings);
    recovery->state_passed = plan->source == 0 || !is_on_a_path;
    if (plan->source == 0)
        begin_empty(node, plan->settings, plan->clock_us / 1000, plan->unix_ms, plan->began_ms);
    else if (is_on_a_path && !recovery->upstream)
        read_source(node, plan->source);
}

/* A node that now holds the history has the source's, whatever that lacks. */
void reload_end(struct node *node)
{
    struct snapshot *working = &node->replica.working;
    const Piece__Settings *settings = node->recovery.plan->settings;
    if (node->keeper.is_keeper && working->retired.has_files &&
        settings->archive_ms < node_grid(node)->archive_ms)
        node_emit(node,
                  (struct work){
                      WORK_NOTE,
                      .text = must_copy_string(
                          settings->archive_ms
                              ? "--archive is shorter than it was, so what is older is discarded"
                              : "--archive or --history is off, so the archive is discarded")});
    take_settings(&node->replica, settings);
    working->is_keeper = node->keeper.is_keeper;
    working->holds_history = !node->replica.trims;
    working->is_trimmed &= node->replica.trims;
}

bool reload_step(struct node *node)
{
    struct recovery *recovery = &node->recovery;
    for (int i = 0; i < SLICE_PIECES && recovery->stream.snapshot; i++) {
        struct piece *piece = snapshot_write_next(&recovery->stream);
        if (!piece)
            recovery->stream.snapshot = NULL;
        spread(node, piece ? piece : piece_new(PIECE_LOADED, 0));
    }
    while (!recovery->state_passed && recovery->upstream && neighbour_peek(recovery->upstream))
        spread(node, neighbour_take(recovery->upstream));
    return recovery->state_passed;
}
