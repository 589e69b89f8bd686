/* A round: each node seals, combines its children's contributions in a fixed order and sends the
 * result up; the root's epoch comes back down. That is 2 x ceil(lg p) steps. No message starts a
 * round that is due: each epoch says when the next one is.
 *
 * A node contributes only after applying the epoch before, so the ids in a contribution mean the
 * same at every rank that handles it. */
#include "daemon/tree/state.h"

#include <assert.h>

#include "daemon/base/arena.h"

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

static bool start(struct node *node)
{
    struct round *round = &node->round;
    if (round->hurry_next)
        round_hurry(node, node_parent(node), node->epoch + 1);
    round->hurry_next = false;
    if (node->fresh_asked > round->next_ticket || node->drain || node->commands.count > 0)
        round_hurry(node, NULL, node->epoch + 1);
    if (!round->hurried && node->now.us < round->due_us)
        return false;
    round->started_us = node->now.us;
    round->sealed = false;
    node_emit(node, (struct work){.kind = WORK_SEAL});
    node->phase = PHASE_SEALING;
    return true;
}

/* Adds this rank's new watermarks to the round. A journal with no trim waiting gets one, which is
 * due once every keeper has stored this round's epoch. */
static void add_own_watermarks(struct node *node)
{
    for (size_t i = 0; i < node->journals.count; i++) {
        struct journal *journal = &node->journals.at[i];
        if (!journal->durable)
            continue;
        if (journal->received > journal->contributed) {
            journal->contributed = journal->received;
            vec_push(&node->round.news.stores, journal->store);
            vec_push(&node->round.news.deltas, journal->received);
        }
        if (journal->trim.delta <= journal->trimmed) {
            journal->trim.epoch = node->epoch + 1;
            journal->trim.delta = journal->contributed;
        }
    }
}

static bool take_own(struct node *node)
{
    struct round *round = &node->round;
    if (!round->sealed)
        return false;
    struct backlog empty = round->backlog;
    round->backlog = node->pending;
    node->pending = empty;
    node->journaled = 0;
    round->taken_us = node->now.us;
    for (size_t i = 0; i < round->backlog.deltas.count; i++)
        delta_resolve(&round->backlog.deltas.at[i], &node->replica.index);
    add_own_watermarks(node);
    round->news.stored_epoch = node->keeper.is_keeper ? node->keeper.stored_epoch : UINT64_MAX;
    if (node->health_changed)
        vec_push(&round->news.health, node->health);
    node->health_changed = false;
    node->phase = PHASE_GATHERING;
    return true;
}

static void add_news(struct news *news, const Piece__Contribution *child)
{
    news->again |= (bool)child->again;
    news->drain |= (bool)child->drain;
    news->stored_epoch =
        child->stored_epoch < news->stored_epoch ? child->stored_epoch : news->stored_epoch;
    for (size_t i = 0; i < child->watermarks->n_stores; i++) {
        vec_push(&news->stores, child->watermarks->stores[i]);
        vec_push(&news->deltas, child->watermarks->deltas[i]);
    }
    for (size_t i = 0; i < child->n_health; i++) {
        Piece__Health health = *child->health[i];
        /* Its unknown fields are freed with `child`, so the copy must not point to them. */
        health.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&piece__health__descriptor);
        vec_push(&news->health, health);
    }
    for (size_t i = 0; i < child->n_commands; i++) {
        const Piece__Command *command = child->commands[i];
        ProtobufCBinaryData copy = {command->request.len,
                                    must_copy(command->request.data, command->request.len)};
        vec_push(&news->commands, (struct command){command->rank, command->command_id, copy});
    }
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
    for (size_t i = 0; i < node->commands.count; i++)
        vec_push(&round->news.commands, node->commands.at[i]);
    node->commands.count = 0;
}

static void free_news(struct news *news)
{
    for (size_t i = 0; i < news->commands.count; i++)
        free(news->commands.at[i].request.data);
    vec_free(&news->commands);
    vec_free(&news->health);
    vec_free(&news->stores);
    vec_free(&news->deltas);
    *news = (struct news){0};
}

static struct piece *encode_news(const struct news *news, uint64_t epoch, size_t pieces)
{
    struct arena arena = {0};
    Piece__Watermarks watermarks = PIECE__WATERMARKS__INIT;
    watermarks.n_stores = watermarks.n_deltas = news->stores.count;
    watermarks.stores = news->stores.at;
    watermarks.deltas = news->deltas.at;

    Piece__Contribution head = PIECE__CONTRIBUTION__INIT;
    head.epoch = epoch;
    head.pieces = (uint32_t)pieces;
    head.again = news->again;
    head.drain = news->drain;
    head.stored_epoch = news->stored_epoch;
    head.watermarks = &watermarks;
    head.health = ARENA_ARRAY(&arena, Piece__Health *, news->health.count);
    for (; head.n_health < news->health.count; head.n_health++)
        head.health[head.n_health] = &news->health.at[head.n_health];
    head.commands = ARENA_ARRAY(&arena, Piece__Command *, news->commands.count);
    for (size_t i = 0; i < news->commands.count; i++) {
        Piece__Command *command = arena_message(&arena, &piece__command__descriptor);
        command->rank = news->commands.at[i].rank;
        command->command_id = news->commands.at[i].command_id;
        command->request = news->commands.at[i].request;
        head.commands[head.n_commands++] = command;
    }
    struct piece *piece = piece_pack(PIECE_CONTRIBUTION, &head);
    arena_free(&arena);
    return piece;
}

static void contribute(struct node *node)
{
    struct pieces parts = {0};
    backlog_encode(&node->round.backlog, &parts);
    node->round.sent_us = node->now.us;
    struct piece *head = encode_news(&node->round.news, node->epoch + 1, parts.count);
    node_send(node, node_parent(node), head);
    for (size_t i = 0; i < parts.count; i++)
        node_send(node, node_parent(node), parts.at[i]);
    piece_release(head);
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
    while (node->next_child < node->child_count) {
        struct piece *piece = neighbour_take(&node->neighbours[node->next_child]);
        if (!piece)
            return false;
        void *message = piece_unpack(piece);
        assert(piece->kind == (round->reading ? PIECE_PART : PIECE_CONTRIBUTION));
        if (round->reading) {
            backlog_add(&round->backlog, node_grid(node), message, &node->replica.index);
        } else {
            const Piece__Contribution *head = message;
            assert(head->epoch == node->epoch + 1);
            add_news(&round->news, head);
            round->pieces_left = head->pieces;
        }
        message_free(message);
        piece_release(piece);
        node->next_child += count_piece(round);
    }
    node->next_child = 0;
    add_own_requests(node);
    if (node_is_root(node)) {
        root_make_epoch(node);
        keeper_log(node);
        node->phase = PHASE_LOGGING;
    } else {
        contribute(node);
        node->phase = PHASE_RECEIVING;
    }
    free_news(&round->news);
    return true;
}

static void report_results(struct node *node, const Piece__Epoch *epoch)
{
    for (size_t i = 0; i < epoch->n_results; i++) {
        const Piece__Result *result = epoch->results[i];
        if (result->rank == (uint32_t)node->setup.rank)
            node_emit(node, (struct work){
                                WORK_RESULT,
                                .command_id = result->command_id,
                                .result = {epoch->number, result->count, result->reason},
                                .text = result->error[0] ? must_copy_string(result->error) : NULL,
                            });
    }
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
    struct snapshot *snapshot = replica_publish(&node->replica);
    node_emit(node, (struct work){WORK_PUBLISH, .snapshot = snapshot});
    keeper_applied(node, snapshot, epoch->stored_epoch);
    report_results(node, epoch);

    if (epoch->drain)
        node_emit(node, (struct work){.kind = WORK_DRAIN});
    round->last = epoch->drain;
    round->due_us = node->now.us + epoch->next_in_us;
    round->hurried = epoch->next_in_us == 0;
    node->phase = epoch->last ? PHASE_FINISHING : PHASE_IDLE;
    pieces_release(&round->pieces);
    message_free(round->epoch);
    round->epoch = NULL;
}

/* The root sends an epoch down only once it is logged, so that no node answers from an epoch that a
 * crash could undo. */
static bool broadcast_once_logged(struct node *node)
{
    if (node->keeper.unstored.count > 0)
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
        /* The root has logged the last epoch, so a keeper with a failing disk need not wait. */
        if (node->keeper.unstored.count == 0 || node->health.disk_failing) {
            node_emit(node, (struct work){.kind = WORK_FINISH});
            node->phase = PHASE_DONE;
        }
        return false;
    default:
        return false;
    }
}

void round_free(struct round *round)
{
    backlog_free(&round->backlog);
    free_news(&round->news);
    pieces_release(&round->pieces);
    message_free(round->epoch);
}
