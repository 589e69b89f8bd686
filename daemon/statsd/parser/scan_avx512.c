/* The scanner for AVX-512 with VBMI2, as in Ice Lake and Zen 4. Its passes take four or eight lines
 * at a time, as if each were a block or less with a plain decimal. Other lines are then done again,
 * one by one. */
#include "daemon/statsd/parser/scan_x86.h"

#define FEW_LINES 3 /* fewer, as in most datagrams, are quicker one by one */

#define EVENS _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14)
#define ODDS _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15)

static inline __m512i load(const void *at)
{
    return _mm512_loadu_si512(at);
}

static inline uint64_t matches(__m512i bytes, char byte)
{
    return _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(byte));
}

static inline uint64_t find_in_block(const char *at, char byte)
{
    return matches(load(at), byte);
}

static inline void list_bits(uint64_t bits, uint32_t first, uint32_t *list)
{
    const __m512i places = _mm512_setr_epi64(
        0x0706050403020100, 0x0f0e0d0c0b0a0908, 0x1716151413121110, 0x1f1e1d1c1b1a1918,
        0x2726252423222120, 0x2f2e2d2c2b2a2928, 0x3736353433323130, 0x3f3e3d3c3b3a3938);
    do {
        __m128i eight = _mm512_castsi512_si128(_mm512_mask_compress_epi8(places, bits, places));
        _mm256_storeu_epi32(
            list, _mm256_add_epi32(_mm256_cvtepu8_epi32(eight), _mm256_set1_epi32((int)first)));
        list += 8;
    } while (RARELY(bits = _pdep_u64(UINT64_MAX << 8, bits)));
}

/* ---- Values ----
 *
 * A value is up to 15 bytes of digits and a point. With zeros after them to make 16 digits they are
 * an exact double, as is the power of ten, so one division rounds as number_scan would. A vector
 * holds four values, and a mask has 16 bits for each. */

#define FIRSTS UINT64_C(0x0001000100010001)
#define LASTS (FIRSTS << 15)

/* In each value, the bits before the first that is set, or else all but the last. */
static inline uint64_t before_first(uint64_t bits)
{
    return ((bits | LASTS) - FIRSTS) & ~(bits | LASTS);
}

static inline __m512i join_in_fours(__m512i digits)
{
    __m512i twos = _mm512_maddubs_epi16(digits, _mm512_set1_epi16(1 << 8 | 10));
    return _mm512_madd_epi16(twos, _mm512_set1_epi32(1 << 16 | 100));
}

/* Turns the text of four values into a dividend and a divisor each, in digits of base 10,000. Gives
 * their sizes, or 0 for one that is not a plain decimal before a '|'. */
static inline void read_digits(__m128i values[4], uint16_t sizes[4])
{
    __m512i bytes = load(values), digits = _mm512_sub_epi8(bytes, _mm512_set1_epi8('0'));
    uint64_t bars = matches(bytes, '|');
    uint64_t others = _mm512_cmpgt_epu8_mask(digits, _mm512_set1_epi8(9));
    uint64_t value = before_first(bars), whole = before_first(others), point = whole + FIRSTS;

    digits = _mm512_maskz_mov_epi8(value, digits);
    __m512i dividends = _mm512_mask_blend_epi8(whole, _mm512_bsrli_epi128(digits, 1), digits);
    __m512i divisors = _mm512_maskz_mov_epi8(whole & point >> 1, _mm512_set1_epi8(1));
    _mm512_storeu_si512(values,
                        _mm512_packus_epi32(join_in_fours(dividends), join_in_fours(divisors)));

    uint64_t strays = others & value & ~(point & matches(bytes, '.'));
    uint64_t no_bar = (value + FIRSTS) & ~bars, no_whole = point & FIRSTS;
    __m128i faults = _mm_cvtsi64_si128((int64_t)(strays | no_bar | no_whole));
    _mm_storeu_si64(sizes, _mm_maskz_popcnt_epi16(_mm_testn_epi16_mask(faults, faults),
                                                  _mm_cvtsi64_si128((int64_t)value)));
}

static inline __m512d join_fours(__m512i fours)
{
    __m512i eights = _mm512_madd_epi16(fours, _mm512_set1_epi32(1 << 16 | 10000));
    __m512i high = _mm512_mul_epu32(eights, _mm512_set1_epi64(100000000));
    return _mm512_cvtepi64_pd(_mm512_add_epi64(high, _mm512_srli_epi64(eights, 32)));
}

static inline void divide(const __m128i fractions[8], double values[8])
{
    __m512d a = join_fours(load(fractions)), b = join_fours(load(fractions + 4));
    _mm512_storeu_pd(values, _mm512_div_pd(_mm512_permutex2var_pd(a, EVENS, b),
                                           _mm512_permutex2var_pd(a, ODDS, b)));
}

static inline void read_values(struct statsd_group *group, size_t count, uint16_t *sizes)
{
    alignas(__m512i) __m128i values[GROUP_PLACES];
    const char *text = group->text;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        values[i] = _mm_loadu_epi8(find_value(group, text, i));
    for (size_t i = 0; i < count; i += 4)
        read_digits(&values[i], &sizes[i]);
    for (size_t i = 0; i < count; i += 8)
        divide(&values[i], &group->values[i]);
}

/* ---- Any spelling ---- */

static inline uint64_t first_bytes(size_t count)
{
    return _bzhi_u64(UINT64_MAX, (unsigned)size_min(count, SCAN_BLOCK_BYTES));
}

static inline __m512i multiply(__m512i block, const uint32_t *secret)
{
    block = _mm512_add_epi32(block, load(secret));
    return _mm512_mul_epu32(block, _mm512_srli_epi64(block, 32));
}

/* The sums of neighbours: those in `a`, and then those in `b`. */
static inline __m512i add_pairs(__m512i a, __m512i b)
{
    return _mm512_add_epi64(_mm512_permutex2var_epi64(a, EVENS, b),
                            _mm512_permutex2var_epi64(a, ODDS, b));
}

static inline uint64_t splice(char *to, const char *from, size_t head, size_t gap, size_t size,
                              const uint32_t *secret)
{
    __m512i sums = _mm512_setzero_si512();
    for (size_t at = 0; at < size; at += SCAN_BLOCK_BYTES) {
        __m512i block = _mm512_maskz_loadu_epi8(first_bytes(size - at), from + at + gap);
        block = _mm512_mask_loadu_epi8(block, first_bytes(head - size_min(at, head)), from + at);
        _mm512_storeu_si512(to + at, block);
        sums = _mm512_add_epi64(sums, multiply(block, &secret[at / sizeof *secret]));
    }
    /* Not _mm512_reduce_add_epi64, whose sums are signed and may not overflow. */
    __m256i half =
        _mm256_add_epi64(_mm512_castsi512_si256(sums), _mm512_extracti64x4_epi64(sums, 1));
    __m128i sum = _mm_add_epi64(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
    return (uint64_t)_mm_cvtsi128_si64(_mm_add_epi64(sum, _mm_unpackhi_epi64(sum, sum)));
}

static inline bool is_same(const char *spliced, const char *other, size_t size)
{
    if (RARELY(size > SCAN_BLOCK_BYTES))
        return memcmp(spliced, other, size) == 0;
    return !_mm512_cmpneq_epi32_mask(_mm512_maskz_loadu_epi8(first_bytes(size), other),
                                     load(spliced));
}

/* ---- Short spellings, eight at a time ---- */

static inline __m512i widen(const uint32_t numbers[8])
{
    return _mm512_cvtepu32_epi64(_mm256_loadu_epi32(numbers));
}

static inline __m512i bits_from(__m512i places)
{
    return _mm512_sllv_epi64(_mm512_set1_epi64(-1), places);
}

/* Gives the size of each spelling, and a mask of its bytes in the line. Returns a bit for each line
 * that is short and has a decimal: for the others, neither means anything. */
static inline uint8_t measure(struct statsd_group *group, size_t i, const uint16_t value_sizes[8],
                              uint64_t masks[8])
{
    __m512i heads = widen(&group->name_sizes[i]);
    __m512i gaps = _mm512_cvtepu16_epi64(_mm_loadu_epi16(value_sizes)), bars = heads + gaps;
    __m512i ends = widen(&group->starts[i + 1]) - widen(&group->starts[i]) - 1;
    _mm512_storeu_si512(masks, ~(bits_from(heads) ^ bits_from(bars) ^ bits_from(ends)));
    _mm256_storeu_epi32(&group->sizes[i], _mm512_cvtepi64_epi32(ends - gaps));
    return _mm512_cmplt_epu64_mask(heads, bars) & _mm512_cmplt_epu64_mask(bars, ends) &
           _mm512_cmple_epu64_mask(ends, _mm512_set1_epi64(SCAN_BLOCK_BYTES));
}

/* Two sums for each of four blocks. */
static inline __m512i multiply_four(char blocks[4][SCAN_BLOCK_BYTES], const uint32_t *secret)
{
    return add_pairs(
        add_pairs(multiply(load(blocks[0]), secret), multiply(load(blocks[1]), secret)),
        add_pairs(multiply(load(blocks[2]), secret), multiply(load(blocks[3]), secret)));
}

static inline void hash(struct statsd_group *group, size_t i, const uint32_t *secret)
{
    __m512i sums = add_pairs(multiply_four(&group->short_spellings[i], secret),
                             multiply_four(&group->short_spellings[i + 4], secret));
    sums = _mm512_add_epi64(sums, widen(&group->sizes[i]));
    sums = _mm512_mul_epu32(sums ^ _mm512_srli_epi64(sums, 32), _mm512_set1_epi64(HASH_MULTIPLIER));
    _mm256_storeu_epi32(&group->hashes[i], _mm512_cvtepi64_epi32(sums));
}

/* Sets a bit in `done` for each line that it could spell. */
static inline void spell_short(struct statsd_group *group, size_t count,
                               const uint16_t *value_sizes, const uint32_t *secret, uint8_t *done)
{
    alignas(__m512i) uint64_t masks[GROUP_PLACES];
    const char *text = group->text;
    unsigned any = 0;
    for (size_t i = 0; i < count; i += 8)
        any |= done[i / 8] = measure(group, i, &value_sizes[i], &masks[i]);
    if (!any)
        return;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        _mm512_store_si512(group->short_spellings[i],
                           _mm512_maskz_compress_epi8(masks[i], load(text + group->starts[i])));
    for (size_t i = 0; i < count; i += 8)
        hash(group, i, secret);
}

static inline void take_apart(struct statsd_group *group, const struct statsd_secret *secret)
{
    size_t lines = group->count, count = (lines + 7) / 8 * 8;
    if (lines < FEW_LINES) {
        for (size_t i = 0; i < lines; i++) {
            find_value(group, group->text, i);
            spell(group, i, 0, secret);
        }
        return;
    }
    /* Lines of no bytes fill the last vector. */
    _mm256_storeu_epi32(&group->starts[lines], _mm256_set1_epi32((int)group->starts[lines]));

    uint16_t value_sizes[GROUP_PLACES];
    uint8_t done[GROUP_PLACES / 8];
    read_values(group, count, value_sizes);
    spell_short(group, count, value_sizes, secret->words, done);
    for (size_t first = 0; first < count; first += 8) {
        for (unsigned left = done[first / 8] ^ 0xffu; RARELY(left); left = _blsr_u32(left)) {
            size_t i = first + _tzcnt_u32(left);
            if (i < lines)
                spell(group, i, value_sizes[i], secret);
        }
    }
}

const struct statsd_scanner statsd_scanner_avx512 = {"avx512", scan, add_plain};
