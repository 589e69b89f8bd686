/* Makes the volume of one recipe, a slice at a time. Every keeper gets the same bytes. */
#pragma once

#include "daemon/archive/merge.h"
#include "daemon/archive/vault.h"
#include "daemon/archive/volume_writer.h"
#include "daemon/replica/snapshot.h"

/* All zero may be freed. */
struct build {
    struct time_span span; /* of the volume */
    struct volume_writer writer;
    bool is_done;
    /* Once it is done: an input that no delete matches, which stays in place of a new volume. */
    const struct volume *unchanged;

    struct merge merge;
    VEC(struct volume *) inputs;
    bool is_checking; /* whether any delete matches its only input */
    struct grid grid;
    int64_t width_ms;
    VEC(int64_t) steps_ms; /* for each bucket, where its step of the grid begins */
    struct spans buckets;
    struct sum *sums; /* for each bucket, what the current series has */
};

/* Fails if an input is missing or damaged. The snapshot must have the catalog's filing, and outlast
 * the build. */
bool build_begin(struct build *build, const struct snapshot *snapshot,
                 const Piece__Catalog *catalog, uint32_t recipe, struct vault *vault);

/* Appends some bytes to `writer.out`. Fails if an input turns out to be damaged. */
bool build_step(struct build *build);
void build_free(struct build *build);
