#include "daemon/archive/room.h"

void room_measure(struct room *room, const struct vault *vault)
{
    room->budget_bytes = size_min(room->most_bytes, vault_bytes(vault) + vault_free_bytes(vault));
}

/* Where the oldest file that the vault has ends, or `latest_ms` if that is earlier. */
static int64_t oldest_end_ms(const struct vault *vault, const Piece__Catalog *catalog, int64_t latest_ms)
{
    for (size_t i = 0; i < catalog->n_files; i++)
        if (catalog->files[i]->to_ms < latest_ms && vault_find(vault, catalog->files[i]->digest))
            latest_ms = catalog->files[i]->to_ms;
    return latest_ms;
}

bool room_make(struct room *room, struct vault *vault, const Piece__Catalog *catalog, uint64_t size, int64_t to_ms)
{
    while (to_ms > room->from_ms && vault_bytes(vault) + vault_disk_bytes(size) > room->budget_bytes) {
        int64_t end_ms = oldest_end_ms(vault, catalog, to_ms);
        if (end_ms == INT64_MAX)
            break;
        room->from_ms = int64_max(room->from_ms, end_ms);
        room->is_disk_short = room->budget_bytes < room->most_bytes;
        for (size_t i = 0; i < catalog->n_files; i++)
            if (catalog->files[i]->to_ms <= room->from_ms)
                vault_remove(vault, catalog->files[i]->digest);
    }
    return to_ms > room->from_ms;
}
