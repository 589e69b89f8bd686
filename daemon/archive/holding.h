/* Works out the Holding that a node reports, and logs the troubles in it as they come and go. */
#pragma once

#include "daemon/archive/filer.h"

/* All zero has reported nothing. */
struct holding {
    struct text encoded; /* the last one; both live in the arena */
    struct arena arena;
    Piece__Holding *message;
};

struct holding_facts {
    const struct snapshot *snapshot;
    const Piece__Catalog *catalog;
    const struct vault *vault;
    const struct filer *filer;
    const struct error *list_error;
    bool has_heard_all; /* the nodes that are no longer keepers have had time to report files */
};

/* Returns whether `message` has changed. */
bool holding_update(struct holding *holding, const struct holding_facts *facts);
