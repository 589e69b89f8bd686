/* Turns a group's samples into one estimate: the value of a statistic, and what is known of its
 * noise. An estimate holds all that the verdict needs, so the samples' sketch may be freed. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/stats/moments.h"
#include "proto/statistic.h"

enum activity {
    ACTIVE,
    IDLE,   /* the group's series had no samples in the span */
    UNSEEN, /* it has no series at all, and may not run the program */
};

/* What a group's series tell one by one, which their combined moments do not. All zero is none. */
struct parts {
    size_t count;
    double presence;        /* the sum of the shares of the span in which each could have samples */
    double variance, reach; /* the sums of their own */
};

void parts_add(struct parts *parts, const struct moments *series, double presence);

struct evidence {
    const struct moments *moments;
    struct text sketch;
    double last_sum;
    double seconds; /* of the span */
    bool is_gauge;  /* a reading is then a state, which holds until the next one */
    struct parts parts;
    double stand_in; /* for M2, if that is unknown */
};

/* Where an estimate's noise comes from. noise.c has a test for each. */
enum noise_kind {
    NOISE_OF_MEAN,   /* the scatter of the observations that it averages */
    NOISE_OF_SAMPLE, /* the same, of a single sample such as the last */
    NOISE_OF_TOTAL,  /* how many increments there were, and how large */
    NOISE_OF_RANK,   /* how many samples fell on each side of a quantile */
};

/* A ladder is a group's quantiles at ranks around the one that is compared, from its lowest sample
 * to its highest. */
#define LADDER_RUNGS 33
struct ladder {
    double quantile;
    double values[LADDER_RUNGS];
};

struct estimate {
    struct two_double value;
    enum noise_kind kind;
    enum activity activity;

    /* The value varies about as a mean of `count` observations with this M2 does. */
    double count, m2, freedom;
    bool has_stand_in; /* so that the true M2 may be far less */
    double reach;      /* how far one observation can lie from the value */
    /* Of a quantile or a single sample: the highest noise score that so few samples can show. */
    double max_score;

    double readings[2]; /* two samples, which show whether values are rounded; or NaN */
    double resolution;  /* the width of the sketch's bucket at the value, or 0 */
    double presence;    /* the share of the span over which a total could grow; else 1 */

    /* Of a total, in its unit. */
    double increment;  /* the root mean square of the increments, without their weights */
    double weight;     /* of an increment */
    double unevenness; /* the noise that comes of their differing in size */

    const struct ladder *ladder; /* of a quantile */
};

/* Whether it is a variance or the like. Those have no estimate: their noise takes a fourth
 * moment. */
bool statistic_is_spread(struct statistic statistic);

/* Whether the statistic grows with the span, so that a series with no sample has a 0. */
bool statistic_is_total(struct statistic statistic);

/* Returns false if the group has no such statistic. A quantile needs a sketch of every sample: a
 * part may be from another time than the other groups' samples. Its ladder lives in `arena`. */
bool estimate_make(struct estimate *estimate, struct statistic statistic,
                   const struct evidence *evidence, struct arena *arena);

/* Bounds the share of a quantile's samples that lie beyond `limit`: above it if `side` is 1, and
 * below it if that is -1. */
struct share_bounds {
    double least, most;
};
struct share_bounds estimate_share_beyond(const struct estimate *estimate, double limit, int side);
