/* Finds bytes and reads plain decimals with no branch on their length, which a CPU cannot predict.
 * For that they read up to STATSD_PADDING bytes past the end of the text, to no effect. Every
 * x86-64 has SSE2; other machines use memchr and number_scan. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "proto/number.h"
#include "proto/sample.h"

#define STATSD_PADDING 64
#define SCAN_SPARE_PLACES 1

#ifdef __x86_64__
#include <emmintrin.h>

static inline __m128i scan_load(const void *at)
{
    return _mm_loadu_si128((const __m128i *)at);
}

static inline uint64_t scan_matches(const char *at, char byte)
{
    return (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(scan_load(at), _mm_set1_epi8(byte)));
}

/* A bit for each of 64 bytes. */
static inline uint64_t scan_block(const char *at, char byte)
{
    return scan_matches(at, byte) | scan_matches(at + 16, byte) << 16 |
           scan_matches(at + 32, byte) << 32 | scan_matches(at + 48, byte) << 48;
}

/* All ones in the first `count` bytes. */
static inline __m128i scan_first(unsigned count)
{
    static const uint64_t ones[4] = {UINT64_MAX, UINT64_MAX};
    return scan_load((const char *)ones + 16 - count);
}

/* Joins 16 digits in twos, fours and eights. */
static inline int64_t scan_join_digits(__m128i digits)
{
    digits = _mm_srli_epi16(_mm_mullo_epi16(digits, _mm_set1_epi16(10 << 8 | 1)), 8);
    digits = _mm_madd_epi16(digits, _mm_set1_epi32(1 << 16 | 100));
    digits = _mm_madd_epi16(_mm_packs_epi32(digits, digits), _mm_set1_epi32(1 << 16 | 10000));
    int64_t halves = _mm_cvtsi128_si64(digits);
    return (halves & UINT32_MAX) * 100000000 + (halves >> 32);
}

/* For up to 15 bytes of digits and a point. With zeros after them to make 16 digits they are an
 * exact double, as is the power of ten, so one division rounds as number_scan would. */
static inline const char *scan_decimal(const char *at, const char *end, double *value)
{
    static const double scales[16] = {1e16, 1e15, 1e14, 1e13, 1e12, 1e11, 1e10, 1e9,
                                      1e8,  1e7,  1e6,  1e5,  1e4,  1e3,  1e2,  1e1};
    const __m128i zero = _mm_set1_epi8('0');
    __m128i digits = _mm_sub_epi8(scan_load(at), zero);
    unsigned others = (unsigned)_mm_movemask_epi8(_mm_adds_epu8(digits, _mm_set1_epi8(0x80 - 10)));
    unsigned bars = (unsigned)scan_matches(at, '|') | 1u << 16;
    others &= (bars - 1) & ~bars;
    unsigned size = (unsigned)__builtin_ctz(bars), whole = (unsigned)__builtin_ctz(others | bars);
    if (size == 16 || at + size >= end || whole == 0 ||
        (others & ((others - 1) | ~(unsigned)scan_matches(at, '.'))))
        return NULL;
    __m128i fraction = _mm_and_si128(_mm_sub_epi8(scan_load(at + 1), zero), scan_first(size - 1));
    digits = _mm_or_si128(_mm_and_si128(scan_first(whole), digits),
                          _mm_andnot_si128(scan_first(whole), fraction));
    *value = (double)scan_join_digits(digits) / scales[whole];
    return at + size;
}
#endif

/* The first `byte`, or `end`. */
static inline const char *scan_byte(const char *at, const char *end, char byte)
{
#ifdef __x86_64__
    uint64_t found = scan_block(at, byte);
    if (found) {
        at += __builtin_ctzll(found);
        return at < end ? at : end;
    }
#endif
    at = memchr(at, byte, (size_t)(end - at));
    return at ? at : end;
}

/* Finds the ends of the next lines: at least one, and up to `max_count` that start within
 * `max_bytes`. `ends` has SCAN_SPARE_PLACES more places than that. Returns how many. */
static inline size_t scan_lines(const char *at, const char *end, size_t max_bytes,
                                const char **ends, size_t max_count)
{
    const char *stop = (size_t)(end - at) < max_bytes ? end : at + max_bytes;
    size_t count = 0;
#ifdef __x86_64__
    /* No block waits for the one before it, as each line would. */
    for (const char *block = at; stop - block >= 64 && count < max_count; block += 64) {
        uint64_t found = scan_block(block, '\n');
        do {
            ends[count] = block + __builtin_ctzll(found | UINT64_C(1) << 63);
            count += found != 0;
            found &= found - 1;
            ends[count] = block + __builtin_ctzll(found | UINT64_C(1) << 63);
            count += found != 0;
            found &= found - 1;
        } while (found && count < max_count);
    }
    if (count > 0)
        return count < max_count ? count : max_count;
#endif
    do
        ends[count] = scan_byte(at, end, '\n');
    while ((at = ends[count++] + 1) < stop && count < max_count);
    return count;
}

/* Reads a valid value that a '|' follows, and returns that '|'; or NULL. */
static inline const char *scan_value(const char *at, const char *end, double *value)
{
#ifdef __x86_64__
    const char *bar = scan_decimal(at, end, value);
    if (bar)
        return bar;
#endif
    at = number_scan(at, end, value);
    return at && at < end && *at == '|' && value_is_valid(*value) ? at : NULL;
}
