/* Measures how well noise alone explains a group's distance from its peers. */
#pragma once

#include "daemon/query/peers.h"

/* Moments do not show whether samples drift. With an autocorrelation r of 0.9, a mean varies as if
 * there were (1 + r) / (1 - r) = 19 times fewer samples, and a variance as if 10 times fewer. The
 * variance also comes out low, hence 20. */
#define DRIFT_OF_MEAN 20
#define DRIFT_OF_VARIANCE 10

/* The standard error of a mean that lies `gap` from where it is expected. `pooled` is the standard
 * deviation of the other groups' observations, and `reach` the furthest of any group. */
double noise_of_mean(const struct estimate *estimate, double pooled, double gap, double reach);

/* The distance of a group that is not among the peers, in standard deviations of a normal
 * distribution: noise takes a group as far as this about as seldom as that, or more seldom. */
double noise_score(const struct standing *standing, const struct peers *peers, double reach);
