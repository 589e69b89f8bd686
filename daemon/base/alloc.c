#include "daemon/base/alloc.h"

#include <stdio.h>

static void *or_stop(void *memory, size_t size)
{
    if (memory)
        return memory;
    fprintf(stderr, "welfordd: out of memory for %zu bytes; lower --max-series or give it more\n",
            size);
    _Exit(1);
}

void *must_alloc(size_t size)
{
    return or_stop(malloc(size ? size : 1), size);
}

void *must_zalloc(size_t size)
{
    return or_stop(calloc(1, size ? size : 1), size);
}

void *must_alloc_aligned(size_t size)
{
    return or_stop(aligned_alloc(64, size), size);
}

void *must_realloc(void *memory, size_t size)
{
    return or_stop(realloc(memory, size ? size : 1), size);
}

void *must_copy(const void *memory, size_t size)
{
    void *copy = must_alloc(size);
    return size ? memcpy(copy, memory, size) : copy;
}

void *vec_grow(void *at, size_t *capacity, size_t wanted, size_t item_size)
{
    *capacity = size_max(wanted, *capacity + *capacity / 2 + 4);
    return must_realloc(at, *capacity * item_size);
}
