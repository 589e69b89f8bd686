#include "daemon/replica/bucket.h"

#define WORD_IDS PACKED_MAX_SERIES
#define TABLE_WORDS (COW_TABLE_ITEMS / WORD_IDS)

/* A series whose samples are this far apart stays packed. A change then takes about ten times as
 * long as in the open array, and the series a tenth of the memory. */
#define SLOW_US 4e6

/* The series of one word, unpacked. The sketches are borrowed. */
struct word_series {
    struct moments moments[WORD_IDS];
    struct text sketches[WORD_IDS];
};

static uint32_t count_bits(uint64_t bits)
{
    return (uint32_t)__builtin_popcountll(bits);
}

static void replace_word(struct cow *cow, struct bucket *bucket, struct bucket_word *word,
                         struct bucket_word made)
{
    bucket->live_count += count_bits(made.live) - count_bits(word->live);
    bucket->stored_count += count_bits(made.stored) - count_bits(word->stored);
    bucket->packed_bytes += packed_bytes(made.packed) - packed_bytes(word->packed);
    bucket->packed_sketch_bytes +=
        packed_sketch_bytes(made.packed) - packed_sketch_bytes(word->packed);
    cow_retire(cow, word->packed);
    *word = made;
}

/* Replaces a word with the series of its ids, and drops those that are empty. */
static void store(struct cow *cow, struct bucket *bucket, struct bucket_word *word,
                  struct word_series *series)
{
    uint64_t bits = 0;
    uint32_t count = 0;
    for (uint32_t i = 0; i < WORD_IDS; i++) {
        if (!moments_are_empty(&series->moments[i])) {
            bits |= UINT64_C(1) << i;
            series->sketches[count] = series->sketches[i];
            series->moments[count++] = series->moments[i];
        }
    }
    const struct packed *packed =
        count ? packed_new(cow, series->moments, series->sketches, count) : NULL;
    replace_word(cow, bucket, word, (struct bucket_word){bits, bits, packed});
}

static uint64_t live_bits(const struct bucket *bucket, uint32_t at)
{
    return at < bucket->word_count ? bucket->words[at].live : 0;
}

static bool has_packed(const struct bucket *bucket, uint32_t id)
{
    return live_bits(bucket, id / WORD_IDS) >> id % WORD_IDS & 1;
}

static size_t place_in_word(const struct bucket_word *word, uint32_t id)
{
    return count_bits(word->stored & ((UINT64_C(1) << id % WORD_IDS) - 1));
}

static struct moments read_packed(const struct bucket *bucket, uint32_t id)
{
    if (!has_packed(bucket, id))
        return MOMENTS_EMPTY;
    const struct bucket_word *word = &bucket->words[id / WORD_IDS];
    return packed_read(word->packed, place_in_word(word, id));
}

static struct text read_packed_sketch(const struct bucket *bucket, uint32_t id)
{
    if (bucket->packed_sketch_bytes == 0 || !has_packed(bucket, id))
        return NO_SKETCH;
    const struct bucket_word *word = &bucket->words[id / WORD_IDS];
    return packed_sketch(word->packed, place_in_word(word, id));
}

/* The series' moments in the open array, or NULL if it has no samples there. */
static const struct moments *find_open(const struct bucket *bucket, uint32_t id)
{
    const struct moments *open = cow_array_read(&bucket->open, id, sizeof *open);
    return open && !moments_are_empty(open) ? open : NULL;
}

static struct moments *write_open(struct cow *cow, struct bucket *bucket, uint32_t id)
{
    return cow_array_write(cow, &bucket->open, id, sizeof(struct moments));
}

struct moments bucket_read(const struct bucket *bucket, uint32_t id)
{
    const struct moments *open = find_open(bucket, id);
    return open ? *open : read_packed(bucket, id);
}

struct text bucket_sketch(const struct bucket *bucket, uint32_t id)
{
    struct text open = sketches_read(&bucket->open_sketches, id);
    return open.size > 0 ? open : read_packed_sketch(bucket, id);
}

size_t bucket_bytes(const struct bucket *bucket)
{
    return cow_array_bytes(&bucket->open, sizeof(struct moments)) +
           cow_array_bytes(&bucket->open_sketches.array, sizeof(struct sketch)) +
           bucket->open_sketches.capacity + bucket->word_count * sizeof *bucket->words +
           bucket->packed_bytes;
}

/* Returns the bucket's words for writing, copied if a snapshot shares them, and extended to at
 * least `count`. */
static struct bucket_word *own_words(struct cow *cow, struct bucket *bucket, uint32_t count)
{
    const struct bucket old = *bucket;
    if (count <= old.word_count) {
        struct bucket_word *words = cow_own(cow, old.words, old.word_count * sizeof *words);
        bucket->words = words;
        return words;
    }
    struct bucket_word *words = cow_alloc(cow, count * sizeof *words);
    for (uint32_t at = 0; at < count; at++)
        words[at] = at < old.word_count ? old.words[at] : (struct bucket_word){0};
    cow_retire(cow, old.words);
    bucket->words = words;
    bucket->word_count = count;
    return words;
}

/* Writes one series into its word, which must have no sketches. */
static void store_one(struct cow *cow, struct bucket *bucket, uint32_t id,
                      const struct moments *moments)
{
    uint32_t count = (id / COW_TABLE_ITEMS + 1) * TABLE_WORDS;
    struct bucket_word *word = &own_words(cow, bucket, count)[id / WORD_IDS];
    uint64_t bit = UINT64_C(1) << id % WORD_IDS;
    const struct packed *packed =
        word->packed
            ? packed_with(cow, word->packed, place_in_word(word, id), word->stored & bit, moments)
            : packed_new(cow, moments, &NO_SKETCH, 1);
    replace_word(cow, bucket, word,
                 (struct bucket_word){word->stored | bit, word->live | bit, packed});
}

static bool word_has_sketches(const struct bucket *bucket, uint32_t at)
{
    return at < bucket->word_count && packed_sketch_bytes(bucket->words[at].packed) > 0;
}

void bucket_add(struct cow *cow, struct bucket *bucket, uint32_t id, const struct moments *moments,
                struct text sketch)
{
    if (moments_are_empty(moments))
        return;
    if (find_open(bucket, id)) {
        moments_combine(write_open(cow, bucket, id), moments);
    } else {
        struct moments sum = read_packed(bucket, id);
        bool is_slow = moments_are_empty(&sum) || fabs(moments->last_us - sum.last_us) >= SLOW_US;
        moments_combine(&sum, moments);
        /* Sketches can be large, so a word with some is too dear to copy for each series. */
        if (is_slow && sketch.size == 0 && !word_has_sketches(bucket, id / WORD_IDS)) {
            store_one(cow, bucket, id, &sum);
            return;
        }
        *write_open(cow, bucket, id) = sum;
        sketches_add(cow, &bucket->open_sketches, id, read_packed_sketch(bucket, id));
    }
    sketches_add(cow, &bucket->open_sketches, id, sketch);
}

static bool is_word_open(const struct bucket *bucket, uint32_t at)
{
    for (uint32_t first = 0; first < WORD_IDS; first += COW_PAGE_ITEMS)
        if (cow_array_read(&bucket->open, at * WORD_IDS + first, sizeof(struct moments)))
            return true;
    return false;
}

static void read_word(const struct bucket *bucket, uint32_t at, struct word_series *series)
{
    for (uint32_t i = 0; i < WORD_IDS; i++) {
        series->moments[i] = bucket_read(bucket, at * WORD_IDS + i);
        series->sketches[i] = bucket_sketch(bucket, at * WORD_IDS + i);
    }
}

static void clear_open(struct cow *cow, struct bucket *bucket)
{
    cow_array_clear(cow, &bucket->open);
    sketches_clear(cow, &bucket->open_sketches);
}

void bucket_pack(struct cow *cow, struct bucket *bucket)
{
    uint32_t count = bucket->open.table_count * TABLE_WORDS;
    for (uint32_t at = 0; at < count; at++) {
        if (!is_word_open(bucket, at))
            continue;
        struct word_series series;
        read_word(bucket, at, &series);
        store(cow, bucket, &own_words(cow, bucket, count)[at], &series);
    }
    clear_open(cow, bucket);
}

void bucket_merge(struct cow *cow, struct bucket *bucket, struct bucket *newer)
{
    bucket_pack(cow, bucket);
    bucket_pack(cow, newer);
    bucket->span = span_union(bucket->span, newer->span);
    for (uint32_t at = 0; at < newer->word_count; at++) {
        if (live_bits(newer, at) == 0)
            continue;
        struct word_series series;
        read_word(bucket, at, &series);
        struct sketch merged[WORD_IDS] = {0};
        for (uint32_t i = 0; i < WORD_IDS; i++) {
            struct moments second = read_packed(newer, at * WORD_IDS + i);
            moments_combine(&series.moments[i], &second);
            sketch_combine(&merged[i], series.sketches[i]);
            sketch_combine(&merged[i], read_packed_sketch(newer, at * WORD_IDS + i));
            series.sketches[i] = sketch_view(&merged[i]);
        }
        store(cow, bucket, &own_words(cow, bucket, newer->word_count)[at], &series);
        for (uint32_t i = 0; i < WORD_IDS; i++)
            sketch_free(&merged[i]);
    }
    bucket_retire(cow, newer);
}

/* Packs the words again without their removed series, to free that memory. */
static void shrink(struct cow *cow, struct bucket *bucket)
{
    struct bucket_word *words = own_words(cow, bucket, 0);
    for (uint32_t at = 0; at < bucket->word_count; at++) {
        if (words[at].live == words[at].stored)
            continue;
        struct word_series series;
        read_word(bucket, at, &series);
        store(cow, bucket, &words[at], &series);
    }
}

void bucket_remove(struct cow *cow, struct bucket *bucket, const uint32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (find_open(bucket, ids[i]))
            *write_open(cow, bucket, ids[i]) = MOMENTS_EMPTY;
        sketches_remove(cow, &bucket->open_sketches, ids[i]);
        if (has_packed(bucket, ids[i])) {
            own_words(cow, bucket, 0)[ids[i] / WORD_IDS].live &=
                ~(UINT64_C(1) << ids[i] % WORD_IDS);
            bucket->live_count--;
        }
    }
    if (bucket->live_count * 2 < bucket->stored_count)
        shrink(cow, bucket);
}

void bucket_retire(struct cow *cow, struct bucket *bucket)
{
    for (uint32_t at = 0; at < bucket->word_count; at++)
        cow_retire(cow, bucket->words[at].packed);
    cow_retire(cow, bucket->words);
    clear_open(cow, bucket);
}
