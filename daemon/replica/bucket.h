/* The moments that series had in one span of time, once that span is over. A bucket holds only the
 * series that had samples, and finds one in O(1): a bitmap by id gives its place.
 * Its memory is copy-on-write, and the moments never change. */
#pragma once

#include "daemon/replica/packed.h"

/* For 64 ids. */
struct bucket_word {
    uint64_t stored; /* has a place in `packed` */
    uint64_t live;   /* and has not been removed since */
    const struct packed *packed;
};

struct bucket {
    int64_t from_ms, to_ms; /* on the cluster's clock */
    uint32_t word_count, stored_count, live_count;
    const struct bucket_word *words;
};

/* Empty if the series had no samples. */
struct moments bucket_read(const struct bucket *bucket, uint32_t id);

/* From an array of moments by id. The caller sets the span. */
struct bucket bucket_pack(struct cow *cow, const struct cow_array *array);

/* Replaces both. */
struct bucket bucket_merge(struct cow *cow, const struct bucket *older, const struct bucket *newer);

void bucket_remove(struct cow *cow, struct bucket *bucket, const uint32_t *ids, size_t count);
void bucket_retire(struct cow *cow, const struct bucket *bucket);
