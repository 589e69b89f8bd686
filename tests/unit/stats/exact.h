/* The reference: sums of w, w x and w x^2 with no rounding, in GMP. It shares no code and no
 * formula with the folds. */
#pragma once

#include <gmp.h>

#include "daemon/stats/moments.h"

struct exact {
    mpf_t count, sum, squares, value, term;
    double min, max, last;
    double magnitude; /* the sum of |w x|, roughly */
};

/* What the exact sums give, each rounded once. */
struct expected {
    double count, mean, variance, sum, min, max, last, magnitude;
};

void exact_start(struct exact *exact);
void exact_add(struct exact *exact, const double *values, size_t count, size_t stride,
               double weight);
void exact_add_summary(struct exact *exact, double count, double mean, double m2);

/* Needs at least one sample. Frees `exact`. */
struct expected exact_finish(struct exact *exact);
