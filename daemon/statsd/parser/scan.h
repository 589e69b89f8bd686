/* A scanner is the fast path for StatsD lines: it splits each into a value and a spelling, and
 * looks the spelling up in the cache. Lines go in groups, with a short pass for each step, so that
 * the CPU works on many at once. There is a scanner for each instruction set, and all give the same
 * bits. */
#pragma once

#include <stdalign.h>

#include "daemon/statsd/parser/cache.h"

/* A scanner reads up to this far past the end of the text, to no effect. */
#define STATSD_PADDING 128

#define SCAN_BLOCK_BYTES 64
#define SCAN_LINE_MAX_BYTES 2048 /* a longer line gets no spelling */

/* A group ends with the block of text in which it reaches either of these limits. */
#define GROUP_LINES 64
#define GROUP_BYTES 8192

/* The length of a group's arrays. It allows for a last block of nothing but newlines, and for a
 * vector that is written past the last line. */
#define GROUP_PLACES (GROUP_LINES + SCAN_BLOCK_BYTES + 16)

/* A spelling's hash is UMAC's NH: its words, with zeros to fill the last block, are added to these
 * and multiplied in pairs. Whatever two spellings a sender chooses, the chance that their sums of
 * products agree is about 2^-32. */
struct statsd_secret {
    uint32_t words[SCAN_LINE_MAX_BYTES / sizeof(uint32_t)];
};

/* Some consecutive lines, and what the scanner found in them. The arrays are indexed by line. */
struct statsd_group {
    alignas(SCAN_BLOCK_BYTES) char short_spellings[GROUP_PLACES][SCAN_BLOCK_BYTES];
    char long_spellings[2 * GROUP_BYTES];

    uint32_t starts[GROUP_PLACES];     /* offsets in `text`, with one more for the end */
    uint32_t name_sizes[GROUP_PLACES]; /* with the colon */
    double values[GROUP_PLACES];
    uint32_t sizes[GROUP_PLACES]; /* of the spelling; 0 unless the line starts NAME:VALUE| */
    uint32_t hashes[GROUP_PLACES];
    struct spelling *known[GROUP_PLACES]; /* NULL unless the cache has it */
    uint32_t plain_slots[GROUP_PLACES];   /* NO_ID unless it is known and plain */

    const char *text;
    size_t count;
};

static inline struct text statsd_group_line(const struct statsd_group *group, size_t i)
{
    const uint32_t *starts = group->starts;
    return (struct text){group->text + starts[i], starts[i + 1] - starts[i] - 1};
}

/* Where the spelling of line i is stored. A spelling takes whole blocks, which for a long one is
 * less than twice its line, so twice the line's offset gives it a place of its own. */
static inline char *statsd_group_spelling(struct statsd_group *group, size_t i)
{
    if (__builtin_expect(group->sizes[i] <= SCAN_BLOCK_BYTES, true))
        return group->short_spellings[i];
    return &group->long_spellings[2 * group->starts[i]];
}

struct statsd_scanner {
    const char *name;

    /* Fills the group with the first lines of `text`, at least one, and prefetches their folds. */
    void (*scan)(struct statsd_group *group, struct text text, const struct statsd_secret *secret,
                 const struct statsd_cache *cache, const struct intake *intake);

    /* Adds the lines from `first` on while they are plain and their folds can step. Returns the
     * line at which it stopped. */
    size_t (*add_plain)(const struct statsd_group *group, size_t first, struct intake *intake);
};

/* Returns the fastest scanner that this CPU runs with no wider instructions than `fold`. */
const struct statsd_scanner *statsd_scanner_choose(const struct fold *fold);
