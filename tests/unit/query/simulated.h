/* Simulated hosts, and how often the verdict accuses or finds them.
 *
 * Each setting makes many hosts sample by sample, and deals them into clusters of each size. The
 * tests print the rates that docs/questions.md gives. WELFORD_SEED picks other hosts, and
 * WELFORD_HOSTS their number. */
#pragma once

#include "tests/unit/query/comparing.h"

#define MAX_FALSE_RATE 0.01
/* With fewer comparisons, a rate says too little to be held to that. */
#define MIN_TRIALS 4000
#define NATURAL_SPREAD 0.01
#define SLOW 1.08

static uint64_t seed;
static size_t host_count;

/* ---- Hosts ---- */

static inline double exact_normal(void)
{
    return sqrt(-2 * log(1 - random_unit(&seed))) * cos(2 * M_PI * random_unit(&seed));
}

/* Samples come from tables, which is much faster. The normal one has the quantiles out to 4.5
 * standard deviations. */
#define TABLE_SIZE (1 << 17)
static float normals[TABLE_SIZE], lognormals[TABLE_SIZE];

static inline void fill_normals(void)
{
    for (size_t i = 0; i < TABLE_SIZE; i++) {
        double share = ((double)i + 0.5) / TABLE_SIZE, z = 0;
        for (int step = 0; step < 20; step++) /* Newton's method */
            z -= (erfc(-z / M_SQRT2) / 2 - share) * sqrt(2 * M_PI) * exp(z * z / 2);
        normals[i] = (float)z;
    }
}

enum shape {
    NORMAL,    /* `level` is the coefficient of variation */
    STALLS,    /* 2% of noise, and 1 step in 500 takes `level` times as long */
    ROUNDED,   /* whole numbers near `near`, with noise of `level` before the rounding */
    FLAGS,     /* 1 with the probability `level`, else 0 */
    LOGNORMAL, /* `level` is the standard deviation of the logarithm */
    MODES,     /* 2% of noise, and the share `level` of the steps take `near` times as long */
};

struct kind {
    enum shape shape;
    double levels[3];
    bool unequal;     /* counts run from 1 to twice the setting's, evenly in their logarithm */
    double drift;     /* the autocorrelation */
    double spread;    /* of the hosts' true means */
    double weight;    /* of each sample, as from a StatsD sample rate; 0 for none */
    double near;      /* the mean of rounded readings, or the slow mode */
    double stay;      /* the probability that a step keeps the mode of the last, and draws none */
    size_t from_size; /* smaller clusters cannot tell this kind from a slow host */
};

static inline void prepare_kind(const struct kind *kind, double level)
{
    for (size_t i = 0; kind->shape == LOGNORMAL && i < TABLE_SIZE; i++)
        lognormals[i] = (float)exp(level * normals[i]);
}

#define MAX_SAMPLES 20000
static double samples[MAX_SAMPLES]; /* of the host that was made last */
static unsigned sample_count;

static inline struct moments make_host(const struct kind *kind, double level, unsigned count,
                                       double speed)
{
    if (kind->unequal)
        count = (unsigned)pow(2 * count, random_unit(&seed));
    speed *= 1 + kind->spread * exact_normal();
    double noise = exact_normal(), fresh = sqrt(1 - kind->drift * kind->drift);
    double sum = 0, squares = 0, min = INFINITY, max = -INFINITY, chance = 0;
    for (unsigned i = 0; i < count; i++) {
        uint64_t bits = random_next(&seed);
        if (i == 0 || kind->stay == 0 || random_unit(&seed) >= kind->stay)
            chance = (double)(bits >> 32) * 0x1p-32;
        noise = kind->drift * noise + fresh * normals[bits % TABLE_SIZE];
        double value = kind->shape == NORMAL   ? 1 + level * noise
                       : kind->shape == STALLS ? (chance < 0.002 ? level : 1) + 0.02 * noise
                       : kind->shape == MODES  ? (chance < level ? kind->near : 1) + 0.02 * noise
                       : kind->shape == FLAGS  ? chance < level
                       : kind->drift > 0       ? exp(level * noise)
                                               : lognormals[bits % TABLE_SIZE];
        value = kind->shape == ROUNDED ? round(kind->near * speed + level * noise) : value * speed;
        sum += value, squares += value * value;
        min = value < min ? value : min, max = value > max ? value : max;
        samples[i] = value;
    }
    sample_count = count;
    double mean = sum / count;
    struct moments host = moments_of_summary(count, mean, fmax(squares - sum * mean, 0), min, max);
    host.last = samples[count - 1];
    if (kind->weight > 0)
        moments_weigh(&host, kind->weight);
    return host;
}

/* ---- Rates ---- */

static const size_t sizes[] = {3, 4, 8, 64, 1000};

/* How often healthy clusters of each size were accused, over several settings. */
struct false_rates {
    size_t settings;
    double sum[LENGTH(sizes)], worst[LENGTH(sizes)];
};

/* A healthy cluster is accused if it has an odd group, or a second population that is not there.
 * Hosts without the program are one. But a host that runs it alone cannot be told from a host that
 * alone has errors. */
static inline bool is_accused(const struct estimate *cluster, size_t size)
{
    size_t unseen = 0;
    for (size_t i = 0; i < size; i++)
        unseen += cluster[i].activity == UNSEEN;
    const Welford__Comparison *comparison = &compare_estimates(cluster, size, NULL)->comparison;
    return unseen < size - 1 &&
           (comparison->odd_groups > 0 || (comparison->populations > 1 && unseen == 0));
}

/* Deals `host_count` hosts into clusters of each size. */
static inline void count_accusations(struct false_rates *rates, const struct estimate *hosts)
{
    rates->settings++;
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        size_t trials = host_count / sizes[i], wrong = 0;
        for (size_t trial = 0; trial < trials; trial++)
            wrong += is_accused(&hosts[trial * sizes[i]], sizes[i]);
        rates->sum[i] += (double)wrong / (double)trials;
        rates->worst[i] = fmax(rates->worst[i], (double)wrong / (double)trials);
    }
}

/* Prints the rates of each statistic, and fails unless all keep the promise. */
static inline void assert_seldom_accused(const struct false_rates *rates, const char *const *names,
                                         size_t count, size_t from_size)
{
    bool kept = true;
    for (size_t s = 0; s < count; s++) {
        print_message("%-10s", names[s]);
        for (size_t i = 0; i < LENGTH(sizes); i++) {
            double mean = rates[s].sum[i] / (double)rates[s].settings, worst = rates[s].worst[i];
            print_message(" | %zu: %.2f%%, worst %.2f%%", sizes[i], 100 * mean, 100 * worst);
            kept &= sizes[i] < from_size ||
                    (host_count / sizes[i] >= MIN_TRIALS ? worst : mean) <= MAX_FALSE_RATE;
        }
        print_message("\n");
    }
    assert_true(kept);
}

/* The share of clusters in which the first `slow` hosts are all named. `make_slow` makes those, and
 * the others are from `hosts`. */
static inline double found_rate(const struct estimate *hosts, size_t size, size_t slow,
                                struct estimate (*make_slow)(const void *), const void *fault)
{
    static struct estimate cluster[MAX_GROUPS];
    /* Large clusters overlap in their healthy hosts, and each has slow ones of its own. */
    size_t trials = size_max(host_count / size, size_max(host_count / 100, 400)), found = 0;
    for (size_t trial = 0; trial < trials; trial++) {
        const struct estimate *healthy = &hosts[trial * (host_count - size) / (trials - 1)];
        for (size_t i = 0; i < size; i++)
            cluster[i] = i < slow ? make_slow(fault) : healthy[i];
        const struct outcome *outcome = compare_estimates(cluster, size, NULL);
        size_t named = 0;
        for (size_t i = 0; i < slow; i++)
            named += outcome->verdicts[i] == VERDICT_ODD;
        found += named == slow;
    }
    return (double)found / (double)trials;
}

/* ---- Running ---- */

static inline uint64_t setting(const char *name, uint64_t otherwise)
{
    return getenv(name) ? strtoull(getenv(name), NULL, 10) : otherwise;
}

/* Each test starts from the seed, so it fails alone as it does among the others. */
static inline int set_up(void **state)
{
    (void)state;
    seed = setting("WELFORD_SEED", 1);
    return 0;
}

/* An argument picks tests by a pattern. */
static inline void prepare_tests(int argc, char **argv, size_t default_hosts)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    host_count = size_max(setting("WELFORD_HOSTS", default_hosts), MAX_GROUPS);
    fill_normals();
}

/* A test that gets its kind of host as its state. */
#define KIND_TEST(test, type, title, ...)                                                          \
    {                                                                                              \
        title, test, set_up, NULL, &(type)                                                         \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
