/* How often the verdict names a group of a healthy cluster, and how often it finds a slow host.
 *
 * Each setting makes many hosts sample by sample, and deals them into clusters of each size. It
 * prints the rates that docs/questions.md gives. WELFORD_SEED picks other hosts, and WELFORD_HOSTS
 * their number. */
#include "tests/unit/query/comparing.h"

#ifdef __SANITIZE_ADDRESS__
#define DEFAULT_HOSTS 12000
#else
#define DEFAULT_HOSTS 40000
#endif

#define MAX_FALSE_RATE 0.01
/* With fewer comparisons, a rate says too little to be held to that. */
#define MIN_TRIALS 4000
#define NATURAL_SPREAD 0.01
#define SLOW 1.08

static const size_t sizes[] = {3, 4, 8, 64, 1000};
static uint64_t seed;
static size_t host_count;
static struct moments *hosts;

/* ---- Hosts ---- */

static double exact_normal(void)
{
    return sqrt(-2 * log(1 - random_unit(&seed))) * cos(2 * M_PI * random_unit(&seed));
}

/* Samples come from tables, which is much faster. The normal one has the quantiles out to 4.5
 * standard deviations. */
#define TABLE_SIZE (1 << 17)
static float normals[TABLE_SIZE], lognormals[TABLE_SIZE];

static void fill_normals(void)
{
    for (size_t i = 0; i < TABLE_SIZE; i++) {
        double share = ((double)i + 0.5) / TABLE_SIZE, z = 0;
        for (int step = 0; step < 20; step++) /* Newton's method */
            z -= (erfc(-z / M_SQRT2) / 2 - share) * sqrt(2 * M_PI) * exp(z * z / 2);
        normals[i] = (float)z;
    }
}

enum shape {
    NORMAL,   /* `level` is the coefficient of variation */
    STALLS,   /* 2% of noise, and 1 step in 500 takes `level` times as long */
    ROUNDED,  /* whole numbers near `near`, with noise of `level` before the rounding */
    FLAGS,    /* 1 with the probability `level`, else 0 */
    LOGNORMAL /* `level` is the standard deviation of the logarithm */
};

struct kind {
    enum shape shape;
    double levels[3];
    bool unequal;     /* counts run from 1 to twice the setting's, evenly in their logarithm */
    double drift;     /* the autocorrelation */
    double spread;    /* of the hosts' true means */
    double weight;    /* of each sample, as from a StatsD sample rate; 0 for none */
    double near;      /* the mean of rounded readings */
    size_t from_size; /* smaller clusters cannot tell this kind from a slow host */
};

static struct moments make_host(const struct kind *kind, double level, unsigned count, double speed)
{
    if (kind->unequal)
        count = (unsigned)pow(2 * count, random_unit(&seed));
    speed *= 1 + kind->spread * exact_normal();
    double noise = exact_normal(), fresh = sqrt(1 - kind->drift * kind->drift);
    double sum = 0, squares = 0, min = INFINITY, max = -INFINITY;
    for (unsigned i = 0; i < count; i++) {
        uint64_t bits = random_next(&seed);
        double chance = (double)(bits >> 32) * 0x1p-32;
        noise = kind->drift * noise + fresh * normals[bits % TABLE_SIZE];
        double value = kind->shape == NORMAL   ? 1 + level * noise
                       : kind->shape == STALLS ? (chance < 0.002 ? level : 1) + 0.02 * noise
                       : kind->shape == FLAGS  ? chance < level
                                               : lognormals[bits % TABLE_SIZE];
        value = kind->shape == ROUNDED ? round(kind->near * speed + level * noise) : value * speed;
        sum += value, squares += value * value;
        min = value < min ? value : min, max = value > max ? value : max;
    }
    double mean = sum / count;
    struct moments host = moments_of_summary(count, mean, fmax(squares - sum * mean, 0), min, max);
    if (kind->weight > 0)
        moments_weigh(&host, kind->weight);
    return host;
}

static void make_hosts(const struct kind *kind, double level, unsigned count)
{
    for (size_t i = 0; kind->shape == LOGNORMAL && i < TABLE_SIZE; i++)
        lognormals[i] = (float)exp(level * normals[i]);
    for (size_t i = 0; i < host_count; i++)
        hosts[i] = make_host(kind, level, count, 1);
}

/* ---- Healthy clusters ---- */

/* The share of clusters with an odd group, or with a second population that is not there. */
static double false_rate(size_t size)
{
    size_t trials = host_count / size, wrong = 0;
    for (size_t i = 0; i < trials; i++) {
        const struct outcome *outcome = compare_moments(&hosts[i * size], size, NULL);
        wrong += outcome->comparison.odd_groups > 0 || outcome->comparison.populations > 1;
    }
    return (double)wrong / (double)trials;
}

static void a_healthy_cluster_is_seldom_accused(void **state)
{
    static const unsigned counts[] = {20, 200, 1000};
    const struct kind *kind = *state;
    size_t settings = LENGTH(counts) * LENGTH(kind->levels);
    double mean[LENGTH(sizes)] = {0}, worst[LENGTH(sizes)] = {0};
    for (size_t setting = 0; setting < settings; setting++) {
        make_hosts(kind, kind->levels[setting / LENGTH(counts)], counts[setting % LENGTH(counts)]);
        for (size_t i = 0; i < LENGTH(sizes); i++) {
            double rate = false_rate(sizes[i]);
            mean[i] += rate / (double)settings;
            worst[i] = fmax(worst[i], rate);
        }
    }
    for (size_t i = 0; i < LENGTH(sizes); i++)
        print_message("%4zu groups: %.2f%% of %zu, and %.2f%% in the worst setting\n", sizes[i],
                      100 * mean[i], host_count / sizes[i] * settings, 100 * worst[i]);
    for (size_t i = 0; i < LENGTH(sizes); i++)
        if (sizes[i] >= kind->from_size)
            assert_true((host_count / sizes[i] >= MIN_TRIALS ? worst[i] : mean[i]) <=
                        MAX_FALSE_RATE);
}

/* ---- Slow hosts ---- */

/* The share of clusters in which all the slow hosts are named. */
static double found_rate(const struct kind *kind, double level, unsigned count, size_t size,
                         size_t slow)
{
    static struct moments cluster[MAX_GROUPS];
    /* Large clusters overlap in their healthy hosts, and each has slow ones of its own. */
    size_t trials = size_max(host_count / size, size_max(host_count / 100, 400)), found = 0;
    for (size_t trial = 0; trial < trials; trial++) {
        const struct moments *healthy = &hosts[trial * (host_count - size) / (trials - 1)];
        for (size_t i = 0; i < size; i++)
            cluster[i] = i < slow ? make_host(kind, level, count, SLOW) : healthy[i];
        const struct outcome *outcome = compare_moments(cluster, size, NULL);
        size_t named = 0;
        for (size_t i = 0; i < slow; i++)
            named += outcome->verdicts[i] == VERDICT_ODD;
        found += named == slow;
    }
    return (double)found / (double)trials;
}

TEST(a_host_that_is_8_percent_slow_is_named)
{
    static const struct {
        double level;
        unsigned count;
        double near;  /* unless 0, the samples are whole numbers near this, with `level` of noise */
        bool blurred; /* drift or rounding could explain much of the 8%, so no target holds */
    } settings[] = {{0.01, 30, 0, false},    {0.02, 100, 0, false}, {0.05, 500, 0, false},
                    {0.05, 200, 0, true},    {0.1, 100, 0, true},   {0.2, 100, 45, false},
                    {0.2, 100, 30.3, false}, {0.2, 100, 25, true}};
    static const struct {
        size_t size, slow;
        double least;
    } targets[] = {{4, 1, 0.9},   {8, 1, 0.99},    {16, 1, 0.99},
                   {64, 1, 0.99}, {1000, 1, 0.99}, {64, 2, 0.98}};
    bool missed = false;
    for (size_t s = 0; s < LENGTH(settings); s++) {
        double level = settings[s].level, near = settings[s].near;
        struct kind kind = {near > 0 ? ROUNDED : NORMAL, .spread = NATURAL_SPREAD, .near = near};
        make_hosts(&kind, level, settings[s].count);
        print_message("%u samples near %g that vary by %g:", settings[s].count, fmax(near, 1),
                      level);
        for (size_t t = 0; t < LENGTH(targets); t++) {
            double rate =
                found_rate(&kind, level, settings[s].count, targets[t].size, targets[t].slow);
            print_message(" %zu of %zu %.1f%%", targets[t].slow, targets[t].size, 100 * rate);
            missed |= !settings[s].blurred && rate < targets[t].least;
        }
        print_message("\n");
    }
    assert_false(missed);
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
    return getenv(name) ? strtoull(getenv(name), NULL, 10) : otherwise;
}

/* Each test starts from the seed, so it fails alone as it does among the others. */
static int set_up(void **state)
{
    (void)state;
    seed = setting("WELFORD_SEED", 1);
    return 0;
}

#define HEALTHY(title, ...)                                                                        \
    {                                                                                              \
        title, a_healthy_cluster_is_seldom_accused, set_up, NULL, &(struct kind)                   \
        {                                                                                          \
            .shape = __VA_ARGS__                                                                   \
        }                                                                                          \
    }

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        HEALTHY("normal noise", NORMAL, .levels = {0.01, 0.1, 1}),
        HEALTHY("rare stalls", STALLS, .levels = {3, 20, 1000}),
        HEALTHY("rare flags", FLAGS, .levels = {0.0002, 0.002, 0.02}),
        HEALTHY("sampled flags", FLAGS, {0.0002, 0.002, 0.02}, .weight = 100),
        HEALTHY("lognormal tails", LOGNORMAL, .levels = {0.25, 1, 2}),
        HEALTHY("unequal counts", NORMAL, {0.01, 0.1, 1}, .unequal = true),
        HEALTHY("unequal counts with stalls", STALLS, {3, 20, 1000}, .unequal = true),
        HEALTHY("drift", NORMAL, {0.02, 0.05, 0.2}, .drift = 0.9),
        HEALTHY("a natural spread", NORMAL, {0.01, 0.05, 0.2}, .spread = NATURAL_SPREAD),
        HEALTHY("readings rounded to 45", ROUNDED, {0, 0.2, 1}, .spread = NATURAL_SPREAD,
                .near = 45),
        HEALTHY("readings rounded to 30", ROUNDED, {0, 0.2, 1}, .spread = NATURAL_SPREAD,
                .near = 30.3),
        HEALTHY("readings rounded to 70", ROUNDED, {0, 0.2, 1}, .spread = NATURAL_SPREAD,
                .near = 70),
        HEALTHY("readings rounded to 150", ROUNDED, {0, 0.2, 1}, .spread = NATURAL_SPREAD,
                .near = 150),
        HEALTHY("drift and a natural spread", NORMAL, {0.02, 0.05, 0.2}, .drift = 0.9,
                .spread = NATURAL_SPREAD, .from_size = 64),
        HEALTHY("a spread of 5%", NORMAL, {0.01, 0.05, 0.2}, .spread = 0.05, .from_size = 64),
        cmocka_unit_test_setup(a_host_that_is_8_percent_slow_is_named, set_up),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    host_count = size_max(setting("WELFORD_HOSTS", DEFAULT_HOSTS), MAX_GROUPS);
    hosts = must_alloc(host_count * sizeof *hosts);
    fill_normals();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    free(hosts);
    return failed;
}
