/* The scanner for AVX2 and BMI2. It takes one line at a time. */
#include "daemon/statsd/parser/scan_x86.h"

static inline __m256i load(const void *at)
{
    return _mm256_loadu_si256(at);
}

static inline uint64_t matches(const char *at, char byte)
{
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(load(at), _mm256_set1_epi8(byte)));
}

static inline uint64_t find_in_block(const char *at, char byte)
{
    return matches(at, byte) | matches(at + 32, byte) << 32;
}

static inline void list_bits(uint64_t bits, uint32_t first, uint32_t *list)
{
    do {
        *list++ = first + (uint32_t)_tzcnt_u64(bits);
        bits = _blsr_u64(bits);
        *list++ = first + (uint32_t)_tzcnt_u64(bits);
        bits = _blsr_u64(bits);
    } while (bits);
}

/* A block that has all ones in its first `count` bytes. */
static inline const char *first_bytes(size_t count)
{
    static const int64_t ones[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return (const char *)ones + SCAN_BLOCK_BYTES - size_min(count, SCAN_BLOCK_BYTES);
}

/* ---- Values ---- */

static inline __m128i load_half(const void *at)
{
    return _mm_loadu_si128(at);
}

/* Joins 16 digits in twos, fours and eights. */
static inline int64_t join_digits(__m128i digits)
{
    digits = _mm_maddubs_epi16(digits, _mm_set1_epi16(1 << 8 | 10));
    digits = _mm_madd_epi16(digits, _mm_set1_epi32(1 << 16 | 100));
    digits = _mm_madd_epi16(_mm_packs_epi32(digits, digits), _mm_set1_epi32(1 << 16 | 10000));
    int64_t halves = _mm_cvtsi128_si64(digits);
    return (halves & UINT32_MAX) * 100000000 + (halves >> 32);
}

/* Reads up to 15 bytes of digits and a point before a '|', and returns their size; or 0. With zeros
 * after them to make 16 digits they are an exact double, as is the power of ten, so one division
 * rounds as number_scan would. */
static inline size_t read_decimal(const char *at, double *value)
{
    static const double scales[16] = {1e16, 1e15, 1e14, 1e13, 1e12, 1e11, 1e10, 1e9,
                                      1e8,  1e7,  1e6,  1e5,  1e4,  1e3,  1e2,  1e1};
    __m128i digits = _mm_sub_epi8(load_half(at), _mm_set1_epi8('0'));
    unsigned others = (unsigned)_mm_movemask_epi8(_mm_adds_epu8(digits, _mm_set1_epi8(0x80 - 10)));
    unsigned size = (unsigned)_tzcnt_u64(matches(at, '|')), whole = _tzcnt_u32(others);
    if (RARELY(size > 15 || whole == 0 ||
               _bzhi_u32(others, size) & ((others - 1) | ~matches(at, '.'))))
        return 0;
    digits = _mm_and_si128(digits, load_half(first_bytes(size)));
    digits = _mm_blendv_epi8(_mm_bsrli_si128(digits, 1), digits, load_half(first_bytes(whole)));
    *value = (double)join_digits(digits) / scales[whole];
    return size;
}

/* ---- Spellings ---- */

static inline __m256i splice_half(char *to, const char *from, size_t gap, const char *in_head,
                                  const char *in_spelling, const uint32_t *secret)
{
    __m256i words = _mm256_and_si256(load(from + gap), load(in_spelling));
    words = _mm256_blendv_epi8(words, load(from), load(in_head));
    _mm256_storeu_si256((void *)to, words);
    words = _mm256_add_epi32(words, load(secret));
    return _mm256_mul_epu32(words, _mm256_srli_epi64(words, 32));
}

static inline __m256i splice_block(char *to, const char *from, size_t head, size_t gap, size_t size,
                                   const uint32_t *secret)
{
    const char *in_head = first_bytes(head), *in_spelling = first_bytes(size);
    return _mm256_add_epi64(
        splice_half(to, from, gap, in_head, in_spelling, secret),
        splice_half(to + 32, from + 32, gap, in_head + 32, in_spelling + 32, secret + 8));
}

static inline uint64_t splice(char *to, const char *from, size_t head, size_t gap, size_t size,
                              const uint32_t *secret)
{
    __m256i sums = splice_block(to, from, head, gap, size, secret);
    for (size_t at = SCAN_BLOCK_BYTES; RARELY(at < size); at += SCAN_BLOCK_BYTES)
        sums = _mm256_add_epi64(sums, splice_block(to + at, from + at, head - size_min(at, head),
                                                   gap, size - at, &secret[at / sizeof *secret]));
    __m128i sum = _mm_add_epi64(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    return (uint64_t)_mm_cvtsi128_si64(_mm_add_epi64(sum, _mm_unpackhi_epi64(sum, sum)));
}

static inline bool is_same(const char *spliced, const char *other, size_t size)
{
    return memcmp(spliced, other, size) == 0;
}

static inline void take_apart(struct statsd_group *group, const struct statsd_secret *secret)
{
    const char *text = group->text, *values[GROUP_PLACES];
    size_t gaps[GROUP_PLACES], count = group->count;
    for (size_t i = 0; i < count; i++)
        values[i] = find_value(group, text, i);
    for (size_t i = 0; i < count; i++)
        gaps[i] = read_decimal(values[i], &group->values[i]);
    for (size_t i = 0; i < count; i++)
        spell(group, i, gaps[i], secret);
}

const struct statsd_scanner statsd_scanner_avx2 = {"avx2", scan, add_plain};
