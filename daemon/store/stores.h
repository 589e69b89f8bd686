/* Opens and closes all of a node's stores. */
#pragma once

#include "daemon/store/db.h"
#include "daemon/store/store.h"

/* The node's own store, then those that it adopted, in the order of their names. It owns both
 * lists. */
struct stores {
    VEC(struct db *) dbs;
    VEC(Piece__Report *) reports;
};

/* Opens the stores, after making the node's own if there is none. Call stores_close after any
 * outcome. */
bool stores_open(struct stores *stores, const struct store_setup *setup, struct error *error);
void stores_close(struct stores *stores);
