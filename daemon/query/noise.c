#include "daemon/query/noise.h"

#include "daemon/base/alloc.h"

/* A total does not show whether its increments came one by one, so bursts of about this many are
 * taken for chance. */
#define BURST 20
/* So few peers cannot show whether increments come in bursts. More of them increasingly can. */
#define BURST_PEERS 2

/* The peers whose ladders are read for one group. The bound keeps a comparison's time linear. */
#define MAX_LADDERS 64
/* For a quantile, the allowance for drift weighs as much as this many peers do. */
#define DRIFT_PEERS 0.8
/* Bunching that this many peers show counts twice, since so few can understate it. */
#define FEW_PEERS 20
/* The furthest groups on a side are left out of what is usual, lest they hide each other: this
 * many, or one in this many. */
#define MIN_SUSPECTS 2
#define SUSPECT_SHARE 20
/* Beyond drift, the cause is the spread between the groups, which has a test of its own. */
#define MAX_BUNCHING (1.25 * DRIFT_OF_MEAN)
/* A few peers can all have missed the runs that healthy hosts meet. So bunching is at least this
 * over their number, counted as no fewer than five. The figure is from simulation. */
#define UNSEEN_BUNCHING 70
/* The continuity correction of a share, in observations. It is from simulation. */
#define CONTINUITY 0.6

/* Values that chance moves in jumps have a longer tail than normal ones. Bernstein's bound puts z
 * at a gap of z deviations and z^2 / 2 jumps, and this solves that for z. */
static double score_with_jumps(double gap, double deviation, double jump)
{
    return 2 * fabs(gap) / (deviation + sqrt(deviation * deviation + 2 * jump * fabs(gap)));
}

/* Values whose spread is a large share of their level are skewed away from 0, as by jumps of the
 * size that this returns. The factor is from simulations of lognormal tails. */
static double skew_of(const struct peers *peers, double gap)
{
    double level = peers_level(peers), spread = peers_spread(peers);
    return gap * level >= 0 && spread > 0 ? 3 * spread * spread / fmax(fabs(level), spread) : 0;
}

/* ---- Means ---- */

/* A group that met a rare stall shows that in its own variance, and one that missed the stalls of
 * the others has only the pooled variance to show. A handful of samples can all be stalls, so as
 * far as any sample reaches, the gap itself counts as noise. */
double noise_of_mean(const struct estimate *estimate, double pooled, double gap, double reach)
{
    double own = deviation_of(estimate->m2, estimate->freedom);
    return fmax(fmax(own, pooled), fmin(fabs(gap), reach)) / sqrt(estimate->count);
}

/* ---- Totals ---- */

/* The size of an increment that chance could bring this group. Its own increments tell that, unless
 * they are far larger than any of the peers': a sender may have added up 5,000 errors to one. */
static double usual_increment(const struct estimate *estimate, const struct peers *peers)
{
    double most = peers->most_increment, variety = most / peers->least_increment;
    double plausible = peers->incremented > 1 ? most * variety * variety : INFINITY;
    return estimate->increment > 0 ? fmin(estimate->increment, plausible) : most;
}

static double score_total(const struct standing *standing, const struct peers *peers, double gap)
{
    const struct estimate *estimate = standing->estimate;
    double size = peers_size(peers), spread = peers_spread(peers);
    bool is_lower = gap * peers_level(peers) < 0; /* which no burst can make it */
    double bursts = 1 + 2 * BURST * BURST_PEERS / fmax(size - 1, BURST_PEERS);
    double longer = is_lower ? 1 : fmax(peers_presence_ratio(peers, standing), 1);
    double scale = longer * sqrt(1 + 1 / size);
    double deviation =
        fmax(scale * fmax(spread, sqrt(bursts) * peers_deviation(peers)), estimate->unevenness);
    double burst = (BURST + estimate->weight - 1) * usual_increment(estimate, peers);
    return score_with_jumps(gap, deviation, is_lower ? 0 : fmax(burst, skew_of(peers, gap)));
}

/* ---- Quantiles ---- */

/* The usual groups' samples that lie beyond a limit. */
struct tail {
    double count, share;
    double bunching; /* the factor by which a share varies more than one of independent samples */
};

/* The peers were picked for their values, and may be just the groups that met no run of stalls. So
 * the groups on that side of them count too, but for a few suspects. */
static struct tail measure_tail(const struct peers *peers, double limit, int side)
{
    size_t size = peers->end - peers->begin, outside = side > 0 ? peers->above : peers->below;
    size_t suspects = size_max((size + peers->below + peers->above) / SUSPECT_SHARE, MIN_SUSPECTS);
    size_t others = outside - size_min(outside, suspects);
    const struct standing *first = peers->standings + peers->begin - (side > 0 ? 0 : others);
    size += others;
    size_t read = size_min(size, MAX_LADDERS);
    double count = 0, beyond = 0, squares = 0;
    for (size_t i = 0; i < read; i++) {
        const struct estimate *peer = first[(2 * i + 1) * size / (2 * read)].estimate;
        double share = estimate_share_beyond(peer, limit, side).most;
        count += peer->count;
        beyond += peer->count * share;
        squares += peer->count * share * share;
    }
    double share = beyond / count, variance = share * (1 - share), freedom = (double)read - 1;
    /* Pearson's chi-squared, which is about `freedom` for independent samples. */
    double pearson = variance > 0 ? (squares - beyond * share) / variance : 0;
    double excess = fmax(pearson - freedom, 0) * (1 + FEW_PEERS / fmax(freedom, 1));
    double bunching = (freedom + excess + DRIFT_PEERS * DRIFT_OF_MEAN) / (freedom + DRIFT_PEERS);
    bunching = fmax(bunching, UNSEEN_BUNCHING / fmax((double)read, 5));
    return (struct tail){count, share, fmin(bunching, MAX_BUNCHING)};
}

/* The arcsine of the root of a share has the same noise whatever the share. Three halvings of the
 * angle bring it within 0.2% of its sine, and take only roots, so every machine agrees. */
static double angle_of(double share)
{
    double sine = sqrt(share), cosine = sqrt(1 - share);
    for (int i = 0; i < 3; i++) {
        cosine = sqrt((1 + cosine) / 2);
        sine /= 2 * cosine;
    }
    return 8 * sine;
}

/* Counts samples, and so holds for any distribution. It compares the group's share of samples
 * beyond a limit with the peers' share. The limit lies halfway from the nearest peer to the group.
 * The angle overrates a share near 1, where the plain binomial score is the lower. */
static double score_rank(const struct standing *standing, const struct peers *peers, double gap)
{
    const struct estimate *estimate = standing->estimate;
    int side = gap > 0 ? 1 : -1;
    const struct estimate *nearest =
        peers->standings[side > 0 ? peers->end - 1 : peers->begin].estimate;
    double limit = (nearest->value.hi + estimate->value.hi) / 2;
    double share = estimate_share_beyond(estimate, limit, side).least;
    struct tail tail = measure_tail(peers, limit, side);
    share /= 1 + CONTINUITY * tail.bunching / estimate->count;
    if (share <= tail.share)
        return 0;
    double difference = fmin(2 * (angle_of(share) - angle_of(tail.share)),
                             (share - tail.share) / sqrt(tail.share * (1 - tail.share)));
    return difference / sqrt(tail.bunching * (1 / estimate->count + 1 / tail.count));
}

double noise_score(const struct standing *standing, const struct peers *peers, double reach)
{
    const struct estimate *estimate = standing->estimate;
    double gap = peers_gap(peers, standing);
    if (fabs(gap) <= fmax(estimate->resolution, peers->resolution))
        return 0;
    if (estimate->kind == NOISE_OF_TOTAL)
        return score_total(standing, peers, gap);
    double score = estimate->kind == NOISE_OF_RANK
                       ? score_rank(standing, peers, gap)
                       : fabs(gap) / noise_of_mean(estimate, peers_deviation(peers), gap, reach);
    if (estimate->kind == NOISE_OF_MEAN)
        return score;
    /* A quantile or a last is one sample, and no averaging has made it less skewed. */
    score = fmin(score, score_with_jumps(gap, peers_spread(peers), skew_of(peers, gap)));
    return fmin(score, estimate->max_score);
}
