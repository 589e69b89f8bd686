/* A start. No phase begins anywhere before the one before it has ended, so a crash at any point
 * leaves stores from which the next start is safe:
 *
 *   1. The stores' reports go up, and the root's plan comes down.
 *   2. The stores record the generation, so that no later start reuses its epoch numbers. The
 *      winning state spreads from the rank that has it.
 *   3. The keepers checkpoint that state, unless their disks have it. The journals are read above
 *      their watermarks, for the first round to carry.
 *   4. The stores record the settlement, which makes those keepers and voters the ones that count.
 *
 * chores.c says for which stores a phase waits. The founder of a cluster of lasting nodes does 4
 * before any other node. Otherwise it could restart with no settlement, and found a second one. */
#include "daemon/tree/state.h"

#include <assert.h>

#include "daemon/tree/plan.h"

static void note(struct node *node, const char *text, bool is_refusal)
{
    node_emit(node,
              (struct work){WORK_NOTE, .is_refusal = is_refusal, .text = must_copy_string(text)});
}

/* ---- 1. Reports and the plan ---- */

static void prepare_root(struct node *node, const struct planning *planning)
{
    struct root *root = &node->root;
    root->take_overs = planning->plan.settlement->take_overs;
    vec_extend(&root->votes, (size_t)node->job.size);
    for (int rank = 0; planning->covered_for_us && rank < node->job.size; rank++)
        vec_push(&root->taking_from_us, node->now.us - planning->covered_for_us[rank]);
    root->clock_offset_us = planning->plan.clock_us - node->now.us;
}

static void send_plan(struct node *node, Piece__Report **reports, size_t count)
{
    struct planning planning = {node->job.join,
                                node->job.id,
                                node->settings,
                                node->now,
                                reports,
                                count,
                                .roster = &node->root.roster};
    struct error error;
    if (plan_make(&planning, &error)) {
        for (size_t i = 0; i < planning.notices.count; i++)
            note(node, planning.notices.at[i], false);
        prepare_root(node, &planning);
        node->recovery.roster = roster_encode(&node->root.roster);
        node_send_down(node, node->recovery.roster);
    } else {
        piece__plan__init(&planning.plan);
        planning.plan.refusal = error.text;
        note(node, error.text, true);
    }
    struct piece *plan = piece_pack(PIECE_PLAN, &planning.plan);
    node_send_down(node, plan);
    node->recovery.plan = piece_unpack(plan);
    piece_release(plan);
    vec_free(&planning.notices);
    arena_free(&planning.arena);
}

static void free_reports(struct recovery *recovery)
{
    for (size_t i = 0; i < recovery->reports.count; i++)
        message_free(recovery->reports.at[i]);
    vec_free(&recovery->reports);
}

/* Most lasting nodes offer one of two states, so each state's roster goes up only once, or twice if
 * the first to offer it has trimmed it. */
static void drop_repeated_rosters(Piece__Report **reports, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const Piece__Report *first = reports[i];
        for (size_t k = i + 1; first->live && first->live->job && first->roster.len && k < count;
             k++)
            if (reports[k]->live && reports[k]->live->job == first->live->job &&
                reports[k]->stored_epoch == first->stored_epoch &&
                reports[k]->live->is_trimmed >= first->live->is_trimmed)
                reports[k]->roster.len = 0;
    }
}

static bool report(struct node *node)
{
    struct recovery *recovery = &node->recovery;
    struct membership *job = &node->job;
    for (; job->next_child < job->child_count; job->next_child++) {
        struct piece *piece = neighbour_take(&job->neighbours[job->next_child]);
        if (!piece)
            return false;
        vec_push(&recovery->reports, (Piece__Reports *)piece_unpack(piece));
        piece_release(piece);
    }
    vec_insert(&recovery->reports, 0, reports_make(node));
    VEC(Piece__Report *) all = {0};
    for (size_t i = 0; i < recovery->reports.count; i++)
        vec_append(&all, recovery->reports.at[i]->reports, recovery->reports.at[i]->n_reports);
    drop_repeated_rosters(all.at, all.count);
    if (node_is_root(node)) {
        send_plan(node, all.at, all.count);
    } else {
        Piece__Reports reports = PIECE__REPORTS__INIT;
        reports.n_reports = all.count;
        reports.reports = all.at;
        node_send_up(node, piece_pack(PIECE_REPORTS, &reports));
    }
    vec_free(&all);
    free_reports(recovery);
    job->next_child = 0;
    node->phase = PHASE_PLANNING;
    return true;
}

static void take_role(struct node *node, const Piece__Plan *plan)
{
    uint32_t rank = (uint32_t)node->job.rank;
    node->keeper.is_keeper = ranks_have(plan->keepers, plan->n_keepers, rank);
    node->keeper.stored_epoch = 0;
    node->job.is_founder =
        node_is_lasting(node) && node_is_root(node) && plan->settlement->cluster == node->job.id;
    node->job.is_voter = ranks_have(plan->voters, plan->n_voters, rank) ||
                         ranks_have(plan->old_voters, plan->n_old_voters, rank);
    node->replica.trims = !plan_has_holder(plan, rank);
    for (size_t i = 0; i < plan->n_bars; i++) {
        if (plan->bars[i]->rank != rank)
            continue;
        node->is_barred = true;
        node_emit(node, (struct work){WORK_BAR, .text = must_copy_string(plan->bars[i]->text)});
    }
}

/* Makes the replica the job's state, under the job's first epoch number. */
static void adopt_state(struct node *node)
{
    struct snapshot *working = &node->replica.working;
    node->state_generation = epoch_generation(working->epoch);
    working->epoch = node->epoch;
    working->rank = (uint32_t)node->job.rank;
    working->nodes_reporting = (uint32_t)node->job.size;
    reload_end(node);
    replica_apply(&node->replica, node->recovery.roster);
    node->keeper.behind |= !node->keeper.is_keeper;
    node->has_state = true;
    node_freeze(node);
}

static void begin_rounds(struct node *node)
{
    recovery_free(&node->recovery);
    node->round.due_us = node->now.us;
    node->round.hurried = true;
    node->phase = PHASE_IDLE;
}

static void follow_plan(struct node *node, const Piece__Plan *plan)
{
    node->job.interval_us = plan->settings->interval_ms * 1000;
    node->job.stall_timeout_us = plan->settings->stall_timeout_ms * 1000;
    node->epoch = plan->settlement->generation << EPOCH_SEQUENCE_BITS;
    node->recovery.clock_ahead_ms = (plan->clock_us - node->now.unix_us) / 1000;
    free(node->head);
    node->head = must_copy_string(plan->settlement->root_node);
    for (size_t i = 0; i < node->reports->n_reports; i++)
        node->reports->reports[i]->next_generation = plan->settlement->generation + 1;
    take_role(node, plan);
    journals_open(node);
    if (plan->n_keepers > 0 || node_is_lasting(node)) {
        node->job.chore_due = CHORE_RECORD;
        node->phase = PHASE_LOADING;
        /* A store is recorded in, and so migrated, before its state is read. */
        chores_step(node);
        reload_begin(node);
    } else {
        reload_begin(node);
        adopt_state(node);
        begin_rounds(node);
    }
}

static bool await_plan(struct node *node)
{
    struct recovery *recovery = &node->recovery;
    while (!recovery->plan) {
        struct piece *piece = neighbour_take(node_parent(node));
        if (!piece)
            return false;
        node_send_down(node, piece);
        if (piece->kind == PIECE_PLAN)
            recovery->plan = piece_unpack(piece);
        else
            recovery->roster = piece_hold(piece);
        piece_release(piece);
    }
    if (!recovery->plan->refusal[0]) {
        follow_plan(node, recovery->plan);
        return true;
    }
    node->was_refused = true;
    if (node_is_lasting(node)) {
        membership_end(node, recovery->plan->refusal, "", false);
        return false;
    }
    node_emit(node, (struct work){WORK_FINISH, .is_refusal = true});
    node->phase = PHASE_DONE;
    return true;
}

/* ---- 2 to 4 ---- */

/* Returns true once every rank has reached this call, and the chore that is due is done. READY goes
 * up the tree, and GO comes down. */
static bool barrier(struct node *node)
{
    struct membership *job = &node->job;
    for (; job->next_child < job->child_count; job->next_child++) {
        struct piece *ready = neighbour_take(&job->neighbours[job->next_child]);
        if (!ready)
            return false;
        assert(ready->kind == PIECE_READY);
        piece_release(ready);
    }
    if (!chores_allow(node))
        return false;
    if (!node_is_root(node) && !node->recovery.ready_sent) {
        node_send_up(node, piece_new(PIECE_READY, 0));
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
    job->next_child = 0;
    return true;
}

static void begin_chore(struct node *node, enum chore chore)
{
    node->job.chore_due = chore;
    if (chore < CHORE_SETTLE || node->is_barred)
        return;
    Piece__Settlement settlement = *node->recovery.plan->settlement;
    if (chore == CHORE_FINALIZE)
        settlement.n_old_voters = 0;
    reports_settle(node, &settlement, node->recovery.clock_ahead_ms);
}

bool recovery_step(struct node *node)
{
    if (node->phase == PHASE_REPORTING)
        return report(node);
    if (node->phase == PHASE_PLANNING)
        return await_plan(node);
    if ((node->phase == PHASE_LOADING && !reload_step(node)) || !barrier(node))
        return false;
    if (node->phase == PHASE_LOADING) {
        adopt_state(node);
        begin_chore(node, node->job.is_founder ? CHORE_SETTLE : CHORE_CHECKPOINT);
        node->phase = PHASE_CHECKPOINTING;
    } else if (node->phase == PHASE_CHECKPOINTING) {
        begin_chore(node, CHORE_SETTLE);
        node->phase = PHASE_SETTLING;
    } else {
        /* A majority of the old voters now knows of the change, so no job can form without the
         * new ones. */
        if (node->recovery.plan->settlement->n_old_voters > 0)
            begin_chore(node, CHORE_FINALIZE);
        begin_rounds(node);
    }
    return true;
}

void recovery_free(struct recovery *recovery)
{
    free_reports(recovery);
    message_free(recovery->plan);
    piece_release(recovery->roster);
    *recovery = (struct recovery){0};
}
