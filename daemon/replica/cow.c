#include "daemon/replica/cow.h"

#define LOOKAHEAD 16

/* The version that made an object stands just before it. */
static uint64_t *birth_of(const void *object)
{
    return (uint64_t *)object - 1;
}

void *cow_alloc(struct cow *cow, size_t size)
{
    uint64_t *birth = must_alloc(sizeof *birth + size);
    *birth = cow->working;
    return birth + 1;
}

static void hang_or_free(struct cow_version *version, const void *object)
{
    if (version && version->number >= *birth_of(object))
        vec_push(&version->retired, (void *)object);
    else
        free(birth_of(object));
}

void cow_retire(struct cow *cow, const void *object)
{
    if (object)
        hang_or_free(cow->newest, object);
}

void *cow_own(struct cow *cow, const void *object, size_t size)
{
    if (*birth_of(object) == cow->working)
        return (void *)object;
    void *copy = memcpy(cow_alloc(cow, size), object, size);
    cow_retire(cow, object);
    return copy;
}

void cow_freeze(struct cow *cow, struct cow_version *version)
{
    *version = (struct cow_version){.holders = 1, .number = cow->working++, .older = cow->newest};
    cow->newest = version;
}

void cow_collect(struct cow *cow, void (*finish)(struct cow_version *))
{
    for (struct cow_version **link = &cow->newest; *link;) {
        struct cow_version *version = *link;
        if (atomic_load_explicit(&version->holders, memory_order_acquire) > 0) {
            link = &version->older;
            continue;
        }
        *link = version->older;
        for (size_t i = 0; i < version->retired.count; i++) {
            if (i + LOOKAHEAD < version->retired.count)
                __builtin_prefetch(birth_of(version->retired.at[i + LOOKAHEAD]));
            hang_or_free(version->older, version->retired.at[i]);
        }
        vec_free(&version->retired);
        finish(version);
        free(version);
    }
}

static void *own_or_make(struct cow *cow, const void *object, size_t size)
{
    return object ? cow_own(cow, object, size) : memset(cow_alloc(cow, size), 0, size);
}

void *cow_array_write(struct cow *cow, struct cow_array *array, uint32_t id, size_t size)
{
    const size_t link_size = sizeof(struct cow_page_table *);
    uint32_t at = id / COW_TABLE_ITEMS;
    if (at >= array->table_count) {
        struct cow_page_table **longer = own_or_make(cow, NULL, (at + 1) * link_size);
        for (uint32_t i = 0; i < array->table_count; i++)
            longer[i] = array->tables[i];
        cow_retire(cow, array->tables);
        *array = (struct cow_array){longer, at + 1, array->page_count};
    }
    array->tables = cow_own(cow, array->tables, array->table_count * link_size);
    array->tables[at] = own_or_make(cow, array->tables[at], sizeof(struct cow_page_table));
    char **page = &array->tables[at]->pages[id / COW_PAGE_ITEMS % COW_TABLE_PAGES];
    array->page_count += !*page;
    *page = own_or_make(cow, *page, COW_PAGE_ITEMS * size);
    return *page + id % COW_PAGE_ITEMS * size;
}

void cow_array_clear(struct cow *cow, struct cow_array *array)
{
    for (uint32_t i = 0; i < array->table_count; i++) {
        for (uint32_t page = 0; array->tables[i] && page < COW_TABLE_PAGES; page++)
            cow_retire(cow, array->tables[i]->pages[page]);
        cow_retire(cow, array->tables[i]);
    }
    cow_retire(cow, array->tables);
    *array = (struct cow_array){0};
}

size_t cow_array_bytes(const struct cow_array *array, size_t size)
{
    /* A table exists only where it has a page. */
    size_t tables = size_min(array->table_count, array->page_count);
    return tables * (sizeof(struct cow_page_table) + COW_OVERHEAD_BYTES) +
           array->page_count * (COW_PAGE_ITEMS * size + COW_OVERHEAD_BYTES);
}
