/* Encodes a volume. It touches no file: the caller takes the bytes from `out` as they come. The
 * same series give the same bytes on every machine. */
#pragma once

#include "daemon/replica/record.h"
#include "daemon/series/spans.h"

/* The caller sets `buckets`, and zeroes the rest. */
struct volume_writer {
    const struct spans *buckets;
    struct bytes out;

    uint64_t size; /* of all that has been put in `out` */
    struct bytes records;
    size_t bucket;
    struct bytes list, last_key, first_keys;
    size_t listed;
    VEC(uint64_t) offsets, checksums;
    VEC(uint32_t) sizes;
};

/* Adds a record of the next series, in a later bucket than the one before. */
void volume_writer_add(struct volume_writer *writer, size_t bucket, const struct moments *moments,
                       struct text sketch);

/* Ends that series, whose key is above the last. It is left out if it has no records. */
void volume_writer_end_series(struct volume_writer *writer, struct text key);

/* If there was no series, there is no volume and `size` stays 0. */
void volume_writer_finish(struct volume_writer *writer);
void volume_writer_free(struct volume_writer *writer);
