/* Decides which groups of a comparison are odd. People drain a host on this verdict, so it may name
 * a group in at most one of 100 comparisons of a healthy cluster.
 * The tests of rates in tests/unit/query/ measure that.
 *
 * The groups whose values lie together are the peers. A group outside them is odd if it is beyond
 * their spread, beyond its own noise, and at least the minimum effect away. Each bound is for one
 * comparison as a whole, so it grows with the number of groups. */
#pragma once

#include "daemon/query/peers.h"

#define VERDICT_MIN_GROUPS 3

/* Sets each verdict, on both sides. `standings` is sorted by distance, and has VERDICT_MIN_GROUPS
 * or more. `min_effect` is a share of `median`. Returns the number of populations, from 1 to 3. */
unsigned verdict_judge(struct standing *standings, size_t count, double median, double min_effect);

/* For two groups, sorted by distance: how far apart they are, and whether noise explains it. */
void verdict_judge_pair(const struct standing pair[2], double median,
                        Welford__Difference *difference);
