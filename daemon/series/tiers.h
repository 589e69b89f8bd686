/* The shape of the history: 6x10s,10x1m,12x5m keeps six buckets of 10 s, before them ten of a
 * minute, and before those twelve of five minutes. Each width is a multiple of the one before. */
#pragma once

#include <stdint.h>

#include "proto/error.h"
#include "proto/text.h"

#define TIERS_MAX 8
#define TIERS_MAX_BUCKETS 512

/* With no tiers the history is off. */
struct tiers {
    unsigned count;
    uint32_t buckets[TIERS_MAX];
    int64_t width_ms[TIERS_MAX];
};

bool tiers_parse(struct text text, struct tiers *tiers, struct error *error);

/* How far back the history reaches at the least, wherever the present lies within its buckets. */
int64_t tiers_reach_ms(const struct tiers *tiers);
