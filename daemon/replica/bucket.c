#include "daemon/replica/bucket.h"

#define WORD_IDS 64

/* Fills a word from the moments of its ids, and drops those that are empty. */
static void store(struct cow *cow, struct bucket *bucket, struct bucket_word *word,
                  struct moments moments[WORD_IDS])
{
    uint64_t bits = 0;
    uint32_t count = 0;
    for (uint32_t i = 0; i < WORD_IDS; i++) {
        if (!moments_are_empty(&moments[i])) {
            bits |= UINT64_C(1) << i;
            moments[count++] = moments[i];
        }
    }
    *word = (struct bucket_word){bits, bits, count ? packed_new(cow, moments, count) : NULL};
    bucket->live_count = bucket->stored_count += count;
}

static struct bucket_word *new_words(struct cow *cow, struct bucket *bucket)
{
    size_t size = bucket->word_count * sizeof(struct bucket_word);
    struct bucket_word *words = memset(cow_alloc(cow, size), 0, size);
    bucket->words = words;
    return words;
}

static bool has_pages(const struct cow_array *array, uint32_t word)
{
    for (uint32_t first = 0; first < WORD_IDS; first += COW_PAGE_ITEMS)
        if (cow_array_read(array, word * WORD_IDS + first, sizeof(struct moments)))
            return true;
    return false;
}

struct bucket bucket_pack(struct cow *cow, const struct cow_array *array)
{
    struct bucket bucket = {.word_count = array->shelf_count * (COW_SHELF_ITEMS / WORD_IDS)};
    struct bucket_word *words = new_words(cow, &bucket);
    for (uint32_t at = 0; at < bucket.word_count; at++) {
        if (!has_pages(array, at))
            continue;
        struct moments moments[WORD_IDS] = {0};
        for (uint32_t first = 0; first < WORD_IDS; first += COW_PAGE_ITEMS) {
            const void *page = cow_array_read(array, at * WORD_IDS + first, sizeof *moments);
            if (page)
                memcpy(&moments[first], page, COW_PAGE_ITEMS * sizeof *moments);
        }
        store(cow, &bucket, &words[at], moments);
    }
    return bucket;
}

static uint64_t live_bits(const struct bucket *bucket, uint32_t at)
{
    return at < bucket->word_count ? bucket->words[at].live : 0;
}

static bool has(const struct bucket *bucket, uint32_t id)
{
    return live_bits(bucket, id / WORD_IDS) >> id % WORD_IDS & 1;
}

struct moments bucket_read(const struct bucket *bucket, uint32_t id)
{
    if (!has(bucket, id))
        return MOMENTS_EMPTY;
    const struct bucket_word *word = &bucket->words[id / WORD_IDS];
    uint64_t before = word->stored & ((UINT64_C(1) << id % WORD_IDS) - 1);
    return packed_read(word->packed, (size_t)__builtin_popcountll(before));
}

struct bucket bucket_merge(struct cow *cow, const struct bucket *older, const struct bucket *newer)
{
    struct bucket merged = {older->from_ms, newer->to_ms,
                            .word_count = (uint32_t)size_max(older->word_count, newer->word_count)};
    struct bucket_word *words = new_words(cow, &merged);
    for (uint32_t at = 0; at < merged.word_count; at++) {
        if ((live_bits(older, at) | live_bits(newer, at)) == 0)
            continue;
        struct moments moments[WORD_IDS];
        for (uint32_t i = 0; i < WORD_IDS; i++) {
            struct moments second = bucket_read(newer, at * WORD_IDS + i);
            moments[i] = bucket_read(older, at * WORD_IDS + i);
            moments_combine(&moments[i], &second);
        }
        store(cow, &merged, &words[at], moments);
    }
    bucket_retire(cow, older);
    bucket_retire(cow, newer);
    return merged;
}

void bucket_remove(struct cow *cow, struct bucket *bucket, const uint32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!has(bucket, ids[i]))
            continue;
        struct bucket_word *words = cow_own(cow, bucket->words, bucket->word_count * sizeof *words);
        words[ids[i] / WORD_IDS].live &= ~(UINT64_C(1) << ids[i] % WORD_IDS);
        bucket->words = words;
        bucket->live_count--;
    }
    if (bucket->live_count * 2 < bucket->stored_count)
        *bucket = bucket_merge(cow, bucket, &(struct bucket){.to_ms = bucket->to_ms});
}

void bucket_retire(struct cow *cow, const struct bucket *bucket)
{
    for (uint32_t at = 0; at < bucket->word_count; at++)
        cow_retire(cow, bucket->words[at].packed);
    cow_retire(cow, bucket->words);
}
