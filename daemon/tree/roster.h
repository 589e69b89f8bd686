/* The roster: which nodes belong to the cluster, and each store's watermark. Only the root keeps it
 * decoded, and it reaches the others as a piece. It owns its members. A zeroed roster is empty. */
#pragma once

#include "daemon/tree/conditions.h"

#define MAX_KEEPERS 3

struct watermark {
    uint64_t store, delta;
};

struct roster {
    VEC(Piece__Member *) members;
    VEC(struct watermark) watermarks; /* sorted by store */
    Piece__Member *former;            /* as in piece.proto, or NULL */
    conditions_t conditions;
    Piece__Roster *rest; /* the message's other fields, or NULL; its own copy */
};

/* Appends a member that is new and absent. */
Piece__Member *roster_add(struct roster *roster, const char *name);

/* Returns the index of the member with this name, or -1. */
ptrdiff_t roster_find(const struct roster *roster, struct text name);
void roster_remove(struct roster *roster, size_t place);

/* Returns the last of the store's deltas that the state includes, or 0 if it includes none. */
uint64_t roster_watermark(const struct roster *roster, uint64_t store);
void roster_set_watermark(struct roster *roster, uint64_t store, uint64_t delta);
void roster_drop_watermark(struct roster *roster, uint64_t store);
void roster_copy_watermarks(struct roster *roster, const Piece__Roster *from);

struct piece *roster_encode(const struct roster *roster);
void roster_free(struct roster *roster);
