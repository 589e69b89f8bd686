/* The moments that series had in one span of time. A bucket holds only the series that had samples,
 * and finds one in O(1). Its memory is copy-on-write.
 *
 * Samples go to an open array. Packing moves that into a bitmap of ids and their moments in less
 * room. A late sample opens its series again, and a series has the same bits either way, so it does
 * not matter when a node packs. */
#pragma once

#include "daemon/replica/packed.h"
#include "daemon/series/grid.h"

/* For 64 ids. */
struct bucket_word {
    uint64_t stored; /* has a place in `packed` */
    uint64_t live;   /* and has not been removed since */
    const struct packed *packed;
};

struct bucket {
    struct time_span span;
    struct cow_array open; /* moments by id; they include what is packed for that id */
    uint32_t word_count, stored_count, live_count;
    const struct bucket_word *words;
};

/* Empty if the series had no samples. */
struct moments bucket_read(const struct bucket *bucket, uint32_t id);

void bucket_add(struct cow *cow, struct bucket *bucket, uint32_t id, const struct moments *moments);
void bucket_pack(struct cow *cow, struct bucket *bucket);

/* Combines the next bucket in time, and retires it. */
void bucket_merge(struct cow *cow, struct bucket *bucket, struct bucket *newer);

void bucket_remove(struct cow *cow, struct bucket *bucket, const uint32_t *ids, size_t count);
void bucket_retire(struct cow *cow, struct bucket *bucket);
