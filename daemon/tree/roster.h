/* Who belongs to the cluster, and how far each store's journal is included. The root alone keeps
 * it decoded; it reaches the others as a piece. All zero is empty. */
#pragma once

#include "daemon/series/piece.h"

struct watermark {
    uint64_t store, delta;
};

struct roster {
    VEC(Piece__Member *) members;
    VEC(struct watermark) watermarks; /* by store */
};

/* Appends an absent member. */
Piece__Member *roster_add(struct roster *roster, const char *name);

/* The member's place, or -1. */
ptrdiff_t roster_find(const struct roster *roster, struct text name);
void roster_remove(struct roster *roster, size_t place);

/* 0 for a store that has contributed nothing. */
uint64_t roster_watermark(const struct roster *roster, uint64_t store);
void roster_set_watermark(struct roster *roster, uint64_t store, uint64_t delta);
void roster_copy_watermarks(struct roster *roster, const Piece__Roster *from);

struct piece *roster_encode(const struct roster *roster);
void roster_free(struct roster *roster);
