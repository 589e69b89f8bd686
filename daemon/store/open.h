/* Makes, locks and checks one store. A store that is refused is left unchanged, byte for byte. */
#pragma once

#include "daemon/store/files.h"
#include "piece.pb-c.h"

#define STORE_FORMAT 2

/* The names that a store is made for, and that it must match to be opened. */
struct owner {
    const char *cluster, *host, *node;
};

/* Whether `folder` holds a store or the remains of one. */
bool store_file_exists(const char *folder);

/* Whether another process has the store open. This one must not. */
bool store_file_is_in_use(const char *folder);

/* Makes a store, whole or not at all. If another process makes one there first, that one stays. */
bool store_file_create(const char *folder, struct owner owner, uint64_t id, struct error *error);

/* Finds out whether the store was made for another host or node, and fails if the disk does. It
 * takes no lock, so it cannot keep that node from starting. */
bool store_file_is_anothers(const char *folder, struct owner owner, bool *is_anothers,
                            struct error *error);

/* Locks the store, and reads and checks all of it. Returns NULL if it is refused. Otherwise the
 * caller frees the report with message_free. */
struct db *store_file_open(const char *folder, struct owner owner, Piece__Report **report,
                           struct error *error);
void store_file_close(struct db *db);

bool folder_sync(const char *folder, struct error *error);
