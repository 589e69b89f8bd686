/* The groups of a comparison whose values lie together, and what their estimates tell together. */
#pragma once

#include "daemon/query/estimate.h"

/* In rising order of blame. */
enum verdict {
    VERDICT_USUAL,
    VERDICT_APART,  /* it belongs to another population */
    VERDICT_SLIGHT, /* it would be odd, but for the minimum effect */
    VERDICT_ODD,
};

/* How one group stands among the others in a comparison. */
struct standing {
    const struct group *group;
    const struct estimate *estimate;
    double distance; /* of its value from the median of the values */
    double origin;   /* the distance from which its score counts: 0 for most */
    double score;
    double oddness; /* the score, on the side asked for */
    enum verdict verdict;
};

/* standings[begin] up to, but not, standings[end], which are sorted by distance. */
struct peers {
    const struct standing *standings;
    double median; /* from which the distances count */
    size_t begin, end;
    size_t below, above; /* how many groups they leave out on each side */
    double centre;       /* the mean of their distances */
    /* The root of the distances' sum of squares around the centre. As a root, it cannot underflow
     * or overflow. */
    double root_ss;
    double m2, freedom;                     /* of their observations, within the groups */
    double inverse_counts;                  /* the sum of 1 / count over the groups */
    double presence;                        /* the sum of theirs */
    double resolution;                      /* the coarsest */
    size_t incremented;                     /* how many are totals that had increments */
    double least_increment, most_increment; /* among those */
};

/* Adds to the peers the group just below them, or the one just above. */
void peers_add(struct peers *peers, bool below);

/* The part of a group's distance from the peers' centre that is not explained by its having been
 * there for more or less of the span than they were. */
double peers_gap(const struct peers *peers, const struct standing *standing);

static inline double deviation_of(double m2, double freedom)
{
    return freedom > 0 ? sqrt(m2 / freedom) : 0;
}

static inline double peers_size(const struct peers *peers)
{
    return (double)(peers->end - peers->begin);
}

static inline double peers_level(const struct peers *peers)
{
    return peers->median + peers->centre;
}

/* The standard deviation of one observation. */
static inline double peers_deviation(const struct peers *peers)
{
    return deviation_of(peers->m2, peers->freedom);
}

/* The standard deviation of their values. */
static inline double peers_spread(const struct peers *peers)
{
    return peers_size(peers) > 1 ? peers->root_ss / sqrt(peers_size(peers) - 1) : 0;
}

/* The harmonic mean of the peers' counts. */
static inline double peers_typical_count(const struct peers *peers)
{
    return peers_size(peers) / peers->inverse_counts;
}

/* How many times as long as the peers the group was there. */
static inline double peers_presence_ratio(const struct peers *peers,
                                          const struct standing *standing)
{
    return standing->estimate->presence * peers_size(peers) / peers->presence;
}
