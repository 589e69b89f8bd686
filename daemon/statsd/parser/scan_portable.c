/* The scanner for any CPU. It leaves the searching to the C library. */
#include "daemon/statsd/parser/scan_body.h"

static inline size_t find_lines(const char *text, size_t size, uint32_t *starts)
{
    size_t count = 0;
    const char *at = text, *end = text + size;
    while (count < GROUP_LINES && (at = memchr(at, '\n', (size_t)(end - at))))
        starts[count++] = (uint32_t)(++at - text);
    return count;
}

static inline void take_apart(struct statsd_group *group, const struct statsd_secret *secret)
{
    for (size_t i = 0; i < group->count; i++) {
        struct text line = statsd_group_line(group, i);
        const char *colon = memchr(line.data, ':', line.size);
        group->name_sizes[i] = (uint32_t)(colon ? (size_t)(colon - line.data) : line.size) + 1;
        spell(group, i, 0, secret);
    }
}

static inline uint64_t splice(char *to, const char *from, size_t head, size_t gap, size_t size,
                              const uint32_t *secret)
{
    size_t last_block = (size - 1) / SCAN_BLOCK_BYTES * SCAN_BLOCK_BYTES;
    memset(to + last_block, 0, SCAN_BLOCK_BYTES);
    memcpy(to, from, head);
    memcpy(to + head, from + head + gap, size - head);
    uint64_t sum = 0;
    for (size_t at = 0; at < last_block + SCAN_BLOCK_BYTES; at += 8, secret += 2) {
        uint32_t pair[2];
        memcpy(pair, to + at, sizeof pair);
        sum += (uint64_t)(pair[0] + secret[0]) * (pair[1] + secret[1]);
    }
    return sum;
}

/* No hash but 0 is in a window twice, so the indexes that match can be ORed with no branch. */
static inline size_t find_in_window(const uint32_t *window, uint32_t hash)
{
    uint32_t place = 0;
    for (uint32_t i = 0; i < STATSD_CACHE_WINDOW; i++)
        place |= window[i] == hash ? i : 0;
    return place;
}

static inline bool is_same(const char *spliced, const char *other, size_t size)
{
    return memcmp(spliced, other, size) == 0;
}

const struct statsd_scanner statsd_scanner_portable = {"portable", scan, add_plain};
