/* What a node knows of its own stores. It notes each change as it asks for it, so it can report to
 * a new job without waiting for a disk. A report may thus be ahead of its store, which is safe: it
 * claims no more than the node has seen. */
#include "daemon/tree/state.h"

#include "daemon/tree/incarnations.h"
#include "daemon/tree/safety.h"

/* Whether the store has only ever been a cluster by itself, with no samples and no restore. A host
 * that ran the service before it was given its hostfile has such a store, and is free to join any
 * cluster. */
static bool is_unused(const Piece__Report *report)
{
    Piece__Roster *roster = piece__roster__unpack(NULL, report->roster.len, report->roster.data);
    bool is_alone = roster && roster->n_members == 1 &&
                    (!roster->watermarks || roster->watermarks->n_stores == 0);
    message_free(roster);
    return is_alone && report->last == 0 && report->settlement->restored_unix_ms == 0;
}

void reports_begin(struct node *node, const Piece__Reports *opened)
{
    node->reports = message_copy(opened);
    for (uint32_t i = 0; i < node->reports->n_reports; i++) {
        Piece__Report *report = node->reports->reports[i];
        report->place = i;
        incarnations_begin(report, node->setup.process);
        if (report->settlement &&
            (report->settlement->cluster == 0 || (node_is_lasting(node) && is_unused(report)))) {
            message_free(report->settlement);
            report->settlement = NULL;
        }
        vec_push(&node->journals,
                 (struct journal){
                     .store = report->store,
                     .durable = report_is_durable(report),
                     .generation = report->settlement ? report->settlement->generation : 0,
                     .trimmed = report->trimmed,
                     .sent = report->last,
                     .received = report->last,
                 });
    }
}

/* A lasting node offers its newest whole replica, which is never older than what its store has told
 * a job that it keeps. A node with no settlement offers none, as it cannot say of which cluster. */
static void offer_state(const struct node *node, Piece__Report *report)
{
    const struct snapshot *state = node->whole;
    if (!node->has_state)
        return;
    Piece__Roster *roster = piece_unpack(state->roster);
    report->stored_epoch = state->epoch;
    report->roster = (ProtobufCBinaryData){state->roster->size, state->roster->data};
    report->live->job = roster->job;
    report->live->state_clock_ms = state->clock_ms;
    report->live->state_unix_ms = state->unix_ms;
    report->live->is_replica_whole = node->is_replica_whole;
    report->live->is_trimmed = state->is_trimmed;
    message_free(roster);
}

static void describe_live(const struct node *node, Piece__Report *report, struct arena *arena)
{
    Piece__Live *live = report->live = arena_message(arena, &piece__live__descriptor);
    live->settings = node->settings;
    live->health = arena_copy(arena, &node->health, sizeof node->health);
    live->health->late = node_is_slow(node);
    live->is_barred = node->is_barred;
    live->taking_for_us = node->now.us - node->started_us;
    if (!node->published->is_clock_guessed)
        live->clock_us = node->now.us + node->published->clock_offset_us;
    if (report->settlement && !node->is_barred)
        offer_state(node, report);
}

Piece__Reports *reports_make(const struct node *node)
{
    struct arena arena = {0};
    Piece__Reports reports = *node->reports;
    reports.reports = ARENA_ARRAY(&arena, Piece__Report *, reports.n_reports);
    for (size_t i = 0; i < reports.n_reports; i++) {
        Piece__Report *report = reports.reports[i] =
            arena_copy(&arena, node->reports->reports[i], sizeof *report);
        report->rank = (uint32_t)node->job.rank;
        report->trimmed = node->journals.at[i].trimmed;
        report->last = node->journals.at[i].received;
        if (node_is_lasting(node)) {
            report->roster = (ProtobufCBinaryData){0};
            report->stored_epoch = 0;
        }
    }
    if (node_is_lasting(node))
        describe_live(node, reports.reports[0], &arena);
    Piece__Reports *copy = message_copy(&reports);
    arena_free(&arena);
    return copy;
}

void reports_settle(struct node *node, const Piece__Settlement *settlement, int64_t clock_ahead_ms)
{
    Piece__Settlement own = *settlement;
    own.clock_ahead_ms = clock_ahead_ms;
    own.origin_unix_ms = node_grid(node)->origin_unix_ms;
    /* Store 0 comes last, as `settlement` may be its own. */
    for (size_t i = node->reports->n_reports; i-- > 0;) {
        Piece__Settlement *before = node->reports->reports[i]->settlement;
        node->reports->reports[i]->settlement = message_copy(&own);
        message_free(before);
    }
}

void reports_unsettle(struct node *node)
{
    for (size_t i = 0; i < node->reports->n_reports; i++) {
        message_free(node->reports->reports[i]->settlement);
        node->reports->reports[i]->settlement = NULL;
    }
}

struct piece *reports_record(const struct node *node)
{
    const Piece__Settlement *known = node->reports->reports[0]->settlement;
    Piece__Settlement settlement = known ? *known : (Piece__Settlement)PIECE__SETTLEMENT__INIT;
    VEC(Piece__Incarnation *) incarnations = {0};
    for (size_t i = 0; i < node->reports->n_reports; i++) {
        const Piece__Report *report = node->reports->reports[i];
        vec_append(&incarnations, report->incarnations, report->n_incarnations);
    }
    settlement.n_incarnations = incarnations.count;
    settlement.incarnations = incarnations.at;
    Piece__Plan plan = PIECE__PLAN__INIT;
    plan.settlement = &settlement;
    struct piece *piece = piece_pack(PIECE_PLAN, &plan);
    vec_free(&incarnations);
    return piece;
}
