/* With whole degrees of freedom n, and c = cos(atan(t / sqrt(n))), both tails together are
 *
 *     sqrt(1 - c^2) * (a(n) c^n + a(n + 2) c^(n + 2) + ...)
 *
 * where a(0) = 1, a(1) = 2 / pi and a(m + 2) = a(m) (m + 1) / (m + 2). That takes only arithmetic
 * and square roots, so every machine gives the same answer. */
#include "daemon/query/student.h"

#include <math.h>

/* The series is slow for a small t or many degrees of freedom, where it is not needed. */
#define MIN_T 3
#define MAX_FREEDOM 500
#define PRECISION 1e-6

bool student_is_rare(double t, double freedom, double chance)
{
    if (!(fabs(t) > MIN_T && freedom >= 1))
        return false;
    unsigned n = (unsigned)fmin(freedom, MAX_FREEDOM);
    double cosine_squared = n / (n + t * t), tail = 0;
    double term = sqrt(1 - cosine_squared) * (n % 2 ? M_2_PI * sqrt(cosine_squared) : 1);
    for (unsigned m = n % 2; tail < chance && term > PRECISION * chance; m += 2) {
        if (m >= n)
            tail += term;
        term *= cosine_squared * (m + 1) / (m + 2);
    }
    return tail < chance;
}
