/* The vault is a node's folder of volumes. Any thread may call vault_hold and read `is_listed`.
 * Only the upkeep's thread calls the rest. */
#pragma once

#include <pthread.h>

#include "daemon/archive/volume.h"

struct vault {
    char *path;            /* NULL on a node with no state folder, whose vault stays empty */
    atomic_bool is_listed; /* the volumes that the folder had at the start are open */
    pthread_mutex_t lock;
    VEC(struct volume *) volumes;
};

/* `store_path` is the folder of the node's store, or NULL. It touches no file. */
void vault_init(struct vault *vault, const char *store_path);
void vault_free(struct vault *vault);

/* Returns the volume with a hold for the caller, or NULL if there is none. */
struct volume *vault_hold(struct vault *vault, uint64_t digest);
/* The same with no hold, so it is valid only until the vault next changes. */
struct volume *vault_find(const struct vault *vault, uint64_t digest);

/* Brings the list in line with the folder, which others may have changed. It writes nothing. After
 * a failure, what could not be opened counts as missing. */
bool vault_list(struct vault *vault, struct error *error);

/* Moves the volumes of another store in the same state folder here. */
void vault_adopt(struct vault *vault, const char *store_path);
void vault_remove(struct vault *vault, uint64_t digest);

/* What a file of this size takes on a disk. */
static inline uint64_t vault_disk_bytes(uint64_t size)
{
    return (size + 4095) / 4096 * 4096;
}

uint64_t vault_bytes(const struct vault *vault);

struct disk_space {
    uint64_t free_bytes, tenth_bytes; /* the second is a tenth of the disk's size */
};

struct disk_space vault_disk_space(const struct vault *vault);

/* A volume that is being written. It gets its name once it is whole and synced. The caller sets the
 * first two fields, and zeroes the rest. */
struct draft {
    struct vault *vault;
    const char *name; /* of its file until then; what an earlier process left there is replaced */
    uint64_t size;
    XXH3_state_t *hash; /* NULL until the first write */
    int descriptor;
};

bool draft_write(struct draft *draft, struct text bytes, struct error *error);
uint64_t draft_digest(const struct draft *draft);

/* Both end the draft, which may then be written anew. draft_keep adds it to the vault, in place of
 * any volume with its digest. */
bool draft_keep(struct draft *draft, struct error *error);
void draft_discard(struct draft *draft);
