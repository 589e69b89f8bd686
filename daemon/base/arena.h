/* Memory that is freed all at once: a decoded frame, a page of an answer. All zero is empty. */
#pragma once

#include <protobuf-c/protobuf-c.h>

struct arena {
    struct arena_block *newest;
    size_t used; /* of the newest block */
    size_t total;
};

void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
void *arena_copy(struct arena *arena, const void *memory, size_t size)
    __attribute__((returns_nonnull));
char *arena_copy_string(struct arena *arena, const char *string);

#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, (count) * sizeof(type)))

/* An initialised protobuf message. */
void *arena_message(struct arena *arena, const ProtobufCMessageDescriptor *type);

/* NULL if the bytes are malformed, or would take over 64 MiB: two bytes of a hostile message can
 * cost a hundred of memory. */
void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const uint8_t *data,
                   size_t size);

/* Keeps one block of ordinary size, so that steady use allocates nothing. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);
