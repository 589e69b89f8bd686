/* What `welford wait` waits for, such as "last < 1e-6 and count >= 10". Pure. */
#pragma once

#include "proto/statistic.h"

#define CONDITION_MAX_CLAUSES 16

struct clause {
    struct statistic statistic;
    const struct relation {
        const char *sign;
        bool below, equal, above; /* whether it holds below, at and above the bound */
    } * relation;
    double bound;
};

struct condition {
    struct clause clauses[CONDITION_MAX_CLAUSES];
    size_t count;
};

bool condition_parse(const char *text, struct condition *condition, struct error *error);

/* Has `query` ask for the quantiles of the condition, which it keeps in `quantiles`, and for no
 * sketch if the condition needs none. */
void condition_prepare_query(const struct condition *condition, struct quantiles *quantiles,
                             Welford__Query *query);

/* Returns the first clause that does not hold, or NULL. No clause holds for a figure that is
 * NaN. */
const struct clause *condition_unmet(const struct condition *condition,
                                     const Welford__Statistics *series);

/* The value that a condition judges. A quantile of only some of the samples is NaN. */
double condition_value(const Welford__Statistics *series, struct statistic statistic);
