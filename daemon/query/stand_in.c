#include "daemon/query/stand_in.h"

#include "daemon/stats/quantile.h"

/* With under six, a healthy host too often has a stall in each. Six are never quite equal. */
#define MIN_BUCKETS 5.5

void stand_in_add(struct stand_in *stand_in, const struct moments *moments, struct text sketch)
{
    moments_combine(&stand_in->rest, moments);
    sketch_combine(&stand_in->sketch, sketch);
}

void stand_in_note_bucket(struct stand_in *stand_in, const struct moments *bucket)
{
    vec_push(&stand_in->buckets, (struct bucket_sum){bucket->count.hi, bucket->sum.hi});
}

/* Takes each sample to lie as far from the mean as its bin allows. */
static double most_by_sketch(const struct moments *of, struct text sketch)
{
    if (sketch.size == 0 || sketch_is_set(sketch))
        return INFINITY;
    struct histogram histogram;
    histogram_read(&histogram, sketch);
    if (histogram_coverage(&histogram, of) < 1)
        return INFINITY;
    double m2 = 0;
    for (size_t i = 0; i < histogram.count; i++) {
        struct range bin = histogram_range(&histogram, i);
        double distance =
            fmax(of->mean.hi - fmax(bin.low, of->min), fmin(bin.high, of->max) - of->mean.hi);
        m2 += histogram.weights[i] * distance * distance;
    }
    return m2;
}

/* Bhatia and Davis' bound, which samples reach if all are at the two extremes. */
static double most_by_extremes(const struct moments *of)
{
    return of->count.hi * fmax(of->max - of->mean.hi, 0) * fmax(of->mean.hi - of->min, 0);
}

/* How far the mean would move without this bucket, squared. */
static double squared_pull(struct bucket_sum bucket, const struct moments *all)
{
    double pull = (bucket.sum - bucket.count * all->mean.hi) / (all->count.hi - bucket.count);
    return pull * pull;
}

/* How many equal buckets these are worth, by Kish's formula. */
static double effective_buckets(const struct stand_in *stand_in)
{
    double count = 0, squares = 0;
    for (size_t i = 0; i < stand_in->buckets.count; i++) {
        count += stand_in->buckets.at[i].count;
        squares += stand_in->buckets.at[i].count * stand_in->buckets.at[i].count;
    }
    return squares > 0 ? count * count / squares : 0;
}

/* The jackknife's variance of the mean, as an M2. A gap that comes from one bucket, as with a
 * stall, is thus noise whatever that bucket's size. A few buckets can agree by chance, so the
 * deviation is multiplied by the variance of Student's t. That much is from simulation. */
static double implied_by_buckets(const struct stand_in *stand_in, const struct moments *all)
{
    double buckets = effective_buckets(stand_in);
    if (buckets < MIN_BUCKETS)
        return INFINITY;
    struct bucket_sum others = {all->count.hi, all->sum.hi};
    double variance = 0, scale = all->count.hi * (buckets - 1) / (buckets - 3);
    for (size_t i = 0; i < stand_in->buckets.count; i++) {
        variance += squared_pull(stand_in->buckets.at[i], all);
        others.count -= stand_in->buckets.at[i].count;
        others.sum -= stand_in->buckets.at[i].sum;
    }
    if (others.count > COUNT_ROUNDING * all->count.hi)
        variance += squared_pull(others, all);
    return variance * scale * scale;
}

double stand_in_finish(struct stand_in *stand_in)
{
    const struct moments *rest = &stand_in->rest;
    double most = rest->sum.hi * rest->sum.hi;
    if (rest->count.hi > 1) { /* one sample has no spread, and may still be a stall */
        most = fmin(most, most_by_extremes(rest));
        most = fmin(most, most_by_sketch(rest, sketch_view(&stand_in->sketch)));
    }
    struct moments all = stand_in_apply(*rest, most);
    moments_combine(&all, &stand_in->known);
    double m2 = fmin(all.m2.hi, implied_by_buckets(stand_in, &all));
    sketch_free(&stand_in->sketch);
    vec_free(&stand_in->buckets);
    return m2;
}
