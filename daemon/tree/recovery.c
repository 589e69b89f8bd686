/* A start. Each phase ends everywhere before the next begins anywhere, so a crash at any point
 * leaves stores from which the next start is safe:
 *
 *   1. The stores' reports go up, and the root's plan comes down.
 *   2. All record the generation, so that no later start reuses its epoch numbers. The winning
 *      state spreads from the rank that has it.
 *   3. The keepers checkpoint that state under the new generation.
 *   4. All record the settlement, which makes those keepers the ones that count, and read their
 *      journals above their watermarks. The first round carries them. */
#include "daemon/tree/state.h"

#include <assert.h>

#include "daemon/tree/plan.h"

static void ask_store(struct node *node, struct work work)
{
    node->unanswered_work++;
    node_emit(node, work);
}

static void send_plan(struct node *node, Piece__Report **reports, size_t count)
{
    struct planning planning = {&node->setup, reports, count, .roster = &node->root.roster};
    struct error error;
    if (plan_make(&planning, &error)) {
        planning.plan.unix_ms = node->now.unix_us / 1000;
        for (size_t i = 0; i < planning.losses.count; i++)
            node_emit(node,
                      (struct work){WORK_NOTE, .text = must_copy_string(planning.losses.at[i])});
        node->recovery.roster = roster_encode(&node->root.roster);
        node_send_down(node, node->recovery.roster);
    } else {
        piece__plan__init(&planning.plan);
        planning.plan.refusal = error.text;
        node_emit(node, (struct work){WORK_NOTE, .is_refusal = true,
                                      .text = must_copy_string(error.text)});
    }
    node->recovery.plan = piece_pack(PIECE_PLAN, &planning.plan);
    node_send_down(node, node->recovery.plan);
    vec_free(&planning.losses);
    arena_free(&planning.arena);
}

static void free_reports(struct recovery *recovery)
{
    for (size_t i = 0; i < recovery->reports.count; i++)
        message_free(recovery->reports.at[i]);
    vec_free(&recovery->reports);
}

static bool report(struct node *node)
{
    struct recovery *recovery = &node->recovery;
    for (; node->next_child < node->child_count; node->next_child++) {
        struct piece *piece = neighbour_take(&node->neighbours[node->next_child]);
        if (!piece)
            return false;
        vec_push(&recovery->reports, (Piece__Reports *)piece_unpack(piece));
        piece_release(piece);
    }
    VEC(Piece__Report *) all = {0};
    for (size_t i = 0; i < recovery->reports.count; i++)
        vec_append(&all, recovery->reports.at[i]->reports, recovery->reports.at[i]->n_reports);
    if (node_is_root(node)) {
        send_plan(node, all.at, all.count);
    } else {
        Piece__Reports reports = PIECE__REPORTS__INIT;
        reports.n_reports = all.count;
        reports.reports = all.at;
        struct piece *piece = piece_pack(PIECE_REPORTS, &reports);
        node_send(node, node_parent(node), piece);
        piece_release(piece);
    }
    vec_free(&all);
    free_reports(recovery);
    node->next_child = 0;
    node->phase = PHASE_PLANNING;
    return true;
}

static void begin_rounds(struct node *node)
{
    recovery_free(&node->recovery);
    node->round.due_us = node->now.us;
    node->round.hurried = true;
    node->phase = PHASE_IDLE;
}

static void open_journal(struct node *node, size_t place, const Piece__Plan *plan)
{
    struct journal *journal = &node->journals.at[place];
    for (size_t i = 0; journal->durable && i < plan->watermarks->n_stores; i++)
        if (plan->watermarks->stores[i] == journal->store)
            journal->received = journal->contributed = plan->watermarks->deltas[i];
    /* An earlier job may have counted deltas and ended before it trimmed them. */
    journal->trim.epoch = node->epoch;
    journal->trim.delta = journal->received;
    if (journal->durable && journal->store == plan->source) {
        node->recovery.is_source = true;
        ask_store(node, (struct work){WORK_LOAD, .store = place});
    }
}

static void take_settings(struct node *node, const Piece__Settings *settings)
{
    struct snapshot *working = &node->replica.working;
    node->settings.interval_ms = working->interval_ms = settings->interval_ms;
    node->settings.stall_timeout_ms = settings->stall_timeout_ms;
    working->max_series = settings->max_series;
    working->expire_ms = settings->expire_ms;
    struct tiers *tiers = &working->history.grid.tiers;
    for (; tiers->count < settings->n_history_counts; tiers->count++) {
        tiers->buckets[tiers->count] = settings->history_counts[tiers->count];
        tiers->width_ms[tiers->count] = settings->history_widths_ms[tiers->count];
    }
}

/* Begins an empty state. The cluster's clock starts at the wall clock's time, so that the samples
 * of journals that have outlived every keeper still get the right buckets. */
static void begin_cluster(struct node *node, int64_t unix_ms)
{
    Piece__Epoch epoch = PIECE__EPOCH__INIT;
    epoch.clock_ms = epoch.unix_ms = epoch.began_ms = unix_ms;
    replica_begin_epoch(&node->replica, &epoch);
}

static void follow_plan(struct node *node, const Piece__Plan *plan)
{
    struct snapshot *working = &node->replica.working;
    take_settings(node, plan->settings);
    node->epoch = plan->settlement->generation << EPOCH_SEQUENCE_BITS;
    if (plan->source == 0)
        begin_cluster(node, plan->unix_ms);
    working->nodes_reporting = (uint32_t)node->setup.size;
    replica_apply(&node->replica, node->recovery.roster);
    for (size_t i = 0; i < plan->n_keepers; i++)
        node->keeper.is_keeper |= plan->keepers[i] == (uint32_t)node->setup.rank;

    if (plan->n_keepers == 0) {
        begin_rounds(node);
        return;
    }
    ask_store(node, (struct work){WORK_RECORD, .generation = plan->settlement->generation});
    for (size_t i = 0; i < node->journals.count; i++)
        open_journal(node, i, plan);
    node->recovery.state_loaded = plan->source == 0;
    node->phase = PHASE_LOADING;
}

static bool await_plan(struct node *node)
{
    while (!node->recovery.plan) {
        struct piece *piece = neighbour_take(node_parent(node));
        if (!piece)
            return false;
        node_send_down(node, piece);
        *(piece->kind == PIECE_PLAN ? &node->recovery.plan : &node->recovery.roster) = piece;
    }
    Piece__Plan *plan = piece_unpack(node->recovery.plan);
    if (plan->refusal[0]) {
        node_emit(node, (struct work){WORK_FINISH, .is_refusal = true});
        node->phase = PHASE_DONE;
    } else {
        follow_plan(node, plan);
    }
    message_free(plan);
    return true;
}

/* Applies a piece of the winning state and passes it on. The source may be any rank, so the pieces
 * are flooded through the tree rather than sent down it. */
static void spread_state(struct node *node, const struct neighbour *from, struct piece *piece)
{
    if (piece->kind == PIECE_LOADED)
        node->recovery.state_loaded = true;
    else
        replica_apply(&node->replica, piece);
    node_flood(node, from, piece);
}

void node_loaded(struct node *node, struct piece *piece)
{
    assert(node->phase == PHASE_LOADING && piece->kind != PIECE_ROSTER);
    spread_state(node, NULL, piece);
}

void recovery_stored(struct node *node)
{
    if (--node->unanswered_work == 0 && node->recovery.is_source && !node->recovery.state_loaded)
        spread_state(node, NULL, piece_new(PIECE_LOADED, 0));
}

/* Returns true once every rank has reached this call with its stores' work done. READY goes up the
 * tree, and GO comes down. */
static bool barrier(struct node *node)
{
    if (node->unanswered_work > 0)
        return false;
    for (; node->next_child < node->child_count; node->next_child++) {
        struct piece *ready = neighbour_take(&node->neighbours[node->next_child]);
        if (!ready)
            return false;
        assert(ready->kind == PIECE_READY);
        piece_release(ready);
    }
    if (!node_is_root(node) && !node->recovery.ready_sent) {
        struct piece *ready = piece_new(PIECE_READY, 0);
        node_send(node, node_parent(node), ready);
        piece_release(ready);
        node->recovery.ready_sent = true;
    }
    struct piece *go =
        node_is_root(node) ? piece_new(PIECE_GO, 0) : neighbour_take(node_parent(node));
    if (!go)
        return false;
    assert(go->kind == PIECE_GO);
    node_send_down(node, go);
    piece_release(go);
    node->recovery.ready_sent = false;
    node->next_child = 0;
    return true;
}

static bool load(struct node *node)
{
    for (int i = 0; i < node->neighbour_count; i++) {
        struct neighbour *from = &node->neighbours[i];
        while (!node->recovery.state_loaded && neighbour_peek(from))
            spread_state(node, from, neighbour_take(from));
    }
    if (!node->recovery.state_loaded || !barrier(node))
        return false;
    node->recovery.state_generation = node->replica.working.epoch >> EPOCH_SEQUENCE_BITS;
    node->replica.working.epoch = node->keeper.stored_epoch = node->epoch;
    if (node->keeper.is_keeper)
        ask_store(node,
                  (struct work){WORK_CHECKPOINT, .snapshot = replica_publish(&node->replica)});
    node->phase = PHASE_CHECKPOINTING;
    return true;
}

/* Returns what this rank's stores record: a Plan with only the settlement, and in that only their
 * own incarnations. */
static struct piece *own_settlement(const struct node *node)
{
    Piece__Plan *plan = piece_unpack(node->recovery.plan);
    Piece__Settlement settlement = *plan->settlement;
    VEC(Piece__Incarnation *) incarnations = {0};
    for (size_t i = 0; i < settlement.n_incarnations; i++)
        for (size_t j = 0; j < node->journals.count; j++)
            if (settlement.incarnations[i]->store == node->journals.at[j].store)
                vec_push(&incarnations, settlement.incarnations[i]);
    settlement.n_incarnations = incarnations.count;
    settlement.incarnations = incarnations.at;
    Piece__Plan own = PIECE__PLAN__INIT;
    own.settlement = &settlement;
    struct piece *piece = piece_pack(PIECE_PLAN, &own);
    vec_free(&incarnations);
    message_free(plan);
    return piece;
}

static bool settle(struct node *node)
{
    if (!barrier(node))
        return false;
    ask_store(node, (struct work){WORK_SETTLE, .piece = own_settlement(node),
                                  .is_keeper = node->keeper.is_keeper});
    for (size_t i = 0; i < node->journals.count; i++)
        if (node->journals.at[i].durable)
            ask_store(node, (struct work){WORK_REPLAY, .store = i,
                                          .delta = node->journals.at[i].received});
    node->phase = PHASE_REPLAYING;
    return true;
}

bool recovery_step(struct node *node)
{
    switch (node->phase) {
    case PHASE_REPORTING:
        return report(node);
    case PHASE_PLANNING:
        return await_plan(node);
    case PHASE_LOADING:
        return load(node);
    case PHASE_CHECKPOINTING:
        return settle(node);
    default:
        if (node->unanswered_work == 0)
            begin_rounds(node);
        return node->unanswered_work == 0;
    }
}

void recovery_free(struct recovery *recovery)
{
    free_reports(recovery);
    piece_release(recovery->plan);
    piece_release(recovery->roster);
    *recovery = (struct recovery){0};
}
