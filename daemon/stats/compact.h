/* Moments in few bytes, which give the same bits back. Packed buckets and the archive's files use
 * this form, so it never changes. Pure, and the same bytes on every machine. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "daemon/stats/moments.h"

#define COMPACT_MAX_BYTES 224

/* Writes moments that are not empty, and returns their end. It is shortest if the time of `last` is
 * soon after `base_us`. */
char *compact_write(const struct moments *moments, int64_t base_us, char *out);

/* Reads what compact_write wrote with that `base_us`, and returns its end. It trusts the bytes,
 * so check their checksum first. */
const char *compact_read(const char *in, int64_t base_us, struct moments *moments);
