/* How often the verdict on means names a group of a healthy cluster, and how often it finds a slow
 * host. */
#include "tests/unit/query/simulated.h"

#ifdef __SANITIZE_ADDRESS__
#define DEFAULT_HOSTS 12000
#else
#define DEFAULT_HOSTS 40000
#endif

static struct estimate *hosts;

static struct estimate make_mean(const struct kind *kind, double level, unsigned count,
                                 double speed)
{
    struct moments moments = make_host(kind, level, count, speed);
    return estimate_host((struct statistic){.kind = STATISTIC_MEAN}, &moments, NO_SKETCH, 1, NULL);
}

static void make_hosts(const struct kind *kind, double level, unsigned count)
{
    prepare_kind(kind, level);
    for (size_t i = 0; i < host_count; i++)
        hosts[i] = make_mean(kind, level, count, 1);
}

/* ---- Healthy clusters ---- */

static void a_healthy_cluster_is_seldom_accused(void **state)
{
    static const unsigned counts[] = {20, 200, 1000};
    const struct kind *kind = *state;
    struct false_rates rates = {0};
    for (size_t setting = 0; setting < LENGTH(counts) * LENGTH(kind->levels); setting++) {
        make_hosts(kind, kind->levels[setting / LENGTH(counts)], counts[setting % LENGTH(counts)]);
        count_accusations(&rates, hosts);
    }
    assert_seldom_accused(&rates, &(const char *){"mean"}, 1, kind->from_size);
}

/* ---- Slow hosts ---- */

struct fault {
    const struct kind *kind;
    double level;
    unsigned count;
};

static struct estimate make_slow(const void *state)
{
    const struct fault *fault = state;
    return make_mean(fault->kind, fault->level, fault->count, SLOW);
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
            struct fault fault = {&kind, level, settings[s].count};
            double rate = found_rate(hosts, targets[t].size, targets[t].slow, make_slow, &fault);
            print_message(" %zu of %zu %.1f%%", targets[t].slow, targets[t].size, 100 * rate);
            missed |= !settings[s].blurred && rate < targets[t].least;
        }
        print_message("\n");
    }
    assert_false(missed);
}

#define HEALTHY(title, ...)                                                                        \
    KIND_TEST(a_healthy_cluster_is_seldom_accused, struct kind, title, .shape = __VA_ARGS__)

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
    prepare_tests(argc, argv, DEFAULT_HOSTS);
    hosts = must_alloc(host_count * sizeof *hosts);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    free(hosts);
    return failed;
}
