/* The state folder: which of its stores a node opens. Several hosts may share the folder. */
#pragma once

#include "daemon/store/db.h"
#include "daemon/store/store.h"

/* The node's own store, then those left on its host, by name. */
struct stores {
    VEC(struct db *) dbs;
    VEC(Piece__Report *) reports;
};

/* Makes the node's own if there is none. Call stores_close after any outcome. */
bool stores_open(struct stores *stores, const struct store_setup *setup, struct error *error);
void stores_close(struct stores *stores);
