/* What `welford wait` waits for, such as "last < 1e-6 and count >= 10". Pure. */
#pragma once

#include "client/cli/field.h"

#define CONDITION_MAX_CLAUSES 16

struct clause {
    enum field field;
    const struct relation {
        const char *sign;
        bool below, equal, above; /* where it holds */
    } * relation;
    double bound;
};

struct condition {
    struct clause clauses[CONDITION_MAX_CLAUSES];
    size_t count;
};

bool condition_parse(const char *text, struct condition *condition, struct error *error);

/* The first clause that does not hold, or NULL. None holds of a figure that is not defined. */
const struct clause *condition_unmet(const struct condition *condition,
                                     const Welford__Statistics *series);
