/* The fold for any CPU, on the compiler's generic vectors. */
#include <string.h>

typedef double vector __attribute__((vector_size(2 * sizeof(double))));

/* Rounds twice, which the error bound allows for: fma() is slow where the CPU lacks it. */
static inline vector vector_fma(vector a, vector b, vector c)
{
    return a * b + c;
}

static inline vector vector_min(vector a, vector b)
{
    return (vector){a[0] < b[0] ? a[0] : b[0], a[1] < b[1] ? a[1] : b[1]};
}

static inline vector vector_max(vector a, vector b)
{
    return (vector){a[0] > b[0] ? a[0] : b[0], a[1] > b[1] ? a[1] : b[1]};
}

static inline vector vector_widen(const void *floats)
{
    float pair[2];
    memcpy(pair, floats, sizeof pair);
    return (vector){pair[0], pair[1]};
}

#include "daemon/stats/fold_body.h"

const struct fold fold_portable = FOLD_OF_BODY("portable");
