/* How often the verdict errs on quantiles and on single samples. */
#include "daemon/stats/counter.h"
#include "tests/unit/query/simulated.h"

#ifdef __SANITIZE_ADDRESS__
#define DEFAULT_HOSTS 1000
#else
#define DEFAULT_HOSTS 3000
#endif

static const char *const names[] = {"p1", "p50", "p90", "p99", "last", "min", "max"};
static struct estimate *hosts[LENGTH(names)];
static struct arena arena;
static struct counter counter;

static struct sketch sketch_samples(double weight)
{
    counter_begin(&counter, fold_choose("auto"), (struct sketch){0}, weight > 0 ? weight : 1);
    counter_add_f64(&counter, samples, sample_count);
    return counter_end(&counter);
}

/* Makes the estimates of `count` statistics for each host. */
static void make_hosts(const struct kind *kind, double level, unsigned samples_each,
                       const char *const *wanted, size_t count)
{
    struct statistic statistics[LENGTH(names)];
    for (size_t s = 0; s < count; s++)
        statistics[s] = statistic_named(wanted[s]);
    arena_reset(&arena);
    prepare_kind(kind, level);
    for (size_t i = 0; i < host_count; i++) {
        struct moments moments = make_host(kind, level, samples_each, 1);
        struct sketch sketch = sketch_samples(kind->weight);
        for (size_t s = 0; s < count; s++)
            hosts[s][i] = estimate_host(statistics[s], &moments, sketch_view(&sketch), 1, &arena);
        sketch_free(&sketch);
    }
    assert_true(isfinite(hosts[0][0].value.hi));
}

/* ---- Healthy clusters ---- */

struct healthy {
    struct kind kind;
    unsigned counts[3];
};

static void a_healthy_cluster_is_seldom_accused(void **state)
{
    const struct healthy *healthy = *state;
    const struct kind *kind = &healthy->kind;
    struct false_rates rates[LENGTH(names)] = {0};
    for (size_t level = 0; level < LENGTH(kind->levels); level++) {
        for (size_t i = 0; i < LENGTH(healthy->counts) && healthy->counts[i] > 0; i++) {
            make_hosts(kind, kind->levels[level], healthy->counts[i], names, LENGTH(names));
            for (size_t s = 0; s < LENGTH(names); s++)
                count_accusations(&rates[s], hosts[s]);
        }
    }
    assert_seldom_accused(rates, names, LENGTH(names), kind->from_size);
}

/* A host has eight series here. */
static void healthy_sums_of_lasts_are_seldom_accused(void **state)
{
    static const unsigned counts[] = {1, 5, 50};
    static const char *const name = "last_sum";
    const struct kind *kind = *state;
    struct false_rates rates = {0};
    for (size_t setting = 0; setting < LENGTH(counts) * LENGTH(kind->levels); setting++) {
        double level = kind->levels[setting / LENGTH(counts)];
        prepare_kind(kind, level);
        for (size_t i = 0; i < host_count; i++) {
            struct moments all = MOMENTS_EMPTY;
            struct evidence evidence = {&all, .sketch = NO_SKETCH};
            while (evidence.parts.count < 8) {
                struct moments series = make_host(kind, level, counts[setting % LENGTH(counts)], 1);
                moments_combine(&all, &series);
                parts_add(&evidence.parts, &series, 1);
                evidence.last_sum += series.last;
            }
            assert_true(estimate_make(&hosts[0][i], STATISTIC(LAST_SUM), &evidence, NULL));
        }
        count_accusations(&rates, hosts[0]);
    }
    assert_seldom_accused(&rates, &name, 1, 0);
}

/* ---- Faulty hosts ---- */

/* Among hosts with 2% of noise, in which 1 step in 500 takes 20 times as long. */
struct fault {
    const char *statistic;
    unsigned count;
    double speed;      /* of all its steps */
    double share, lag; /* this share of its steps takes `lag` times as long as the others */
    double least;      /* how often it must be found among 64 hosts */
};

static const struct kind stalling = {STALLS, .spread = NATURAL_SPREAD};
#define STALL 20

static struct estimate make_faulty(const void *state)
{
    const struct fault *fault = state;
    make_host(&stalling, STALL, fault->count, fault->speed);
    struct moments moments = MOMENTS_EMPTY;
    for (unsigned i = 0; i < sample_count; i++) {
        samples[i] *= random_unit(&seed) < fault->share ? fault->lag : 1;
        struct moments sample = moments_of_sample(samples[i], 1);
        moments_combine(&moments, &sample);
    }
    struct sketch sketch = sketch_samples(1);
    struct estimate estimate =
        estimate_host(statistic_named(fault->statistic), &moments, sketch_view(&sketch), 1, &arena);
    sketch_free(&sketch);
    return estimate;
}

static void a_faulty_host_is_named(void **state)
{
    static const size_t cluster_sizes[] = {4, 8, 16, 64, 1000};
    const struct fault *fault = *state;
    make_hosts(&stalling, STALL, fault->count, &fault->statistic, 1);
    bool found = true;
    for (const size_t *size = cluster_sizes; size < cluster_sizes + LENGTH(cluster_sizes); size++) {
        double rate = found_rate(hosts[0], *size, 1, make_faulty, fault);
        print_message(" %zu: %.1f%%", *size, 100 * rate);
        found &= *size != 64 || rate >= fault->least;
    }
    print_message(", both of two in 64: %.1f%%\n",
                  100 * found_rate(hosts[0], 64, 2, make_faulty, fault));
    assert_true(found);
}

#define COUNTED(title, ...)                                                                        \
    KIND_TEST(a_healthy_cluster_is_seldom_accused, struct healthy, title, .kind = __VA_ARGS__)
#define HEALTHY(title, ...) COUNTED(title, {.shape = __VA_ARGS__}, .counts = {5, 50, 1000})
#define SUMMED(title, ...)                                                                         \
    KIND_TEST(healthy_sums_of_lasts_are_seldom_accused, struct kind, "sums of " title,             \
              .shape = __VA_ARGS__)
#define FAULTY(title, ...)                                                                         \
    KIND_TEST(a_faulty_host_is_named, struct fault, "finds " title, .statistic = __VA_ARGS__)
/* The speed of the other steps that leaves the mean as it was. */
#define TAIL(share, lag) 1 / (1 + (share) * ((lag)-1)), share, lag

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        HEALTHY("normal noise", NORMAL, .levels = {0.01, 0.1, 1}),
        HEALTHY("lognormal tails", LOGNORMAL, .levels = {0.25, 1, 2}),
        HEALTHY("two modes", MODES, {0.45, 0.5, 0.9}, .near = 2),
        COUNTED("two modes in runs", {MODES, {0.1, 0.3, 0.5}, .near = 2, .stay = 0.9},
                .counts = {50, 200, 1000}),
        HEALTHY("stalls", MODES, {0.002, 0.01, 0.013}, .near = 20),
        HEALTHY("sampled stalls", MODES, {0.002, 0.01, 0.1}, .near = 20, .weight = 100),
        HEALTHY("unequal counts", LOGNORMAL, {0.02, 0.25, 2}, .unequal = true),
        HEALTHY("unequal counts with stalls", MODES, {0.002, 0.01, 0.5}, true, .near = 20),
        COUNTED("one or two samples", {MODES, {0.01, 0.1, 0.5}, .near = 20}, .counts = {1, 2}),
        HEALTHY("drift", NORMAL, {0.02, 0.05, 0.2}, .drift = 0.9),
        HEALTHY("drifting tails", LOGNORMAL, {0.25, 0.5, 1}, .drift = 0.9),
        HEALTHY("a natural spread", NORMAL, {0.001, 0.02, 0.2}, .spread = NATURAL_SPREAD),
        HEALTHY("readings rounded to 45", ROUNDED, {0, 0.2, 1}, .spread = NATURAL_SPREAD,
                .near = 45),
        HEALTHY("readings rounded to 3 or 4", ROUNDED, {0.2, 0.5, 1}, .spread = NATURAL_SPREAD,
                .near = 3.45),
        HEALTHY("a spread of 5%", NORMAL, {0.01, 0.05, 0.2}, .spread = 0.05, .from_size = 64),
        SUMMED("stalls", MODES, .levels = {0.002, 0.02, 0.5}, .near = 20),
        SUMMED("drifting tails", LOGNORMAL, {0.02, 0.5, 2}, .drift = 0.9, .spread = NATURAL_SPREAD),
        FAULTY("8% slow in 100 samples", "p50", 100, SLOW, .least = 0.99),
        FAULTY("8% slow in 600 samples", "p50", 600, SLOW, .least = 0.99),
        FAULTY("a tail of 5% in 600 samples", "p99", 600, TAIL(0.05, 3), 0.99),
        FAULTY("a tail of 5% in 1000 samples", "p99", 1000, TAIL(0.05, 1.5), 0.99),
        FAULTY("a tail of 10% in 1000 samples", "p99", 1000, TAIL(0.1, 3), 0.99),
        FAULTY("a tail of 3% in 2000 samples", "p99", 2000, TAIL(0.03, 2), 0.99),
        /* These are 18 samples, which chance often makes a dozen. */
        FAULTY("a tail of 3% in 600 samples", "p99", 600, TAIL(0.03, 10), 0.7),
    };
    prepare_tests(argc, argv, DEFAULT_HOSTS);
    for (size_t s = 0; s < LENGTH(names); s++)
        hosts[s] = must_alloc(host_count * sizeof **hosts);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    for (size_t s = 0; s < LENGTH(names); s++)
        free(hosts[s]);
    counter_free(&counter);
    arena_free(&arena);
    return failed;
}
