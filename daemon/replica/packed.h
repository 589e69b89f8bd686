/* Stores the moments of a few series, once they no longer change, in less memory and with the same
 * bits. Each of the thirteen fields gets the width that it needs in all of them: nothing if it is
 * 0, and four bytes if a float holds it, as is usual for a count, a float32 sample or the low half
 * of a sum. Times count from that of the first series, so a float holds those within 16 s of it.
 * The series' sketches follow, as they are. */
#pragma once

#include "daemon/replica/cow.h"
#include "daemon/stats/moments.h"
#include "daemon/stats/sketch.h"

struct packed;

/* Packs `count` series, from 1 to 255. Free the result with cow_retire. */
const struct packed *packed_new(struct cow *cow, const struct moments *moments,
                                const struct text *sketches, size_t count);

struct moments packed_read(const struct packed *packed, size_t place);
struct text packed_sketch(const struct packed *packed, size_t place);

/* The memory that it takes, and how much of that its sketches take. `packed` may be NULL. */
size_t packed_bytes(const struct packed *packed);
size_t packed_sketch_bytes(const struct packed *packed);
