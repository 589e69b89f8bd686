/* The root's own copy of the Catalog of piece.proto, in a form that it can change. All zero is
 * empty. */
#pragma once

#include "daemon/replica/retired.h"
#include "daemon/series/spans.h"

struct catalog {
    uint64_t filed_epoch;
    VEC(Piece__File) files;
    struct spans gaps;
    VEC(Piece__Deletion) deletions; /* each owns its request */

    /* The filing. There is none if it has no recipes. */
    Piece__Filing filing;
    VEC(Piece__Recipe) recipes;
};

void catalog_decode(struct catalog *catalog, const struct retired *retired);
struct piece *catalog_encode(const struct catalog *catalog, uint64_t epoch);

/* A copy that shares no memory with the message. */
Piece__File catalog_copy_file(const Piece__File *file);

/* The oldest gaps are joined once there are many, and then cover more than was lost. */
void catalog_add_gap(struct catalog *catalog, struct time_span span);

/* Drops the filing, and leaves its inputs as they are. */
void catalog_end_filing(struct catalog *catalog);

void catalog_free(struct catalog *catalog);
