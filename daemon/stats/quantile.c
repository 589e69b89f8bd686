#include "daemon/stats/quantile.h"

#include <stdlib.h>

/* 0.07 x 100 is a little over 7 in doubles, and must still be rank 7. Weights that are not whole
 * round too, and half of 100 equal ones must still be the first 50. */
#define RANK_ROUNDING 0x1p-51
#define FRACTIONAL_RANK_ROUNDING 1e-12

/* Half the width of a finest bin. An estimate may move this far to become a rounder number. With
 * half of a coarse bin, that makes 0.58%. */
#define LEEWAY (0.000338508 + BIN_EDGE_ERROR)

/* roots[i] is 2 to the power of 2^i / 2,048. */
static const double roots[BIN_SCALE + 1] = {
    1.0003385080526823, 1.0006771306930664, 1.0013547198921082, 1.0027112750502025,
    1.0054299011128027, 1.0108892860517005, 1.0218971486541166, 1.0442737824274138,
    1.0905077326652577, 1.189207115002721,  1.4142135623730951,
};

/* The magnitude at a place that counts in halves of the finest bins. */
static double magnitude_at(uint32_t halves)
{
    double power = 1;
    for (unsigned i = 0; i <= BIN_SCALE; i++)
        power *= halves >> i & 1 ? roots[i] : 1;
    return ldexp(power, (int)(halves >> (BIN_SCALE + 1)) - BIN_EXPONENT_BIAS);
}

/* The value that lies 0, 1 or 2 halves of a bin beyond the bin's edge nearer to 0. */
static double value_in_bin(const struct histogram *histogram, size_t place, uint32_t halves)
{
    int32_t bin = histogram->bins[place];
    unsigned shift = bin < 0 ? histogram->shifts.negative : histogram->shifts.positive;
    return bin ? copysign(magnitude_at((2 * (uint32_t)abs(bin) + halves) << shift), bin) : 0;
}

struct range histogram_range(const struct histogram *histogram, size_t place)
{
    double inner = value_in_bin(histogram, place, 0), outer = value_in_bin(histogram, place, 2);
    return (struct range){fmin(inner, outer), fmax(inner, outer)};
}

double histogram_weight(const struct histogram *histogram)
{
    double weight = 0;
    for (size_t i = 0; i < histogram->count; i++)
        weight += histogram->weights[i];
    return weight;
}

/* A place in a histogram, with the weight of the bins before it. */
struct walk {
    size_t place;
    double before;
};

static void walk_to(struct walk *walk, const struct histogram *histogram, double rank)
{
    while (walk->place + 1 < histogram->count &&
           walk->before + histogram->weights[walk->place] < rank)
        walk->before += histogram->weights[walk->place++];
}

size_t histogram_find(const struct histogram *histogram, double rank)
{
    struct walk walk = {0};
    walk_to(&walk, histogram, rank);
    return walk.place;
}

static double share_of(double weight, double count)
{
    /* Near 2^52, sums that were rounded are whole too. */
    bool is_exact = count < 0x1p40 && weight == floor(weight) && count == floor(count);
    return weight >= count * (is_exact ? 1 : 1 - COUNT_ROUNDING) ? 1 : weight / count;
}

double histogram_coverage(const struct histogram *histogram, const struct moments *moments)
{
    return share_of(histogram_weight(histogram), moments->count.hi);
}

/* An estimate is furthest out if the sample is at its bin's edge nearer to 0. */
double histogram_error(const struct histogram *histogram)
{
    bool has_negative = histogram->bins[0] < 0;
    bool has_positive = histogram->bins[histogram->count - 1] > 0;
    if (!has_negative && !has_positive)
        return 0;
    size_t shift = size_max(has_negative ? histogram->shifts.negative : 0,
                            has_positive ? histogram->shifts.positive : 0);
    double half_bin = magnitude_at((BIN_EXPONENT_BIAS << (BIN_SCALE + 1)) + (1u << shift));
    double error = half_bin * (1 + LEEWAY) / (1 - BIN_EDGE_ERROR) - 1, steps = 1;
    while (error * steps < 10)
        steps *= 10;
    return ceil(error * steps) / steps;
}

static bool is_near(double value, double middle)
{
    return fabs(value - middle) <= LEEWAY * fabs(middle);
}

/* The number with the fewest digits near the middle of a bin. It shows no digits that are not
 * known, and in a finest bin it gives a sample such as 20 or 0.25 back exactly. */
static double roundest_near(double middle)
{
    static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const int most = sizeof tens / sizeof *tens - 1; /* higher powers are not exact */
    /* The first unit is at least as large as the number: 0.302 is just over log10(2). */
    int first = middle == 0 ? 0 : (int)ceil(0.302 * (ilogb(middle) + 1)) + 1;
    for (int digit = first; abs(digit) <= most; digit--) {
        double unit = tens[abs(digit)];
        double rounded = digit < 0 ? round(middle * unit) / unit : round(middle / unit) * unit;
        if (is_near(rounded, middle))
            return rounded;
    }
    return middle;
}

/* Below a weight of 1, a rank does not tell whether it is that of the lowest or the highest sample,
 * and `extremes` may be bounds. So they stand in only where they are as good an estimate as any. */
static double estimate(double middle, double rank, double weight, struct range extremes)
{
    if (rank <= 1 && is_near(extremes.low, middle))
        return extremes.low;
    if (rank > weight - 1 && is_near(extremes.high, middle))
        return extremes.high;
    return fmax(extremes.low, fmin(roundest_near(middle), extremes.high));
}

static bool has_whole_weights(const struct histogram *histogram)
{
    size_t i = 0;
    while (i < histogram->count && histogram->weights[i] == floor(histogram->weights[i]))
        i++;
    return i == histogram->count;
}

void histogram_quantiles(const struct histogram *histogram, const struct moments *moments,
                         const double *quantiles, size_t count, double *values)
{
    double weight = histogram_weight(histogram);
    bool is_whole = share_of(weight, moments->count.hi) == 1;
    struct range extremes = {moments->min, moments->max};
    double rounding = has_whole_weights(histogram) ? RANK_ROUNDING : FRACTIONAL_RANK_ROUNDING;
    struct walk walk = {0};
    for (size_t i = 0; i < count; i++) {
        double rank = quantiles[i] * weight * (1 - rounding);
        walk_to(&walk, histogram, quantiles[i] == 1 ? INFINITY : rank);
        values[i] = !is_whole           ? NAN
                    : quantiles[i] == 0 ? moments_min(moments)
                    : quantiles[i] == 1 ? moments_max(moments)
                                        : NAN;
        if (isnan(values[i]))
            values[i] = estimate(value_in_bin(histogram, walk.place, 1), rank, weight, extremes);
    }
}
