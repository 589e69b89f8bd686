/* Finds bytes and reads short numbers with no branch on their length, which a CPU cannot predict.
 * For that they read up to STATSD_PADDING bytes past the end of the text, to no effect. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#include "proto/number.h"

#define STATSD_PADDING 64

#ifdef __SSE2__
#include <emmintrin.h>

static inline uint64_t scan_matches(const char *at, char byte)
{
    __m128i bytes = _mm_loadu_si128((const __m128i *)(const void *)at);
    return (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte)));
}
#endif

/* The first `byte`, or `end`. */
static inline const char *scan_byte(const char *at, const char *end, char byte)
{
#ifdef __SSE2__
    uint64_t found = scan_matches(at, byte) | scan_matches(at + 16, byte) << 16 |
                     scan_matches(at + 32, byte) << 32 | scan_matches(at + 48, byte) << 48;
    if (found) {
        at += __builtin_ctzll(found);
        return at < end ? at : end;
    }
#endif
    at = memchr(at, byte, (size_t)(end - at));
    return at ? at : end;
}

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* Reads up to seven digits, all at once in one word. Returns how many. */
static inline unsigned scan_digits(const char *at, uint64_t *number)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    word = le64toh(word) ^ EACH_BYTE('0');
    uint64_t others = ((word + EACH_BYTE(0x80 - 10)) | word) & EACH_BYTE(0x80);
    unsigned count = (unsigned)__builtin_ctzll(others | UINT64_C(1) << 63) / 8;
    /* Drop what follows the digits, then join them in twos, fours and eights. */
    word = word << 8 << (56 - 8 * count);
    word = (word * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ff;
    word = (word * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffff;
    *number = (word * (UINT64_C(10000) << 32 | 1)) >> 32;
    return count;
}

/* Reads a number that a '|' follows, and returns that '|', or NULL. Up to 14 digits and their power
 * of ten are exact doubles, so one division rounds as number_scan would. */
static inline const char *scan_value(const char *begin, const char *end, double *value)
{
    static const int64_t tens[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000};
    uint64_t whole, fraction = 0;
    unsigned places = 0;
    const char *at = begin + scan_digits(begin, &whole);
    bool has_digits = at > begin;
    if (*at == '.') {
        places = scan_digits(at + 1, &fraction);
        at += 1 + places;
    }
    if (at < end && *at == '|' && has_digits) {
        *value = (double)((int64_t)whole * tens[places] + (int64_t)fraction) / (double)tens[places];
        return at;
    }
    at = number_scan(begin, end, value);
    return at && at < end && *at == '|' ? at : NULL;
}
