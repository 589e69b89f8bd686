#include "tests/sim/totals.h"

#include <inttypes.h>

#include "daemon/stats/distinct.h"
#include "daemon/stats/histogram.h"

static uint64_t hash_of_bin(int32_t bin)
{
    return random_next(&(uint64_t){(uint64_t)bin});
}

void totals_add(const struct world *world, struct true_totals *totals, const struct batch *batch,
                size_t i)
{
    totals += batch->ids[i];
    int64_t sample = (int64_t)batch_sample(world, batch, i);
    totals->count++;
    totals->sum += sample;
    totals->squares += sample * sample;
    int32_t bin = bin_of(batch->values[i]);
    for (int shift = 0; shift < TOTALS_SHIFTS; shift++)
        totals->bins[shift] += hash_of_bin(bin >> shift);
    unsigned member = (unsigned)batch->values[i];
    totals->members[member / 64] |= UINT64_C(1) << member % 64;
}

static void check_moments(const char *key, const struct moments *got,
                          const struct true_totals *exact)
{
    check(got->count.hi == (double)exact->count && got->sum.hi == (double)exact->sum,
          "%s has count %.17g and sum %.17g, not %" PRId64 " and %" PRId64, key, got->count.hi,
          got->sum.hi, exact->count, exact->sum);
    if (exact->count == 0)
        return;
    double m2 = (double)(exact->count * exact->squares - exact->sum * exact->sum) / got->count.hi;
    check(fabs(got->m2.hi - m2) <= 1e-13 * m2, "%s has M2 %.17g, not %.17g", key, got->m2.hi, m2);
}

static void check_histogram(struct world *world, const char *key, struct text sketch,
                            const struct true_totals *exact)
{
    static struct histogram histogram;
    histogram_read(&histogram, sketch);
    uint64_t sum = 0;
    for (size_t i = 0; i < histogram.count; i++)
        sum += (uint64_t)histogram.weights[i] * hash_of_bin(histogram.bins[i]);
    unsigned shift = histogram.shifts.positive;
    check(shift < TOTALS_SHIFTS && sum == exact->bins[shift], "the sketch of %s has other samples",
          key);
    REACHED(world, LOOSE_SKETCH) += sketch.size > 0 && sketch.size <= SKETCH_SMALL_BYTES;
    REACHED(world, COARSE_SKETCH) += shift > 0;
}

static void check_set(struct world *world, const char *key, struct text sketch,
                      const struct true_totals *exact)
{
    int members = 0;
    for (size_t i = 0; i < LENGTH(exact->members); i++)
        members += __builtin_popcountll(exact->members[i]);
    double distinct = distinct_count(sketch);
    check(distinct == members, "the sketch of %s has %g members, not %d", key, distinct, members);
    REACHED(world, SET_WITH_REPEATS) += members < exact->count;
}

void totals_check(struct world *world, const struct true_totals *totals, uint32_t series,
                  const struct window *window, uint32_t id)
{
    const char *key = KEY_EXCERPT(key_view(snapshot_key(window->snapshot, id)));
    struct moments got = window_read(window, id);
    check_moments(key, &got, &totals[series]);
    struct sketch sketch = window_sketch(window, id);
    if (series_type(world, series) == SERIES_TIMING)
        check_histogram(world, key, sketch_view(&sketch), &totals[series]);
    else if (series_type(world, series) == SERIES_SET)
        check_set(world, key, sketch_view(&sketch), &totals[series]);
    else
        check(sketch_view(&sketch).size == 0, "%s has the sketch of another series", key);
    sketch_free(&sketch);
}
