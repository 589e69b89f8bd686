/* Copy-on-write memory, with one writer and readers of frozen versions on any thread.
 *
 * Each object knows the version that made it. The writer changes an object in place only if no
 * freeze came since; otherwise it copies it and retires the original. A retired object hangs on the
 * newest version that can still see it, and is freed when no such version is held. So objects need
 * no counts of their own, and a version held for long keeps only what it can see. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "daemon/base/alloc.h"

struct cow_version {
    atomic_uint holders;
    uint64_t number;
    struct cow_version *older;
    VEC(void *) retired;
};

/* All zero is empty. */
struct cow {
    uint64_t working;
    struct cow_version *newest;
};

void *cow_alloc(struct cow *cow, size_t size) __attribute__((returns_nonnull));

/* What an object takes beyond its size, on average: its version, and malloc's header and padding.
 */
#define COW_OVERHEAD_BYTES 24

/* Returns `object` for writing: itself if it was made since the last freeze, or else a copy that
 * replaces it. */
void *cow_own(struct cow *cow, const void *object, size_t size) __attribute__((returns_nonnull));

/* Declares that the working version no longer uses `object`, which may be NULL. It is freed once no
 * frozen version can see it. */
void cow_retire(struct cow *cow, const void *object);

/* Freezes the working version, with one holder. `version` starts a malloc'ed block, which
 * cow_collect frees. */
void cow_freeze(struct cow *cow, struct cow_version *version);

/* Frees the versions that have no holder, each after `finish`, and what only they could see. */
void cow_collect(struct cow *cow, void (*finish)(struct cow_version *));

/* A sparse array by id. Writing copies one small page and the directories above it. */
#define COW_PAGE_ITEMS 16u
#define COW_TABLE_PAGES 256u
#define COW_TABLE_ITEMS (COW_PAGE_ITEMS * COW_TABLE_PAGES)

struct cow_page_table {
    char *pages[COW_TABLE_PAGES];
};

struct cow_array {
    struct cow_page_table **tables;
    uint32_t table_count, page_count;
};

/* Returns the item, of `size` bytes. For one that was never written it returns NULL, or zeros if
 * its page exists. */
static inline const void *cow_array_read(const struct cow_array *array, uint32_t id, size_t size)
{
    uint32_t table = id / COW_TABLE_ITEMS;
    if (table >= array->table_count || !array->tables[table])
        return NULL;
    const char *page = array->tables[table]->pages[id / COW_PAGE_ITEMS % COW_TABLE_PAGES];
    return page ? page + id % COW_PAGE_ITEMS * size : NULL;
}

void *cow_array_write(struct cow *cow, struct cow_array *array, uint32_t id, size_t size)
    __attribute__((returns_nonnull));
void cow_array_clear(struct cow *cow, struct cow_array *array);

/* The memory that an array with items of `size` bytes takes. */
size_t cow_array_bytes(const struct cow_array *array, size_t size);
