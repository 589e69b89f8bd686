/* The steps that the AVX2 and AVX-512 scanners share. They take no branch on the length of a line,
 * which a CPU cannot predict. */
#pragma once

#include <immintrin.h>

#include "daemon/statsd/parser/scan_body.h"

/* A bit for each `byte` in the block at `at`. */
static inline uint64_t find_in_block(const char *at, char byte);

/* Lists `first` plus the place of each bit. It may write past the last of them, by up to 8. */
static inline void list_bits(uint64_t bits, uint32_t first, uint32_t *list);

static inline size_t find_lines(const char *text, size_t size, uint32_t *starts)
{
    size_t count = 0;
    for (uint32_t at = 0; at < size && count < GROUP_LINES; at += SCAN_BLOCK_BYTES) {
        uint64_t newlines = find_in_block(text + at, '\n');
        list_bits(newlines, at + 1, &starts[count]);
        count += (size_t)__builtin_popcountll(newlines);
    }
    while (count > 0 && starts[count - 1] > size)
        count--;
    return count;
}

/* The place of the first colon, for a line that has none in its first block. */
static inline size_t find_far_colon(const char *line, const char *next_line)
{
    size_t at = SCAN_BLOCK_BYTES;
    for (uint64_t colons; line + at < next_line; at += SCAN_BLOCK_BYTES)
        if ((colons = find_in_block(line + at, ':')))
            return at + _tzcnt_u64(colons);
    return at;
}

/* Gives line i the size of its name, and returns what follows that. Without a colon in the line,
 * that is past its end. */
static inline const char *find_value(struct statsd_group *group, const char *text, size_t i)
{
    const char *line = text + group->starts[i];
    size_t size = _tzcnt_u64(find_in_block(line, ':'));
    if (RARELY(size == SCAN_BLOCK_BYTES))
        size = find_far_colon(line, text + group->starts[i + 1]);
    group->name_sizes[i] = (uint32_t)size + 1;
    return line + size + 1;
}

static inline size_t find_in_window(const uint32_t *window, uint32_t hash)
{
    _Static_assert(STATSD_CACHE_WINDOW * sizeof hash == sizeof(__m256i), "a window is a vector");
    __m256i same =
        _mm256_cmpeq_epi32(_mm256_loadu_si256((const void *)window), _mm256_set1_epi32((int)hash));
    return _tzcnt_u32((unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(same))) %
           STATSD_CACHE_WINDOW;
}
