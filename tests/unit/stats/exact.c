#include "tests/unit/stats/exact.h"

/* A product of four doubles spans under 4 x 2,098 bits. GMP works only on those that are in use. */
#define PRECISION_BITS 9000

void exact_start(struct exact *exact)
{
    *exact = (struct exact){.min = INFINITY, .max = -INFINITY, .last = NAN};
    mpf_set_default_prec(PRECISION_BITS);
    mpf_inits(exact->count, exact->sum, exact->squares, exact->value, exact->term, NULL);
}

static void add_weighted(struct exact *exact, double value, double weight)
{
    mpf_set_d(exact->value, value);
    mpf_set_d(exact->term, weight);
    mpf_add(exact->count, exact->count, exact->term);
    mpf_mul(exact->term, exact->term, exact->value);
    mpf_add(exact->sum, exact->sum, exact->term);
    mpf_mul(exact->term, exact->term, exact->value);
    mpf_add(exact->squares, exact->squares, exact->term);
    exact->magnitude += fabs(value * weight);
}

void exact_add(struct exact *exact, const double *values, size_t count, size_t stride,
               double weight)
{
    for (size_t i = 0; i < count; i++) {
        exact->last = values[i * stride];
        exact->min = fmin(exact->min, exact->last);
        exact->max = fmax(exact->max, exact->last);
        add_weighted(exact, exact->last, weight);
    }
}

void exact_add_summary(struct exact *exact, double count, double mean, double m2)
{
    add_weighted(exact, mean, count);
    mpf_set_d(exact->term, m2);
    mpf_add(exact->squares, exact->squares, exact->term);
}

/* mpf_get_d truncates, so the rest is added to round to the nearest. */
static double nearest(struct exact *exact, mpf_t number)
{
    double truncated = mpf_get_d(number);
    mpf_set_d(exact->value, truncated);
    mpf_sub(exact->value, number, exact->value);
    return truncated + mpf_get_d(exact->value);
}

struct expected exact_finish(struct exact *exact)
{
    struct expected expected = {
        .count = nearest(exact, exact->count),
        .sum = nearest(exact, exact->sum),
        .min = exact->min,
        .max = exact->max,
        .last = exact->last,
        .magnitude = exact->magnitude,
    };
    mpf_div(exact->term, exact->sum, exact->count);
    expected.mean = nearest(exact, exact->term);

    /* (n * squares - sum^2) / n^2: the subtraction comes before any rounding. */
    mpf_mul(exact->squares, exact->squares, exact->count);
    mpf_mul(exact->sum, exact->sum, exact->sum);
    mpf_sub(exact->term, exact->squares, exact->sum);
    mpf_mul(exact->count, exact->count, exact->count);
    mpf_div(exact->term, exact->term, exact->count);
    expected.variance = nearest(exact, exact->term);
    mpf_clears(exact->count, exact->sum, exact->squares, exact->value, exact->term, NULL);
    return expected;
}
