/* A few moments that no longer change, in less memory and with the same bits. Each of the thirteen
 * fields takes what it needs for all of them: nothing if it is 0, and four bytes if a float holds
 * it, as one usually does a count, a float32 sample or the low half of a sum. Times count from the
 * first of them, so a float holds those within 16 s of it. */
#pragma once

#include "daemon/replica/cow.h"
#include "daemon/stats/moments.h"

struct packed;

/* Of at least one. For cow_retire. */
const struct packed *packed_new(struct cow *cow, const struct moments *moments, size_t count);

struct moments packed_read(const struct packed *packed, size_t place);
