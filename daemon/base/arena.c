#include "daemon/base/arena.h"

#include <stdalign.h>

#include "daemon/base/alloc.h"

#define FIRST_BLOCK_BYTES 4096
#define REUSED_BLOCK_MAX_BYTES (2u << 20)
#define UNPACK_MAX_BYTES (64u << 20)

struct arena_block {
    struct arena_block *older;
    size_t size;
    alignas(16) char data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + 15) & ~(size_t)15;
    if (!arena->newest || size > arena->newest->size - arena->used) {
        size_t block_size = size + size_max(arena->total, FIRST_BLOCK_BYTES);
        struct arena_block *block = must_alloc(sizeof *block + block_size);
        *block = (struct arena_block){arena->newest, block_size};
        arena->newest = block;
        arena->used = 0;
    }
    void *memory = arena->newest->data + arena->used;
    arena->used += size;
    arena->total += size;
    return memory;
}

void *arena_copy(struct arena *arena, const void *memory, size_t size)
{
    return memcpy(arena_alloc(arena, size), memory, size);
}

char *arena_copy_string(struct arena *arena, const char *string)
{
    return arena_copy(arena, string, strlen(string) + 1);
}

void *arena_message(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = arena_alloc(arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

static void *alloc_capped(void *data, size_t size)
{
    struct arena *arena = data;
    return arena->total + size > UNPACK_MAX_BYTES ? NULL : arena_alloc(arena, size);
}

static void free_nothing(void *data, void *memory)
{
    (void)data, (void)memory;
}

void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const uint8_t *data,
                   size_t size)
{
    ProtobufCAllocator allocator = {alloc_capped, free_nothing, arena};
    return protobuf_c_message_unpack(type, &allocator, size, data);
}

static void free_blocks(struct arena_block *block)
{
    while (block) {
        struct arena_block *older = block->older;
        free(block);
        block = older;
    }
}

void arena_reset(struct arena *arena)
{
    if (!arena->newest || arena->newest->size > REUSED_BLOCK_MAX_BYTES) {
        arena_free(arena);
        return;
    }
    free_blocks(arena->newest->older);
    arena->newest->older = NULL;
    arena->used = arena->total = 0;
}

void arena_free(struct arena *arena)
{
    free_blocks(arena->newest);
    *arena = (struct arena){0};
}
