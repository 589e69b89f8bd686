/* The moments that series had in one span of time, once that span is over. A bucket holds only the
 * series that had samples, and finds one in O(1): a bitmap by id, with a running count, gives its
 * place. Its memory is copy-on-write, and the moments never change. */
#pragma once

#include "daemon/moments/moments.h"
#include "daemon/replica/cow.h"

/* For 64 ids. */
struct bucket_word {
    uint64_t stored; /* has a place in `moments` */
    uint64_t live;   /* and has not been removed since */
    uint64_t before; /* stored in earlier words */
};

struct bucket {
    int64_t from_ms, to_ms; /* on the cluster's clock */
    uint32_t word_count, stored_count, live_count;
    const struct bucket_word *words;
    const struct moments *moments;
};

/* NULL if the series had no samples. */
static inline const struct moments *bucket_find(const struct bucket *bucket, uint32_t id)
{
    uint64_t bit = UINT64_C(1) << id % 64;
    if (id / 64 >= bucket->word_count || !(bucket->words[id / 64].live & bit))
        return NULL;
    const struct bucket_word *word = &bucket->words[id / 64];
    return &bucket
                ->moments[word->before + (uint64_t)__builtin_popcountll(word->stored & (bit - 1))];
}

/* From an array of moments by id. The caller sets the span. */
struct bucket bucket_pack(struct cow *cow, const struct cow_array *array);

/* Replaces both. */
struct bucket bucket_merge(struct cow *cow, const struct bucket *older, const struct bucket *newer);

void bucket_remove(struct cow *cow, struct bucket *bucket, const uint32_t *ids, size_t count);
void bucket_retire(struct cow *cow, const struct bucket *bucket);
