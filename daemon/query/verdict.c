#include "daemon/query/verdict.h"

#include "daemon/query/student.h"

/* How often each test may err in one comparison. Either of the first two lets a group through, so
 * together they stay under 1%. */
#define SPREAD_CHANCE 0.002
#define PLAIN_GAP_CHANCE 0.007
#define NOISE_CHANCE 0.002

/* Fewer groups than this say too little about their own spread to go by that alone. */
#define FEW_GROUPS 50
/* Healthy hosts differ by about 1% of their mean, and hardly ever by this many times that. */
#define NATURAL_SPREAD 0.01
#define PLAIN_SPREADS 4.3
/* Moments do not show whether samples drift. With an autocorrelation r of 0.9, a mean varies as if
 * there were (1 + r) / (1 - r) = 19 times fewer samples, and a variance as if 10 times fewer. The
 * variance also comes out low, hence 20. */
#define DRIFT_OF_MEAN 20
#define DRIFT_OF_VARIANCE 10
/* That allowance for drift weighs as much as this many peers do. */
#define DRIFT_WEIGHT 6

/* A gap of up to this many units may be rounding. It is over 1 as the peers are rounded too. */
#define ROUNDING_UNITS 1.25
/* How far from a multiple of its unit a reading can be once it has been a float32. */
#define FLOAT32_SLACK 1e-4

/* Of this many groups or more, over a fifth are a population and not a fault. */
#define MANY_GROUPS 10
#define POPULATION_SHARE 5

struct trial {
    struct standing *standings;
    size_t count;
    double median;
    double min_distance;
    double reach;    /* how far any sample lies from the mean of its own group */
    double unit;     /* the unit that the samples are rounded to, or 0 */
    double rounding; /* how far apart that alone can put two means */
};

/* Groups whose means lie together: standings[begin] up to, but not, standings[end]. */
struct peers {
    size_t begin, end;
    size_t below, above; /* how many groups they leave out on each side */
    double centre;       /* the mean of their distances */
    /* The root of the distances' sum of squares around the centre. As a root, it cannot underflow
     * or overflow. */
    double root_ss;
    double m2, freedom;    /* of their samples, within the groups */
    double inverse_counts; /* the sum of 1 / count over the groups */
};

/* ---- Noise ---- */

/* The group's count and M2, scaled to the observations that it has in effect. */
static double effective_count(const struct standing *standing)
{
    return standing->group->moments.count.hi / moments_design_effect(&standing->group->moments);
}

static double effective_m2(const struct standing *standing)
{
    return standing->group->moments.m2.hi / moments_design_effect(&standing->group->moments);
}

/* Weights can add up to less than 1, but there was at least one sample. */
static double sample_count(const struct standing *standing)
{
    return fmax(effective_count(standing), 1);
}

/* The degrees of freedom of the group's variance. The second bound is for samples of small weight,
 * which have a variance with a count under 1. */
static double sample_freedom(const struct standing *standing)
{
    double count = effective_count(standing);
    return fmax(count - 1, effective_m2(standing) > 0 ? count / 2 : 0);
}

static double deviation(double m2, double freedom)
{
    return freedom > 0 ? sqrt(m2 / freedom) : 0;
}

static double peers_deviation(const struct peers *peers)
{
    return deviation(peers->m2, peers->freedom);
}

/* The furthest that any sample lies from its group's mean. A summary may lack min and max, and then
 * the root of M2 bounds that distance. */
static double measure_reach(const struct standing *standings, size_t count)
{
    double reach = 0;
    for (size_t i = 0; i < count; i++) {
        const struct moments *of = &standings[i].group->moments;
        bool known = isfinite(of->min) && isfinite(of->max);
        reach = fmax(reach,
                     known ? fmax(of->max - of->mean.hi, of->mean.hi - of->min) : sqrt(of->m2.hi));
    }
    return reach;
}

static bool is_multiple(double value, double unit)
{
    return fabs(remainder(value / unit, 1)) < FLOAT32_SLACK;
}

/* Equal hosts whose readings are rounded, as temperatures are to whole degrees, can read 45 and 46
 * for ever, unless noise of half a unit averages that out. The unit is the largest power of ten
 * under a plain gap: numbers as far apart as 7 GPUs and 8 are more likely counts than rounded. */
static void measure_rounding(struct trial *trial)
{
    double unit = pow(10, floor(log10(PLAIN_SPREADS * NATURAL_SPREAD * fabs(trial->median))));
    double m2 = 0, freedom = 0;
    for (const struct standing *at = trial->standings; at < trial->standings + trial->count; at++) {
        if (!is_multiple(at->group->moments.min, unit) ||
            !is_multiple(at->group->moments.max, unit))
            return;
        m2 += effective_m2(at);
        freedom += sample_freedom(at);
    }
    trial->unit = unit;
    trial->rounding = deviation(m2, freedom) < unit / 2 ? unit : 0;
}

/* The standard error of a group's mean, which lies `distance` from where it is expected.
 *
 * A group that met a rare stall shows that in its own variance, and one that missed the stalls of
 * the others has only the pooled variance to show. A handful of samples can all be stalls, so as
 * far as any sample reaches, the distance itself counts as noise. */
static double standard_error(const struct standing *standing, double pooled, double distance,
                             double reach)
{
    double own = deviation(effective_m2(standing), sample_freedom(standing));
    return fmax(fmax(own, pooled), fmin(fabs(distance), reach)) / sqrt(sample_count(standing));
}

static bool is_beyond_noise(const struct trial *trial, const struct peers *peers,
                            const struct standing *standing)
{
    double distance = standing->distance - peers->centre;
    double error = standard_error(standing, peers_deviation(peers), distance, trial->reach);
    return student_is_rare(distance / error, INFINITY, NOISE_CHANCE / (double)trial->count);
}

/* ---- Spread ---- */

static double peers_size(const struct peers *peers)
{
    return (double)(peers->end - peers->begin);
}

/* The harmonic mean of the peers' counts. */
static double peers_typical_count(const struct peers *peers)
{
    return peers_size(peers) / peers->inverse_counts;
}

/* Adds to the peers the group just below them, or the one just above. */
static void peers_add(struct peers *peers, const struct trial *trial, bool below)
{
    const struct standing *standing = &trial->standings[below ? --peers->begin : peers->end++];
    --*(below ? &peers->below : &peers->above);
    double size = peers_size(peers), step = standing->distance - peers->centre;
    peers->centre += step / size;
    peers->root_ss = hypot(peers->root_ss, step * sqrt((size - 1) / size));
    peers->m2 += effective_m2(standing);
    peers->freedom += sample_freedom(standing);
    peers->inverse_counts += 1 / sample_count(standing);
}

/* How far one mean lies from the peers, and the scales by which that is judged. */
struct gap {
    double size;   /* its distance from their centre, shrunk as that centre is uncertain */
    double spread; /* how far such a mean strays, by the spread of theirs */
    double drift;  /* how far it would stray if the samples drifted */
    double share;  /* its share of the comparison's chance to err */
};

static struct gap measure_gap(const struct trial *trial, const struct peers *peers, double distance,
                              double count)
{
    double size = peers_size(peers);
    double typical = peers_typical_count(peers), spread = peers->root_ss / sqrt(size - 1);
    double drift = peers_deviation(peers) * sqrt(DRIFT_OF_MEAN / fmin(count, typical));
    /* As far as drift can be the cause of the spread, a mean of fewer samples strays further. */
    spread = fmax(spread, fmin(spread * sqrt(typical / count), drift));
    /* Means of rounded samples tie too often for that to show an even cluster. */
    spread = fmax(spread, fmax(trial->rounding, trial->unit / typical) / sqrt(12));
    /* The peers were picked for lying together, which understates their spread. So the more other
     * groups they leave out on this side, the rarer a gap must be. The power is from simulation. */
    double left_out = (double)(distance < peers->centre ? peers->below : peers->above);
    double share = pow(size / (size + fmax(left_out - 1, 0)), 8) / (double)trial->count;
    return (struct gap){fabs(distance - peers->centre) / sqrt(1 + 1 / size), spread, drift, share};
}

/* Student's bound for three peers is 45 times their spread, and would miss most slow hosts. So
 * among few groups, a gap also counts if it is too large for healthy hosts, and for drift. */
static bool is_plain_gap(const struct trial *trial, const struct peers *peers, struct gap gap)
{
    double level = fabs(trial->median + peers->centre), freedom = peers_size(peers) - 1;
    double chance = PLAIN_GAP_CHANCE * gap.share;

    /* Peers that differ by over twice what even hosts do raise the bound steeply. */
    double noise = peers_deviation(peers) / sqrt(peers_typical_count(peers));
    double even = 2 * hypot(NATURAL_SPREAD * level, noise);
    double excess = fmax(gap.spread / even, 1);

    /* Peers that agree well are some evidence against drift, so the two estimates are pooled. The
     * result has Satterthwaite's degrees of freedom. */
    double total = DRIFT_WEIGHT + freedom;
    double pooled =
        hypot(gap.drift * sqrt(DRIFT_WEIGHT / total), gap.spread * sqrt(freedom / total));
    double drift_freedom = fmax(peers->freedom / DRIFT_OF_VARIANCE, 1);
    double pooled_freedom = total * total / (freedom + DRIFT_WEIGHT * DRIFT_WEIGHT / drift_freedom);

    return gap.size >= PLAIN_SPREADS * NATURAL_SPREAD * level &&
           student_is_rare(gap.size / (gap.spread * excess * excess), INFINITY, chance) &&
           student_is_rare(gap.size / pooled, pooled_freedom, chance);
}

/* Whether a mean of `count` samples at `distance` from the median is too far out to be a peer. */
static bool is_beyond_spread(const struct trial *trial, const struct peers *peers, double distance,
                             double count)
{
    if (fabs(distance - peers->centre) < ROUNDING_UNITS * trial->rounding)
        return false;
    struct gap gap = measure_gap(trial, peers, distance, count);
    return student_is_rare(gap.size / gap.spread, peers_size(peers) - 1,
                           SPREAD_CHANCE * gap.share) ||
           (trial->count < FEW_GROUPS && is_plain_gap(trial, peers, gap));
}

/* The peers among standings[begin] to standings[end - 1]. They start as the half that lies closest
 * together, and take in the nearest group until one is beyond their spread. So outliers never enter
 * the spread that judges them, and cannot hide each other. */
static struct peers find_peers(const struct trial *trial, size_t begin, size_t end)
{
    const struct standing *at = trial->standings;
    /* Only many groups can be two populations of one size. Of a few, the peers are a majority. */
    size_t count = end - begin, half = count < MANY_GROUPS ? count / 2 + 1 : (count + 1) / 2;
    size_t first = begin;
    for (size_t i = begin; i + half <= end; i++)
        if (at[i + half - 1].distance - at[i].distance <
            at[first + half - 1].distance - at[first].distance)
            first = i;
    struct peers peers = {
        .begin = first, .end = first, .below = first - begin, .above = end - first};
    while (peers.end < first + half)
        peers_add(&peers, trial, false);
    while (peers.below > 0 || peers.above > 0) {
        bool below =
            peers.above == 0 || (peers.below > 0 && peers.centre - at[peers.begin - 1].distance <
                                                        at[peers.end].distance - peers.centre);
        double nearest = at[below ? peers.begin - 1 : peers.end].distance;
        if (is_beyond_spread(trial, &peers, nearest, peers_typical_count(&peers)))
            break;
        peers_add(&peers, trial, below);
    }
    return peers;
}

/* ---- The verdict ---- */

static enum verdict judge_against(const struct trial *trial, const struct peers *peers,
                                  size_t index)
{
    const struct standing *standing = &trial->standings[index];
    if ((index >= peers->begin && index < peers->end) || !is_beyond_noise(trial, peers, standing) ||
        !is_beyond_spread(trial, peers, standing->distance, sample_count(standing)))
        return VERDICT_USUAL;
    bool slight = fabs(standing->distance - peers->centre) < trial->min_distance;
    return slight ? VERDICT_SLIGHT : VERDICT_ODD;
}

static bool is_population(const struct trial *trial, size_t size)
{
    return trial->count >= MANY_GROUPS && size * POPULATION_SHARE > trial->count;
}

/* standings[begin] to standings[end - 1] are all on one side of the peers. If enough of them lie
 * together, only a group that is unlike those too keeps its blame. Returns whether they are another
 * population, which they are not if noise explains most of them. */
static bool excuse_population(const struct trial *trial, size_t begin, size_t end)
{
    if (!is_population(trial, end - begin))
        return false;
    struct peers others = find_peers(trial, begin, end);
    size_t size = others.end - others.begin, blamed = 0;
    if (!is_population(trial, size))
        return false;
    for (size_t i = others.begin; i < others.end; i++)
        blamed += trial->standings[i].verdict != VERDICT_USUAL;
    bool distinct = 2 * blamed > size;
    for (size_t i = begin; i < end; i++)
        if (judge_against(trial, &others, i) != VERDICT_ODD)
            trial->standings[i].verdict = distinct ? VERDICT_APART : VERDICT_USUAL;
    return distinct;
}

/* If over a fifth are odd in different ways, then differing is usual here, and the spread that
 * counts is that of all groups. One example is a count of small numbers, where most hosts
 * agree exactly and the peers have no spread. */
static void excuse_scatter(const struct trial *trial)
{
    size_t odd = 0;
    for (size_t i = 0; i < trial->count; i++)
        odd += trial->standings[i].verdict == VERDICT_ODD;
    if (!is_population(trial, odd))
        return;
    struct peers all = {.above = trial->count};
    while (all.above > 0)
        peers_add(&all, trial, false);
    for (size_t i = 0; i < trial->count; i++) {
        struct standing *standing = &trial->standings[i];
        if (standing->verdict == VERDICT_ODD &&
            !is_beyond_spread(trial, &all, standing->distance, sample_count(standing)))
            standing->verdict = VERDICT_USUAL;
    }
}

unsigned verdict_judge(struct standing *standings, size_t count, double median, double min_effect)
{
    struct trial trial = {standings, count, median, min_effect * fabs(median),
                          .reach = measure_reach(standings, count)};
    measure_rounding(&trial);
    struct peers peers = find_peers(&trial, 0, count);
    for (size_t i = 0; i < count; i++) {
        standings[i].verdict = judge_against(&trial, &peers, i);
        /* The peers' centre is not quite the median, from which the minimum effect is promised. */
        if (standings[i].verdict == VERDICT_ODD && fabs(standings[i].distance) < trial.min_distance)
            standings[i].verdict = VERDICT_SLIGHT;
    }
    unsigned populations = 1;
    populations += excuse_population(&trial, 0, peers.begin);
    populations += excuse_population(&trial, peers.end, count);
    excuse_scatter(&trial);
    return populations;
}

void verdict_judge_pair(const struct standing pair[2], Welford__Difference *difference)
{
    double freedom = sample_freedom(&pair[0]) + sample_freedom(&pair[1]);
    double pooled = deviation(effective_m2(&pair[0]) + effective_m2(&pair[1]), freedom);
    double size = pair[1].distance - pair[0].distance, reach = measure_reach(pair, 2);
    double low = standard_error(&pair[0], pooled, size, reach);
    double high = standard_error(&pair[1], pooled, size, reach);
    difference->size = size;
    difference->standard_error = freedom >= 1 ? sqrt(low * low + high * high) : NAN;
    difference->beyond_noise =
        student_is_rare(size / difference->standard_error, freedom, NOISE_CHANCE);
}
