#include "daemon/replica/retired.h"

#include <assert.h>

int64_t retired_unfiled_from_ms(const struct retired *retired)
{
    int64_t from_ms = INT64_MAX;
    for (size_t i = 0; i < retired->unfiled_count; i++)
        from_ms = int64_min(from_ms, retired->unfiled[i].span.from_ms);
    return from_ms;
}

Piece__Catalog *retired_read_catalog(const struct retired *retired, struct arena *arena)
{
    return arena_unpack(arena, &piece__catalog__descriptor, (const uint8_t *)retired->catalog.data,
                        retired->catalog.size);
}

static struct text copy(struct cow *cow, struct text text)
{
    if (text.size == 0)
        return (struct text){0};
    return (struct text){memcpy(cow_alloc(cow, text.size), text.data, text.size), text.size};
}

/* Replaces the list with its entries from `first` on, and room for as many more. */
static void move_list(struct cow *cow, struct retired *retired, size_t first, size_t capacity)
{
    struct unfiled *list = capacity ? cow_alloc(cow, capacity * sizeof *list) : NULL;
    retired->unfiled_count -= first;
    for (size_t i = 0; list && i < retired->unfiled_count; i++)
        list[i] = retired->unfiled[first + i];
    cow_retire(cow, retired->unfiled);
    retired->unfiled = list;
    retired->unfiled_capacity = capacity;
}

/* No snapshot reads beyond its own count, so an entry can be appended in place. */
void retired_add(struct cow *cow, struct retired *retired, struct unfiled unfiled)
{
    if (retired->unfiled_count == retired->unfiled_capacity)
        move_list(cow, retired, 0, 2 * retired->unfiled_count + 1);
    assert(retired->unfiled);
    unfiled.series = copy(cow, unfiled.series);
    ((struct unfiled *)retired->unfiled)[retired->unfiled_count++] = unfiled;
    retired->unfiled_bytes += sizeof unfiled + unfiled.series.size;
}

static void drop_up_to(struct cow *cow, struct retired *retired, uint64_t epoch)
{
    size_t count = 0;
    for (; count < retired->unfiled_count && retired->unfiled[count].epoch <= epoch; count++) {
        retired->unfiled_bytes -= sizeof(struct unfiled) + retired->unfiled[count].series.size;
        cow_retire(cow, retired->unfiled[count].series.data);
    }
    if (count > 0)
        move_list(cow, retired, count, retired->unfiled_count - count);
}

void retired_set_catalog(struct cow *cow, struct retired *retired, const struct piece *piece,
                         const Piece__Catalog *catalog)
{
    cow_retire(cow, retired->catalog.data);
    retired->catalog = copy(cow, (struct text){(const char *)piece->data, piece->size});
    retired->catalog_epoch = catalog->epoch;
    retired->has_files = catalog->n_files + catalog->n_gaps > 0;
    drop_up_to(cow, retired, catalog->filed_epoch);
}

void retired_clear(struct cow *cow, struct retired *retired)
{
    drop_up_to(cow, retired, UINT64_MAX);
    cow_retire(cow, retired->catalog.data);
    *retired = (struct retired){0};
}
