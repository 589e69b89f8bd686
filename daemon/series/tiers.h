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

/* These two point a Settings or a Retention at the tiers, and read them from one. */
#define TIERS_LEND(tiers, message)                                                                 \
    ((message)->n_history_counts = (message)->n_history_widths_ms = (tiers)->count,                \
     (message)->history_counts = (tiers)->buckets,                                                 \
     (void)((message)->history_widths_ms = (tiers)->width_ms))
#define TIERS_OF(message)                                                                          \
    tiers_of_lists((message)->history_counts, (message)->history_widths_ms,                        \
                   (message)->n_history_counts)

struct tiers tiers_of_lists(const uint32_t *buckets, const int64_t *widths_ms, size_t count);
bool tiers_parse(struct text text, struct tiers *tiers, struct error *error);

/* How far back the history reaches at the least, wherever the present lies within its buckets. */
int64_t tiers_reach_ms(const struct tiers *tiers);
