/* An arena: memory that is freed all at once, such as a decoded frame or a page of an answer. One
 * thread at a time uses it. A zeroed arena is empty. */
#pragma once

#include <protobuf-c/protobuf-c.h>

struct arena {
    struct arena_block *newest;
    size_t used; /* the bytes taken from the newest block */
    size_t total;
};

void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
void *arena_copy(struct arena *arena, const void *memory, size_t size)
    __attribute__((returns_nonnull));
char *arena_copy_string(struct arena *arena, const char *string);

#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, (count) * sizeof(type)))

/* Returns a protobuf message of this type, with its default values. */
void *arena_message(struct arena *arena, const ProtobufCMessageDescriptor *type);

/* Decodes a protobuf message into the arena. Returns NULL if the bytes are malformed, or if the
 * arena would then hold over 64 MiB: two bytes of a hostile message can cost a hundred of
 * memory. */
void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const uint8_t *data,
                   size_t size);

/* Empties the arena, but keeps its newest block unless that is large, so that steady use allocates
 * nothing. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);
