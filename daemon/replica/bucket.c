#include "daemon/replica/bucket.h"

/* Takes the lowest id off the bits of the word `at`. */
static uint32_t take_id(uint64_t *bits, uint32_t at)
{
    uint32_t id = at * 64 + (uint32_t)__builtin_ctzll(*bits);
    *bits &= *bits - 1;
    return id;
}

/* Completes a bucket whose words have their `live` bits, and returns its moments to fill. */
static struct moments *lay_out(struct cow *cow, struct bucket *bucket, struct bucket_word *words)
{
    for (uint32_t at = 0; at < bucket->word_count; at++) {
        words[at].stored = words[at].live;
        words[at].before = bucket->stored_count;
        bucket->stored_count += (uint32_t)__builtin_popcountll(words[at].live);
    }
    struct moments *moments = cow_alloc(cow, bucket->stored_count * sizeof *moments);
    bucket->live_count = bucket->stored_count;
    bucket->words = words;
    bucket->moments = moments;
    return moments;
}

static uint64_t bits_in_array(const struct cow_array *array, uint32_t at)
{
    uint64_t bits = 0;
    for (uint32_t first = 0; first < 64; first += COW_PAGE_ITEMS) {
        const struct moments *page = cow_array_read(array, at * 64 + first, sizeof *page);
        for (uint32_t i = 0; page && i < COW_PAGE_ITEMS; i++)
            bits |= (uint64_t)!moments_are_empty(&page[i]) << (first + i);
    }
    return bits;
}

struct bucket bucket_pack(struct cow *cow, const struct cow_array *array)
{
    struct bucket bucket = {.word_count = array->shelf_count * (COW_SHELF_ITEMS / 64)};
    struct bucket_word *words = cow_alloc(cow, bucket.word_count * sizeof *words);
    for (uint32_t at = 0; at < bucket.word_count; at++)
        words[at].live = bits_in_array(array, at);
    struct moments *next = lay_out(cow, &bucket, words);
    for (uint32_t at = 0; at < bucket.word_count; at++)
        for (uint64_t bits = words[at].live; bits;)
            *next++ =
                *(const struct moments *)cow_array_read(array, take_id(&bits, at), sizeof *next);
    return bucket;
}

static uint64_t live_bits(const struct bucket *bucket, uint32_t at)
{
    return at < bucket->word_count ? bucket->words[at].live : 0;
}

struct bucket bucket_merge(struct cow *cow, const struct bucket *older, const struct bucket *newer)
{
    struct bucket merged = {older->from_ms, newer->to_ms,
                            .word_count = (uint32_t)size_max(older->word_count, newer->word_count)};
    struct bucket_word *words = cow_alloc(cow, merged.word_count * sizeof *words);
    for (uint32_t at = 0; at < merged.word_count; at++)
        words[at].live = live_bits(older, at) | live_bits(newer, at);
    struct moments *next = lay_out(cow, &merged, words);
    for (uint32_t at = 0; at < merged.word_count; at++) {
        for (uint64_t bits = words[at].live; bits; next++) {
            uint32_t id = take_id(&bits, at);
            const struct moments *first = bucket_find(older, id), *second = bucket_find(newer, id);
            *next = first ? *first : MOMENTS_EMPTY;
            if (second)
                moments_combine(next, second);
        }
    }
    bucket_retire(cow, older);
    bucket_retire(cow, newer);
    return merged;
}

void bucket_remove(struct cow *cow, struct bucket *bucket, const uint32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!bucket_find(bucket, ids[i]))
            continue;
        struct bucket_word *words = cow_own(cow, bucket->words, bucket->word_count * sizeof *words);
        words[ids[i] / 64].live &= ~(UINT64_C(1) << ids[i] % 64);
        bucket->words = words;
        bucket->live_count--;
    }
    if (bucket->live_count * 2 < bucket->stored_count)
        *bucket = bucket_merge(cow, bucket, &(struct bucket){.to_ms = bucket->to_ms});
}

void bucket_retire(struct cow *cow, const struct bucket *bucket)
{
    cow_retire(cow, bucket->words);
    cow_retire(cow, bucket->moments);
}
