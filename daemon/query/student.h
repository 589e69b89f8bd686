/* The tail of Student's t distribution. */
#pragma once

#include <stdbool.h>

/* Whether a |t| this large has a probability under `chance`, which is at most 0.0027: three
 * standard deviations. `freedom` is rounded down, and to at most 500. Under 1 it proves nothing. */
bool student_is_rare(double t, double freedom, double chance);
