/* A comparison of groups: their scores, the one-way analysis of variance, and verdict.h's verdict.
 *
 * A score is a group's distance from the median of the values, in a scale that estimates their
 * standard deviation and that a few outliers cannot move: 1.4826 times the median absolute
 * deviation (MAD). If that is 0, the scale is 1.2533 times the mean absolute deviation. */
#pragma once

#include "daemon/query/groups.h"
#include "daemon/query/verdict.h"

/* The groups are sorted in one turn of a worker's loop, so their number is bounded. */
#define COMPARE_MAX_GROUPS 100000

/* Each standing comes with its group and its estimate, all of one statistic, and is otherwise zero.
 * Fills them and `comparison`, and sorts them: the odd ones first, and then the highest score on
 * the side asked for. What `comparison` points to lives in `arena`. */
void compare_groups(struct standing *standings, size_t count, const Welford__Compare *options,
                    Welford__Comparison *comparison, struct arena *arena);
