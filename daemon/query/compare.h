/* Which groups stand out, and the one-way analysis of variance.
 *
 * A score is a group mean's distance from the median of the means, in a scale that estimates their
 * standard deviation and that a few outliers cannot move: 1.4826 times the median absolute
 * deviation (MAD). If that is 0, the scale is 1.2533 times the mean absolute deviation. */
#pragma once

#include "daemon/query/groups.h"

/* They are sorted in one turn of a worker's loop. */
#define COMPARE_MAX_GROUPS 100000

struct standing {
    const struct group *group;
    double score;
    double oddness; /* the score, on the side asked for */
    bool odd;
};

/* Fills `comparison`, and one standing a group, the most unusual first. */
void compare_groups(const struct group *groups, size_t count, Welford__Compare__Direction direction,
                    struct standing *standings, Welford__Comparison *comparison);
