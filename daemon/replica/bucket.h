/* A bucket has the moments and sketches that series had in one span of time. It holds only the
 * series that had samples, and finds one in O(1). Its memory is copy-on-write.
 *
 * A series is packed, which is small, or in an open array, which is quick to change. It opens if it
 * changes often or has a sketch, and bucket_pack closes them all. A series has the same bits open
 * or packed, so it does not matter when a node packs. */
#pragma once

#include "daemon/replica/packed.h"
#include "daemon/replica/sketches.h"
#include "daemon/series/grid.h"

/* The packed series of 64 consecutive ids, with a bit for each id in each mask. */
struct bucket_word {
    uint64_t stored; /* the ids that have a record in `packed` */
    uint64_t live;   /* those of them whose series have not been removed since */
    const struct packed *packed;
};

struct bucket {
    struct time_span span;
    struct cow_array open;         /* moments by id; they include what is packed for that id */
    struct sketches open_sketches; /* of the same series */
    uint32_t word_count, stored_count, live_count;
    bool is_hollow; /* its series were dropped to save memory; the history sets it */
    size_t packed_bytes, packed_sketch_bytes;
    const struct bucket_word *words;
};

/* The series' moments in the bucket. They are empty if it had no samples there. */
struct moments bucket_read(const struct bucket *bucket, uint32_t id);
struct text bucket_sketch(const struct bucket *bucket, uint32_t id);

/* The memory that the bucket takes, with the allocator's share, in O(1). */
size_t bucket_bytes(const struct bucket *bucket);

void bucket_add(struct cow *cow, struct bucket *bucket, uint32_t id, const struct moments *moments,
                struct text sketch);
void bucket_pack(struct cow *cow, struct bucket *bucket);

/* Combines `newer`, the next bucket in time, into `bucket`, and retires its memory. */
void bucket_merge(struct cow *cow, struct bucket *bucket, struct bucket *newer);

void bucket_remove(struct cow *cow, struct bucket *bucket, const uint32_t *ids, size_t count);
void bucket_retire(struct cow *cow, struct bucket *bucket);
