/* The code that all scanners share. Each scanner includes this file, and defines the steps that are
 * only declared here. */
#pragma once

#include "daemon/statsd/parser/scan.h"
#include "proto/number.h"

#define CACHED_SPELLINGS 4096 /* up to here, a pass of prefetches costs more than it saves */
#define HASH_MULTIPLIER 0x9e3779b1u

#define RARELY(condition) __builtin_expect(!!(condition), false)
#define EACH_LINE(group) _Pragma("GCC unroll 4") for (size_t i = 0, n = (group)->count; i < n; i++)

/* Lists where the lines start that follow the first newlines in `size` bytes. Returns how many. */
static inline size_t find_lines(const char *text, size_t size, uint32_t *starts);

/* Gives each line the size of its name, and then does what `spell` does. */
static inline void take_apart(struct statsd_group *group, const struct statsd_secret *secret);

/* Writes `size` bytes, and zeros to fill the last block: `head` bytes from `from`, and the rest
 * from `gap` bytes further on. Returns their sum of products with the secret. */
static inline uint64_t splice(char *to, const char *from, size_t head, size_t gap, size_t size,
                              const uint32_t *secret);

/* The index in the window that has `hash`. If none has it, any index of the window. */
static inline size_t find_in_window(const uint32_t *window, uint32_t hash);

/* Whether two spellings of `size` bytes are equal. `spliced` is padded with zeros, as by splice. */
static inline bool is_same(const char *spliced, const char *other, size_t size);

/* Parses a value, and returns the size of its text. Returns 0 unless it is valid and a '|'
 * follows. */
static inline size_t read_number(const char *at, const char *end, double *value)
{
    const char *bar = number_scan(at, end, value);
    return bar && bar < end && *bar == '|' && value_is_valid(*value) ? (size_t)(bar - at) : 0;
}

/* Gives line i its value, spelling and hash. `gap` is the size of the value if that is read
 * already, or else 0. The name and the value may have been looked for past the end of the line. */
static inline void spell(struct statsd_group *group, size_t i, size_t gap,
                         const struct statsd_secret *secret)
{
    struct text line = statsd_group_line(group, i);
    size_t head = group->name_sizes[i];
    if (RARELY(head + gap >= line.size || line.size > SCAN_LINE_MAX_BYTES))
        gap = 0;
    else if (RARELY(gap == 0))
        gap = read_number(line.data + head, line.data + line.size, &group->values[i]);
    if (RARELY(gap == 0)) {
        group->sizes[i] = group->hashes[i] = 0;
        return;
    }
    size_t size = group->sizes[i] = (uint32_t)(line.size - gap);
    uint64_t sum =
        size + splice(statsd_group_spelling(group, i), line.data, head, gap, size, secret->words);
    group->hashes[i] = (uint32_t)(sum ^ sum >> 32) * HASH_MULTIPLIER;
}

/* Finds the spellings by their hashes alone. */
static inline void guess(struct statsd_group *group, const struct statsd_cache cache)
{
    bool is_large = cache.count > CACHED_SPELLINGS;
    if (is_large) {
        EACH_LINE (group) {
            size_t start = statsd_cache_window(&cache, group->hashes[i]);
            __builtin_prefetch(&cache.hashes[start]);
            __builtin_prefetch(&cache.hashes[start + STATSD_CACHE_WINDOW - 1]);
            __builtin_prefetch(&cache.spellings[start]);
        }
    }
    EACH_LINE (group) {
        uint32_t hash = group->hashes[i];
        size_t start = statsd_cache_window(&cache, hash);
        group->known[i] = cache.spellings[start + find_in_window(&cache.hashes[start], hash)];
        __builtin_prefetch(group->known[i]);
    }
    if (is_large) {
        EACH_LINE (group)
            if (group->known[i])
                __builtin_prefetch(group->known[i]->text + group->sizes[i] - 1);
    }
}

/* Checks each guess against the spelling's text, fills `plain_slots`, and prefetches the folds. */
static inline void confirm(struct statsd_group *group, const struct scalar_fold *folds)
{
    EACH_LINE (group) {
        struct spelling *known = group->known[i];
        if (RARELY(!known || known->size != group->sizes[i] ||
                   !is_same(statsd_group_spelling(group, i), known->text, group->sizes[i]))) {
            group->known[i] = NULL;
            group->plain_slots[i] = NO_ID;
            continue;
        }
        __builtin_prefetch(&folds[known->slot]);
        group->plain_slots[i] = known->is_plain ? known->slot : NO_ID;
        if (RARELY(!known->used))
            known->used = true;
    }
}

static void scan(struct statsd_group *group, struct text text, const struct statsd_secret *secret,
                 const struct statsd_cache *cache, const struct intake *intake)
{
    group->text = text.data;
    group->starts[0] = 0;
    group->count = find_lines(text.data, size_min(text.size, GROUP_BYTES), &group->starts[1]);
    if (group->count == 0) { /* a very long line, or a last one with no newline */
        const char *newline = memchr(text.data, '\n', text.size);
        size_t size = newline ? (size_t)(newline - text.data) : text.size;
        group->starts[++group->count] = (uint32_t)size + 1;
    }
    take_apart(group, secret);
    if (cache->count > 0)
        guess(group, *cache);
    else
        memset(group->known, 0, group->count * sizeof *group->known);
    confirm(group, intake->folds);
}

static size_t add_plain(const struct statsd_group *group, size_t first, struct intake *intake)
{
    struct scalar_fold *folds = intake->folds;
    uint32_t offset_us = intake->offset_us;
    size_t i = first;
    for (size_t count = group->count; i < count && group->plain_slots[i] != NO_ID; i++) {
        struct scalar_fold *fold = &folds[group->plain_slots[i]];
        if (RARELY(!intake_can_step(fold, 0))) /* the value is known to be valid */
            break;
        intake_step(intake, fold, group->plain_slots[i], group->values[i], offset_us);
    }
    intake->counts.scalar_samples += i - first;
    return i;
}
