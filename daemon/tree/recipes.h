/* Chooses the files that a filing is to make.
 *
 * Each file belongs to one *period*: an hour while its buckets are fine, and a day once all of that
 * day's are old. A read opens every file of its span, so a period's files are merged until there is
 * one. A large file is not rewritten for each few late samples, so it may keep some small ones
 * beside it. */
#pragma once

#include "daemon/replica/snapshot.h"
#include "daemon/tree/catalog.h"

/* Adds a recipe for each period that has unfiled samples. */
void recipes_add_unfiled(struct catalog *catalog, const struct snapshot *state);

/* Adds recipes that merge files, widen their buckets, or cut deleted series out of them. It marks
 * their inputs, and uses only files that `maker` has. */
void recipes_add_merges(struct catalog *catalog, const struct snapshot *state,
                        const Piece__Holding *maker);
