/* Counts the different members of a set. A sketch has their hashes while there are at most 4,096,
 * and the count is exact. Beyond that it has the 65,536 registers of a HyperLogLog, whose standard
 * error is 0.41%. Either follows from the members alone, in any order. Pure. */
#pragma once

#include "daemon/stats/sketch.h"

#define DISTINCT_EXACT_MAX 4096
#define DISTINCT_STANDARD_ERROR 0.0041 /* relative */

/* A member's hash of 62 bits. Stores hold it, so it must never change. */
uint64_t distinct_hash(struct text member);

/* Encodes the union of two sets' sketches. Equal sets give equal bytes. */
struct text distinct_merge(struct text a, struct text b, char out[SKETCH_MAX_BYTES]);

double distinct_count(struct text sketch);
