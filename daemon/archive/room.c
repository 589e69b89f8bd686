#include "daemon/archive/room.h"

/* Free space wavers with the store's own files. Less growth than this and a quarter is no news. */
#define LEAST_GROWTH_BYTES (512u << 10)

/* Within the disk's last tenth, the vault may fill again the room that it has made, though it
 * leaves the store half of what is free. Each small write would otherwise cost another old file. */
static uint64_t find_budget(const struct room *room, const struct vault *vault)
{
    struct disk_space disk = vault_disk_space(vault);
    uint64_t used = vault_bytes(vault);
    uint64_t made = room->short_bytes - size_min(room->short_bytes, used);
    uint64_t spare = disk.free_bytes > disk.tenth_bytes ? disk.free_bytes - disk.tenth_bytes
                                                        : size_min(made, disk.free_bytes / 2);
    return size_min(room->most_bytes, used + spare);
}

void room_measure(struct room *room, const struct vault *vault)
{
    room->budget_bytes = find_budget(room, vault);
}

bool room_has_grown(const struct room *room, const struct vault *vault)
{
    uint64_t enough = room->short_bytes + room->short_bytes / 4 + LEAST_GROWTH_BYTES;
    return room->is_disk_short && find_budget(room, vault) >= size_min(enough, room->most_bytes);
}

/* Where the oldest file that the vault has ends, or `latest_ms` if that is earlier. */
static int64_t oldest_end_ms(const struct vault *vault, const Piece__Catalog *catalog,
                             int64_t latest_ms)
{
    for (size_t i = 0; i < catalog->n_files; i++)
        if (catalog->files[i]->to_ms < latest_ms && vault_find(vault, catalog->files[i]->digest))
            latest_ms = catalog->files[i]->to_ms;
    return latest_ms;
}

bool room_make(struct room *room, struct vault *vault, const Piece__Catalog *catalog, uint64_t size,
               int64_t to_ms)
{
    while (to_ms > room->from_ms &&
           vault_bytes(vault) + vault_disk_bytes(size) > room->budget_bytes) {
        int64_t end_ms = oldest_end_ms(vault, catalog, to_ms);
        if (end_ms == INT64_MAX)
            break;
        room->from_ms = int64_max(room->from_ms, end_ms);
        room->is_disk_short = room->budget_bytes < room->most_bytes;
        room->short_bytes = room->budget_bytes;
        for (size_t i = 0; i < catalog->n_files; i++)
            if (catalog->files[i]->to_ms <= room->from_ms)
                vault_remove(vault, catalog->files[i]->digest);
    }
    return to_ms > room->from_ms;
}
