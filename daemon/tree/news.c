/* What goes up the tree beside a round's samples. */
#include "daemon/tree/state.h"

#include "daemon/base/arena.h"

void news_add(struct news *news, const Piece__Contribution *child)
{
    news->again |= (bool)child->again;
    news->drain |= (bool)child->drain;
    news->soon |= (bool)child->soon;
    for (size_t i = 0; i < child->n_stored; i++) {
        Piece__Stored stored = PIECE__STORED__INIT;
        stored.rank = child->stored[i]->rank;
        stored.epoch = child->stored[i]->epoch;
        vec_push(&news->stored, stored);
    }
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
    for (size_t i = 0; i < child->n_conditions; i++)
        conditions_add(&news->conditions, child->conditions[i]);
    for (size_t i = 0; i < child->n_holdings; i++)
        vec_push(&news->holdings, (Piece__Holding *)message_copy(child->holdings[i]));
    for (size_t i = 0; i < child->n_commands; i++) {
        const Piece__Command *command = child->commands[i];
        ProtobufCBinaryData copy = {command->request.len,
                                    must_copy(command->request.data, command->request.len)};
        vec_push(&news->commands, (struct command){command->rank, command->command_id, copy});
    }
}

void news_free(struct news *news)
{
    for (size_t i = 0; i < news->commands.count; i++)
        free(news->commands.at[i].request.data);
    vec_free(&news->commands);
    for (size_t i = 0; i < news->holdings.count; i++)
        message_free(news->holdings.at[i]);
    vec_free(&news->holdings);
    vec_free(&news->health);
    conditions_free(&news->conditions);
    vec_free(&news->stored);
    vec_free(&news->stores);
    vec_free(&news->deltas);
    *news = (struct news){0};
}

struct piece *news_encode(const struct news *news, uint64_t epoch, size_t pieces)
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
    head.soon = news->soon;
    head.stored = ARENA_ARRAY(&arena, Piece__Stored *, news->stored.count);
    for (; head.n_stored < news->stored.count; head.n_stored++)
        head.stored[head.n_stored] = &news->stored.at[head.n_stored];
    head.watermarks = &watermarks;
    head.health = ARENA_ARRAY(&arena, Piece__Health *, news->health.count);
    for (; head.n_health < news->health.count; head.n_health++)
        head.health[head.n_health] = &news->health.at[head.n_health];
    head.n_conditions = news->conditions.count;
    head.conditions = news->conditions.at;
    head.n_holdings = news->holdings.count;
    head.holdings = news->holdings.at;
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
