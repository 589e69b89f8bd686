#include "daemon/query/verdict.h"

#include "daemon/query/noise.h"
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
/* Their totals follow their loads, which differ by about 20%, and hardly ever by this factor. */
#define PLAIN_RATIO 3
/* The allowance for drift weighs as much as this many peers do. */
#define DRIFT_WEIGHT 6

/* A gap of up to this many units may be rounding. It is over 1 as the peers are rounded too. */
#define ROUNDING_UNITS 1.25
/* How far from a multiple of its unit a reading can be once it has been a float32. */
#define FLOAT32_SLACK 1e-4

/* Of this many groups or more, over a fifth are a population and not a fault. */
#define MANY_GROUPS 10
#define POPULATION_SHARE 5
/* Two totals among idle groups are alike if neither is this many times the other. */
#define ALIKE_RATIO 4

struct trial {
    struct standing *standings;
    size_t count;
    double median;
    double min_distance;
    double reach;    /* how far any observation lies from the value of its own group */
    double unit;     /* the unit that the samples are rounded to, or 0 */
    double rounding; /* how far apart that alone can put two values */
};

/* ---- Noise ---- */

static double measure_reach(const struct standing *standings, size_t count)
{
    double reach = 0;
    for (size_t i = 0; i < count; i++)
        reach = fmax(reach, standings[i].estimate->reach);
    return reach;
}

static bool is_multiple(double value, double unit)
{
    return fabs(remainder(value / unit, 1)) < FLOAT32_SLACK;
}

/* Equal hosts whose readings are rounded, as temperatures are to whole degrees, can read 45 and 46
 * for ever, unless noise of half a unit averages that out, which it does only for a mean. The
 * unit is the largest power of ten under a plain gap: numbers as far apart as 7 GPUs and 8 are more
 * likely counts than rounded. */
static void measure_rounding(struct trial *trial)
{
    double unit = pow(10, floor(log10(PLAIN_SPREADS * NATURAL_SPREAD * fabs(trial->median))));
    double m2 = 0, freedom = 0;
    for (const struct standing *at = trial->standings; at < trial->standings + trial->count; at++) {
        if (!is_multiple(at->estimate->readings[0], unit) ||
            !is_multiple(at->estimate->readings[1], unit))
            return;
        m2 += at->estimate->has_stand_in ? 0 : at->estimate->m2;
        freedom += at->estimate->freedom;
    }
    bool averages = trial->standings->estimate->kind == NOISE_OF_MEAN;
    trial->unit = unit;
    trial->rounding = !averages || deviation_of(m2, freedom) < unit / 2 ? unit : 0;
}

static bool is_beyond_noise(const struct trial *trial, const struct peers *peers,
                            const struct standing *standing)
{
    return student_is_rare(noise_score(standing, peers, trial->reach), INFINITY,
                           NOISE_CHANCE / (double)trial->count);
}

/* ---- Spread ---- */

/* How far apart rounding or the buckets of a sketch can put two values. */
static double coarseness(const struct trial *trial, const struct peers *peers)
{
    return fmax(trial->rounding, peers->resolution);
}

/* How far one value lies from the peers, and the scales by which that is judged. */
struct gap {
    double size;   /* its distance from their centre, shrunk as that centre is uncertain */
    double spread; /* how far such a value strays, by the spread of theirs */
    double drift;  /* how far it would stray if the samples drifted */
    double share;  /* its share of the comparison's chance to err */
};

static struct gap measure_gap(const struct trial *trial, const struct peers *peers, double offset,
                              double count)
{
    double size = peers_size(peers);
    double typical = peers_typical_count(peers), spread = peers_spread(peers);
    double drift = peers_deviation(peers) * sqrt(DRIFT_OF_MEAN / fmin(count, typical));
    /* As far as drift can be the cause of the spread, a mean of fewer samples strays further. */
    spread = fmax(spread, fmin(spread * sqrt(typical / count), drift));
    /* Values of rounded samples tie too often for that to show an even cluster. */
    spread = fmax(spread, fmax(coarseness(trial, peers), trial->unit / typical) / sqrt(12));
    /* The peers were picked for lying together, which understates their spread. So the more other
     * groups they leave out on this side, the rarer a gap must be. The power is from simulation. */
    double left_out = (double)(offset < 0 ? peers->below : peers->above);
    double share = pow(size / (size + fmax(left_out - 1, 0)), 8) / (double)trial->count;
    return (struct gap){fabs(offset) / sqrt(1 + 1 / size), spread, drift, share};
}

static bool is_too_large_for_healthy(const struct peers *peers, struct gap gap, double offset)
{
    double level = peers_level(peers), ratio = (level + offset) / level;
    if (peers->standings->estimate->kind == NOISE_OF_TOTAL)
        return ratio >= PLAIN_RATIO || ratio <= 1.0 / PLAIN_RATIO;
    return gap.size >= PLAIN_SPREADS * NATURAL_SPREAD * fabs(level);
}

/* Student's bound for three peers is 45 times their spread, and would miss most slow hosts. So
 * among few groups, a gap also counts if it is too large for healthy hosts, and for drift. */
static bool is_plain_gap(const struct peers *peers, struct gap gap, double offset)
{
    double level = fabs(peers_level(peers)), freedom = peers_size(peers) - 1;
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

    return is_too_large_for_healthy(peers, gap, offset) &&
           student_is_rare(gap.size / (gap.spread * excess * excess), INFINITY, chance) &&
           student_is_rare(gap.size / pooled, pooled_freedom, chance);
}

/* Whether a value of `count` observations, `offset` from the peers' centre, is too far out to be a
 * peer. */
static bool is_beyond_spread(const struct trial *trial, const struct peers *peers, double offset,
                             double count)
{
    if (fabs(offset) < ROUNDING_UNITS * coarseness(trial, peers))
        return false;
    struct gap gap = measure_gap(trial, peers, offset, count);
    return student_is_rare(gap.size / gap.spread, peers_size(peers) - 1,
                           SPREAD_CHANCE * gap.share) ||
           (trial->count < FEW_GROUPS && is_plain_gap(peers, gap, offset));
}

static bool stands_beyond_spread(const struct trial *trial, const struct peers *peers,
                                 const struct standing *standing)
{
    return is_beyond_spread(trial, peers, peers_gap(peers, standing), standing->estimate->count);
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
    struct peers peers = {at,    trial->median,          first,
                          first, .below = first - begin, .above = end - first};
    while (peers.end < first + half)
        peers_add(&peers, false);
    while (peers.below > 0 || peers.above > 0) {
        bool below =
            peers.above == 0 || (peers.below > 0 && peers.centre - at[peers.begin - 1].distance <
                                                        at[peers.end].distance - peers.centre);
        double nearest = at[below ? peers.begin - 1 : peers.end].distance;
        if (is_beyond_spread(trial, &peers, nearest - peers.centre, peers_typical_count(&peers)))
            break;
        peers_add(&peers, below);
    }
    return peers;
}

/* ---- The verdict ---- */

static enum verdict judge_against(const struct trial *trial, const struct peers *peers,
                                  size_t index)
{
    const struct standing *standing = &trial->standings[index];
    if ((index >= peers->begin && index < peers->end) || !is_beyond_noise(trial, peers, standing) ||
        !stands_beyond_spread(trial, peers, standing))
        return VERDICT_USUAL;
    bool slight = fabs(peers_gap(peers, standing)) < trial->min_distance;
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

/* Whether a group stands out among all those of `trial`, however few they are. */
static bool is_odd_among(const struct trial *trial, const struct peers *peers, size_t index)
{
    if (trial->count >= VERDICT_MIN_GROUPS)
        return judge_against(trial, peers, index) == VERDICT_ODD;
    return trial->count == 1 || fabs(trial->standings[index].distance) >
                                    ALIKE_RATIO * fabs(trial->standings[!index].distance);
}

/* Peers that are all idle may not run the program. The groups on one side of them, standings[begin]
 * to standings[end - 1], are then a population however few they are, and only one that is unlike
 * the rest keeps its blame. Returns whether any was set apart. */
static bool excuse_active(const struct trial *trial, size_t begin, size_t end)
{
    struct trial active = *trial;
    active.standings += begin;
    active.count = end - begin;
    struct peers peers = {0};
    if (active.count >= VERDICT_MIN_GROUPS)
        peers = find_peers(&active, 0, active.count);
    bool distinct = false;
    for (size_t i = 0; i < active.count; i++) {
        struct standing *standing = &active.standings[i];
        if (standing->verdict == VERDICT_USUAL)
            continue;
        if (!is_odd_among(&active, &peers, i)) {
            standing->verdict = VERDICT_APART;
            distinct = true;
        } else if (fabs(standing->distance) < fabs(peers.centre)) {
            standing->origin = peers.centre; /* it is low, though above the idle groups */
        }
    }
    return distinct;
}

/* A node with no series may not run the program, so it is never to blame. Returns whether that made
 * a population of standings[begin] to standings[end - 1]. */
static bool excuse_unseen(const struct trial *trial, size_t begin, size_t end)
{
    bool distinct = false;
    for (struct standing *at = trial->standings + begin; at < trial->standings + end; at++) {
        if (at->estimate->activity == UNSEEN && at->verdict != VERDICT_USUAL) {
            at->verdict = VERDICT_APART;
            distinct = true;
        }
    }
    return distinct;
}

/* Excuses the groups on one side of the peers, and returns whether they hold a population. */
static bool excuse_side(const struct trial *trial, const struct peers *peers, size_t begin,
                        size_t end)
{
    bool are_idle = true;
    for (size_t i = peers->begin; i < peers->end; i++)
        are_idle &= trial->standings[i].estimate->activity != ACTIVE;
    bool distinct =
        are_idle ? excuse_active(trial, begin, end) : excuse_population(trial, begin, end);
    return excuse_unseen(trial, begin, end) || distinct;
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
    struct peers all = {trial->standings, trial->median, .above = trial->count};
    while (all.above > 0)
        peers_add(&all, false);
    for (size_t i = 0; i < trial->count; i++) {
        struct standing *standing = &trial->standings[i];
        if (standing->verdict == VERDICT_ODD && !stands_beyond_spread(trial, &all, standing))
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
    populations += excuse_side(&trial, &peers, 0, peers.begin);
    populations += excuse_side(&trial, &peers, peers.end, count);
    excuse_scatter(&trial);
    return populations;
}

/* The noise score of one of two groups, with the other as its only peer. */
static double score_in_pair(const struct standing pair[2], double median, size_t index)
{
    struct peers other = {pair, median, !index, !index, .above = 1};
    peers_add(&other, false);
    return noise_score(&pair[index], &other, 0);
}

void verdict_judge_pair(const struct standing pair[2], double median,
                        Welford__Difference *difference)
{
    const struct estimate *first = pair[0].estimate, *second = pair[1].estimate;
    double freedom = first->freedom + second->freedom;
    double pooled = deviation_of(first->m2 + second->m2, freedom);
    double size = pair[1].distance - pair[0].distance;
    bool are_means = first->kind == NOISE_OF_MEAN || first->kind == NOISE_OF_SAMPLE;
    double reach = are_means ? measure_reach(pair, 2) : 0;
    double low = noise_of_mean(first, pooled, size, reach);
    double high = noise_of_mean(second, pooled, size, reach);
    difference->size = size;
    difference->standard_error = freedom >= 1 ? sqrt(low * low + high * high) : NAN;
    double score = are_means ? size / difference->standard_error
                             : fmin(score_in_pair(pair, median, 0), score_in_pair(pair, median, 1));
    difference->beyond_noise = student_is_rare(score, freedom, NOISE_CHANCE);
}
