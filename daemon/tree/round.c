/* A round: each node seals, combines its children's contributions in a fixed order and sends the
 * result up; the root's epoch comes back down. That is 2 x ceil(lg p) steps. No message starts a
 * round that is due: each epoch says when the next one is.
 *
 * A node contributes only after applying the epoch before, so the ids in a contribution mean the
 * same at every rank that handles it. */
#include "daemon/tree/state.h"

#include <assert.h>

void round_hurry(struct node *node, const struct neighbour *from, uint64_t epoch)
{
    /* The parent's hurry for the next round can overtake the epoch before it, which is still in the
     * inbox. start() then acts on it. */
    node->round.hurry_next |= node->phase == PHASE_RECEIVING && epoch == node->epoch + 2;
    if (node->phase < PHASE_IDLE || node->phase >= PHASE_FINISHING || node->round.hurried ||
        epoch != node->epoch + 1)
        return;
    node->round.hurried = true;
    Piece__Hurry hurry = PIECE__HURRY__INIT;
    hurry.epoch = epoch;
    node_flood(node, from, piece_pack(PIECE_HURRY, &hurry));
}

static bool has_reason_to_hurry(const struct node *node)
{
    return node->fresh_asked > node->round.next_ticket || node->drain || journals_are_full(node) ||
           node->commands.unsent.count > 0 ||
           (node->holding && node->replica.working.unfiled_bytes >= FILING_MANY_BYTES) ||
           (node->stop.is_asked && journals_have_news(node));
}

static bool start(struct node *node)
{
    struct round *round = &node->round;
    if (round->hurry_next)
        round_hurry(node, node_parent(node), node->epoch + 1);
    round->hurry_next = false;
    if (has_reason_to_hurry(node))
        round_hurry(node, NULL, node->epoch + 1);
    /* A job that is over begins no round, so its nodes leave with equal replicas. */
    if ((!round->hurried && node->now.us < round->due_us) || node->job.end)
        return false;
    round->started_us = node->now.us;
    round->seal = node->seals_asked + 1;
    round->told = NO_RANK;
    node->phase = PHASE_SEALING;
    return true;
}

static void report_condition(struct node *node)
{
    Piece__Alike own = PIECE__ALIKE__INIT;
    own.condition = (ProtobufCBinaryData){node->condition.count, node->condition.at};
    own.n_ranks = 1;
    own.ranks = &node->health.rank;
    if (node->condition_changed)
        conditions_add(&node->round.news.conditions, &own);
    node->condition_changed = false;
}

static void report_holding(struct node *node)
{
    if (!node->holding)
        return;
    node->holding->rank = node->health.rank;
    vec_push(&node->round.news.holdings, node->holding);
    node->holding = NULL;
}

/* A round goes on without a slow disk. It still takes what that disk has committed so far. */
static bool take_own(struct node *node)
{
    struct round *round = &node->round;
    bool is_sealed = journals_seal(node, round->seal), is_ready = journals_are_ready(node);
    bool is_late = node_is_slow(node) || node->is_barred;
    if (!is_late && !(is_sealed && is_ready))
        return false;
    round->taken_us = node->now.us;
    if (is_ready)
        journals_contribute(node);
    keeper_report(node);
    if (node->health_changed || (bool)node->health.late != is_late) {
        node->health.late = is_late;
        vec_push(&round->news.health, node->health);
    }
    node->health_changed = false;
    report_condition(node);
    report_holding(node);
    node->phase = PHASE_GATHERING;
    return true;
}

/* Adds this node's fresh queries, drain and commands to the round. No node has this epoch before
 * this node's contribution has left. So every node seals the next epoch after the fresh queries
 * asked so far, and that epoch answers them. */
static void add_own_requests(struct node *node)
{
    struct round *round = &node->round;
    round->ticket = round->next_ticket;
    round->next_ticket = node->fresh_asked;
    round->news.again |= round->next_ticket > round->ticket;
    round->news.drain |= node->drain;
    round->news.soon |= node->stop.is_asked;
    commands_send(node);
}

static void contribute(struct node *node)
{
    struct pieces parts = {0};
    backlog_encode(&node->round.backlog, &parts);
    node->round.sent_us = node->now.us;
    node_send_up(node, news_encode(&node->round.news, node->epoch + 1, parts.count));
    for (size_t i = 0; i < parts.count; i++)
        node_send(node, node_parent(node), parts.at[i]);
    pieces_release(&parts);
}

/* Counts a piece of a contribution or an epoch. Returns true if it was the last. */
static bool count_piece(struct round *round)
{
    round->pieces_left -= round->reading;
    round->reading = round->pieces_left > 0;
    return !round->reading;
}

static bool gather(struct node *node)
{
    struct round *round = &node->round;
    struct membership *job = &node->job;
    while (job->next_child < job->child_count) {
        struct piece *piece = neighbour_take(&job->neighbours[job->next_child]);
        if (!piece)
            return false;
        void *message = piece_unpack(piece);
        assert(piece->kind == (round->reading ? PIECE_PART : PIECE_CONTRIBUTION));
        if (round->reading) {
            backlog_add(&round->backlog, node_grid(node), message, &node->replica.index);
        } else {
            const Piece__Contribution *head = message;
            assert(head->epoch == node->epoch + 1);
            news_add(&round->news, head);
            round->pieces_left = head->pieces;
        }
        message_free(message);
        piece_release(piece);
        job->next_child += count_piece(round);
    }
    job->next_child = 0;
    add_own_requests(node);
    if (node_is_root(node)) {
        root_make_epoch(node);
        keeper_log(node);
        node->phase = PHASE_LOGGING;
    } else {
        contribute(node);
        node->phase = PHASE_RECEIVING;
    }
    news_free(&round->news);
    return true;
}

static void finish_epoch(struct node *node)
{
    struct round *round = &node->round;
    const Piece__Epoch *epoch = round->epoch;
    node->epoch = epoch->number;

    struct snapshot *working = &node->replica.working;
    working->nodes_expected = epoch->nodes_expected;
    working->as_of_us = node->now.us - epoch->waited_us;
    working->round_us = node->now.us - round->started_us;
    working->fresh_ticket = round->ticket;
    working->is_clock_guessed = false;
    working->stored_epoch = keeper_safe_epoch(node, epoch);
    node_publish(node);
    keeper_applied(node);
    journals_trim(node, epoch->stored_epoch);
    commands_take_results(node, epoch);

    if (epoch->drain) {
        node->drain = true;
        membership_drain_workers(node);
    }
    round->last = epoch->drain;
    round->due_us = node->now.us + epoch->next_in_us;
    round->hurried = epoch->next_in_us == 0;
    node->phase = epoch->last ? PHASE_FINISHING : PHASE_IDLE;
    pieces_release(&round->pieces);
    message_free(round->epoch);
    round->epoch = NULL;
}

/* The root of a plain job sends an epoch down only once it is logged, so that no node answers from
 * an epoch that a crash could undo. Lasting nodes do not wait for one disk: if a later job lacks
 * the epoch, it has the same deltas from the journals. */
static bool broadcast_once_logged(struct node *node)
{
    if (!node_is_lasting(node) && errand_count(node, WORK_LOG) > 0)
        return false;
    for (size_t i = 0; i < node->round.pieces.count; i++)
        node_send_down(node, node->round.pieces.at[i]);
    finish_epoch(node);
    return true;
}

static bool receive(struct node *node)
{
    struct round *round = &node->round;
    struct piece *piece = neighbour_take(node_parent(node));
    if (!piece)
        return false;
    node_send_down(node, piece);
    if (!round->reading) {
        assert(piece->kind == PIECE_EPOCH);
        round->epoch = piece_unpack(piece);
        round->pieces_left = round->epoch->pieces;
        node->is_replica_whole = false;
        node->replica.working.clock_offset_us =
            clock_estimate_update(&node->clock, round->epoch, round->sent_us, node->now);
    }
    if (piece->kind == PIECE_REMOVED)
        removal_apply(node, piece);
    else
        replica_apply(&node->replica, piece);
    if (node->keeper.is_keeper)
        vec_push(&round->pieces, piece);
    else
        piece_release(piece);
    if (count_piece(round)) {
        keeper_log(node);
        finish_epoch(node);
    }
    return true;
}

/* A keeper need not wait for a bad disk: the other keepers have the last epoch, or the journals
 * have its deltas. */
static bool finish(struct node *node)
{
    if (errand_count(node, WORK_LOG) + errand_count(node, WORK_CHECKPOINT) > 0 &&
        !node->health.disk_failing && !node->health.late)
        return false;
    if (node_is_lasting(node))
        commands_fail(node);
    node_emit(node, (struct work){WORK_FINISH, .is_drain = true});
    node->phase = PHASE_DONE;
    return true;
}

bool round_step(struct node *node)
{
    switch (node->phase) {
    case PHASE_IDLE:
        return start(node);
    case PHASE_SEALING:
        return take_own(node);
    case PHASE_GATHERING:
        return gather(node);
    case PHASE_LOGGING:
        return broadcast_once_logged(node);
    case PHASE_RECEIVING:
        return receive(node);
    case PHASE_FINISHING:
        return finish(node);
    default:
        return false;
    }
}

void round_free(struct round *round)
{
    backlog_free(&round->backlog);
    news_free(&round->news);
    pieces_release(&round->pieces);
    message_free(round->epoch);
    *round = (struct round){0};
}
