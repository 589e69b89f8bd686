/* The tail of Student's t distribution. */
#pragma once

#include <stdbool.h>

/* Whether a |t| this large has a probability under `chance`, which is at most 0.0027: three
 * standard deviations. The degrees of `freedom` are rounded down, and to at most 500. With fewer
 * than 1, the answer is false. */
bool student_is_rare(double t, double freedom, double chance);
