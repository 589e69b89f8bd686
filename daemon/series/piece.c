#include "daemon/series/piece.h"

#include <assert.h>

static const ProtobufCMessageDescriptor *const types[] = {
    [PIECE_EPOCH] = &piece__epoch__descriptor,
    [PIECE_PART] = &piece__part__descriptor,
    [PIECE_SAVED] = &piece__saved__descriptor,
    [PIECE_ROSTER] = &piece__roster__descriptor,
    [PIECE_BUCKET] = &piece__bucket__descriptor,
    [PIECE_REMOVED] = &piece__removed__descriptor,
    [PIECE_MERGED] = &piece__merged__descriptor,
    [PIECE_READINGS] = &piece__readings__descriptor,
    [PIECE_UNFILED] = &piece__unfiled__descriptor,
    [PIECE_CATALOG] = &piece__catalog__descriptor,
    [PIECE_FEED] = &piece__feed__descriptor,
    [PIECE_TOTALS] = &piece__totals__descriptor,
    [PIECE_POINTS] = &piece__points__descriptor,
    [PIECE_CONTRIBUTION] = &piece__contribution__descriptor,
    [PIECE_HURRY] = &piece__hurry__descriptor,
    [PIECE_REPORTS] = &piece__reports__descriptor,
    [PIECE_PLAN] = &piece__plan__descriptor,
    [PIECE_VOTE] = &piece__vote__descriptor,
    [PIECE_WAITING] = &piece__waiting__descriptor,
    [PIECE_END] = &piece__end__descriptor,
    [PIECE_CALL] = &piece__call__descriptor,
    [PIECE_JOIN] = &piece__join__descriptor,
};

struct piece *piece_new(enum piece_kind kind, size_t size)
{
    struct piece *piece = must_alloc(sizeof *piece + size);
    *piece = (struct piece){1, kind, size, .data = (uint8_t *)(piece + 1)};
    return piece;
}

struct piece *piece_pack(enum piece_kind kind, const void *message)
{
    assert(((const ProtobufCMessage *)message)->descriptor == types[kind]);
    struct piece *piece = piece_new(kind, protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, piece->data);
    return piece;
}

struct piece *piece_of_text(enum piece_kind kind, struct text data)
{
    struct piece *piece = piece_new(kind, data.size);
    memcpy(piece->data, data.data, data.size);
    return piece;
}

static void *allocate(void *unused, size_t size)
{
    (void)unused;
    return must_alloc(size);
}

static void deallocate(void *unused, void *memory)
{
    (void)unused;
    free(memory);
}

static void *unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size)
{
    ProtobufCAllocator allocator = {allocate, deallocate, NULL};
    void *message = protobuf_c_message_unpack(type, &allocator, size, data);
    assert(message);
    return message;
}

void *piece_unpack(const struct piece *piece)
{
    assert(piece->kind < LENGTH(types) && types[piece->kind]);
    return unpack(types[piece->kind], piece->data, piece->size);
}

void *message_copy(const void *message)
{
    uint8_t *data = must_alloc(protobuf_c_message_get_packed_size(message));
    void *copy = unpack(((const ProtobufCMessage *)message)->descriptor, data,
                        protobuf_c_message_pack(message, data));
    free(data);
    return copy;
}

void message_free(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

struct piece *piece_hold(struct piece *piece)
{
    atomic_fetch_add_explicit(&piece->references, 1, memory_order_relaxed);
    return piece;
}

void piece_release(struct piece *piece)
{
    if (!piece || atomic_fetch_sub_explicit(&piece->references, 1, memory_order_acq_rel) > 1)
        return;
    if (piece->free)
        piece->free(piece);
    else
        free(piece);
}

void pieces_release(struct pieces *pieces)
{
    for (size_t i = 0; i < pieces->count; i++)
        piece_release(pieces->at[i]);
    vec_free(pieces);
}
