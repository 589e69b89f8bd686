/* Stores the moments of a few series in one block of copy-on-write memory, in their compact form,
 * and finds each in O(1). The series' sketches follow, as they are. */
#pragma once

#include "daemon/replica/cow.h"
#include "daemon/stats/moments.h"
#include "daemon/stats/sketch.h"

#define PACKED_MAX_SERIES 64

struct packed;

/* Packs `count` series, at least one. Free the result with cow_retire. */
const struct packed *packed_new(struct cow *cow, const struct moments *moments,
                                const struct text *sketches, size_t count);

/* Returns a copy with `moments` at `place`, instead of the series there or before it. `packed` must
 * have no sketches. The other records are copied as they are, so this is cheap. */
const struct packed *packed_with(struct cow *cow, const struct packed *packed, size_t place,
                                 bool replaces, const struct moments *moments);

struct moments packed_read(const struct packed *packed, size_t place);
struct text packed_sketch(const struct packed *packed, size_t place);

/* The memory that it takes, and how much of that its sketches take. `packed` may be NULL. */
size_t packed_bytes(const struct packed *packed);
size_t packed_sketch_bytes(const struct packed *packed);
