#include "daemon/stats/sketch.h"

#include <assert.h>

#include "daemon/base/alloc.h"
#include "daemon/stats/distinct.h"
#include "daemon/stats/histogram.h"
#include "daemon/stats/sketch_format.h"

/* Loose entries may take this much, and half of the head's size. A new head costs in proportion to
 * its size, so each sample's share of that stays the same as a sketch grows. */
#define LOOSE_FREE_BYTES 384

#define LEAST_CAPACITY 64

struct sketch sketch_place(struct text bytes, char *memory, size_t capacity)
{
    struct sketch sketch = {0};
    memcpy(memory ? memory : sketch.bytes, bytes.data, bytes.size);
    if (memory) {
        sketch.large = memory;
        sketch.large_size = (uint16_t)bytes.size;
        sketch.capacity = (uint16_t)capacity;
    }
    sketch.small_size = memory ? SKETCH_IS_LARGE : (uint8_t)bytes.size;
    return sketch;
}

struct sketch sketch_of_sample(double value, double weight)
{
    struct sketch sketch = {0};
    sketch.small_size = (uint8_t)(sample_write(sketch.bytes, bin_of(value), weight) - sketch.bytes);
    return sketch;
}

struct sketch sketch_of_member(struct text member)
{
    uint64_t entry = distinct_hash(member) << ENTRY_TAG_BITS | ENTRY_MEMBER;
    return sketch_place((struct text){(const char *)&entry, sizeof entry}, NULL, 0);
}

bool sketch_is_set(struct text sketch)
{
    return head_size(sketch) > 0 ? head_form(sketch.data) != HEAD_BINS
                                 : sketch.size > 0 && entry_tag(sketch.data) == ENTRY_MEMBER;
}

/* Whether the bytes of `newer` may simply follow those of `older`. */
static bool can_append(struct text older, struct text newer)
{
    assert(older.size == 0 || newer.size == 0 || sketch_is_set(older) == sketch_is_set(newer));
    return older.size == 0 || newer.size == 0 ||
           (head_size(newer) == 0 &&
            loose_entries(older).size + newer.size <=
                size_min(LOOSE_FREE_BYTES + head_size(older) / 2, LOOSE_MAX_BYTES));
}

static struct text make_head(struct text older, struct text newer, char out[SKETCH_MAX_BYTES])
{
    if (sketch_is_set(older))
        return distinct_merge(older, newer, out);
    struct histogram histogram;
    histogram_read(&histogram, older);
    histogram_add(&histogram, newer);
    return histogram_write(&histogram, out);
}

struct text sketch_merge(struct text older, struct text newer, char out[SKETCH_MAX_BYTES])
{
    if (older.size == 0 || newer.size == 0)
        return older.size ? older : newer;
    if (!can_append(older, newer))
        return make_head(older, newer, out);
    memcpy(mempcpy(out, older.data, older.size), newer.data, newer.size);
    return (struct text){out, older.size + newer.size};
}

bool sketch_append_in_place(struct sketch *into, struct text newer)
{
    struct text older = sketch_view(into);
    size_t size = older.size + newer.size;
    if (size > size_max(sketch_capacity(into), SKETCH_SMALL_BYTES) || !can_append(older, newer))
        return false;
    if (sketch_is_large(into)) {
        memcpy(into->large + older.size, newer.data, newer.size);
        into->large_size = (uint16_t)size;
    } else {
        memcpy(into->bytes + older.size, newer.data, newer.size);
        into->small_size = (uint8_t)size;
    }
    return true;
}

void sketch_combine(struct sketch *into, struct text newer)
{
    char out[SKETCH_MAX_BYTES];
    if (!sketch_append_in_place(into, newer))
        sketch_replace(into, sketch_merge(sketch_view(into), newer, out));
}

size_t sketch_doubled_capacity(size_t size)
{
    size_t power = (size_t)1 << (64 - __builtin_clzll(size_max(size, LEAST_CAPACITY) - 1));
    return size_min(power, SKETCH_MAX_BYTES);
}

void sketch_replace(struct sketch *sketch, struct text bytes)
{
    size_t capacity = bytes.size > SKETCH_SMALL_BYTES ? sketch_doubled_capacity(bytes.size) : 0;
    struct sketch made = sketch_place(bytes, capacity ? must_alloc(capacity) : NULL, capacity);
    sketch_free(sketch);
    *sketch = made;
}

void sketch_free(struct sketch *sketch)
{
    if (sketch_is_large(sketch))
        free(sketch->large);
    *sketch = (struct sketch){0};
}
