/* What each shared series should have, worked out from the batches with none of the code that
 * merges moments or sketches. */
#pragma once

#include "tests/sim/ledger.h"
#include "tests/unit/windows.h"

#define TOTALS_SHIFTS 5 /* values up to LARGEST_VALUE need no more */

struct true_totals {
    int64_t count, sum, squares;
    uint64_t
        bins[TOTALS_SHIFTS]; /* by the histogram's shift: the sum of a hash of each sample's bin */
    uint64_t members[LARGEST_VALUE / 64 + 1];
};

/* `totals` has an item for each shared series. */
void totals_add(const struct world *world, struct true_totals *totals, const struct batch *batch,
                size_t i);

/* Checks the moments and the sketch that the window has for `id`. */
void totals_check(struct world *world, const struct true_totals *totals, uint32_t series,
                  const struct window *window, uint32_t id);
