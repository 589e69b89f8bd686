/* How often the verdict errs on senders' histograms, which have no variance. */
#include <limits.h>

#include "daemon/query/stand_in.h"
#include "daemon/stats/histogram.h"
#include "daemon/stats/sketch_format.h"
#include "daemon/stats/sort.h"
#include "proto/sample.h"
#include "tests/unit/query/simulated.h"

#define DEFAULT_HOSTS 1000
#define NO_BINS INT_MIN

/* What a sender tells beside the count and the sum, and over how many buckets of time. */
struct form {
    const char *title;
    const char *statistic;
    unsigned buckets;
    bool has_extremes;
    int scale;
    unsigned narrow; /* further buckets, each a sixth as wide */
    bool is_mixed;   /* the hosts' scales run from `scale` to 6 */
    bool is_blind;   /* it cannot show a slow host */
};

static const struct form forms[] = {
    {"5 buckets", "mean", 5, false, NO_BINS, .is_blind = true},
    {"6 buckets", "mean", 6, false, .scale = NO_BINS},
    {"5 and 2", "mean", 5, false, NO_BINS, .narrow = 2},
    {"9 and 6", "mean", 9, false, NO_BINS, .narrow = 6},
    {"min, max", "mean", 1, true, .scale = NO_BINS},
    {"scale 3", "mean", 1, false, .scale = 3},
    {"all three", "mean", 6, true, .scale = 6},
    {"p50 at 0", "p50", 1, false, .scale = 0},
    {"p99 at 0", "p99", 1, true, .scale = 0},
    {"p99 at 3", "p99", 1, false, .scale = 3},
    {"p99 at -2", "p99", 1, false, -2, .is_blind = true},
    {"p99 mixed", "p99", 1, true, 0, .is_mixed = true},
};

static struct estimate *hosts[LENGTH(forms)];
static struct arena arena;

static struct moments sent(const struct form *form, unsigned begin, unsigned end)
{
    struct extremes extremes = {.min = INFINITY, .max = -INFINITY};
    double sum = 0;
    for (const double *at = samples + begin; at < samples + end; at++) {
        sum += *at;
        extremes.min = *at < extremes.min ? *at : extremes.min;
        extremes.max = *at > extremes.max ? *at : extremes.max;
    }
    if (!form->has_extremes)
        extremes = (struct extremes){-VALUE_MAX, VALUE_MAX, true, true};
    return moments_of_histogram(end - begin, sum, extremes);
}

static uint32_t sorted_codes[SORT_MAX_ITEMS]; /* of the bins of the host that was made last */

static void make_sender(const struct kind *kind, double level, unsigned count, double speed)
{
    make_host(kind, level, count, speed);
    for (unsigned i = 0; i < sample_count; i++)
        sorted_codes[i] = bin_code(bin_of(samples[i]));
    sort_numbers(sorted_codes, sample_count, 0);
}

static struct text sent_bins(const struct form *form)
{
    static struct histogram histogram;
    static char bytes[SKETCH_MAX_BYTES];
    if (form->scale == NO_BINS)
        return NO_SKETCH;
    uint32_t finer = form->is_mixed ? random_below(&seed, (uint32_t)(7 - form->scale)) : 0;
    uint8_t shift = (uint8_t)(BIN_SCALE - form->scale - (int)finer);
    histogram.shifts = (struct shifts){shift, shift};
    histogram.count = 0;
    for (unsigned i = 0; i < sample_count; i++) {
        int32_t bin = bin_coarsen(bin_of_code(sorted_codes[i]), histogram.shifts);
        if (histogram.count == 0 || histogram.bins[histogram.count - 1] != bin) {
            histogram.bins[histogram.count] = bin;
            histogram.weights[histogram.count++] = 0;
        }
        histogram.weights[histogram.count - 1]++;
    }
    histogram_fit(&histogram);
    return histogram_write(&histogram, bytes);
}

static struct estimate estimate_sender(const struct form *form)
{
    struct moments all = MOMENTS_EMPTY;
    struct stand_in stand_in = {0};
    unsigned wide = 6 * form->buckets, time = wide + form->narrow;
    for (unsigned passed = 0, begin = 0, end; passed < time; begin = end) {
        passed += passed < wide ? 6 : 1;
        end = sample_count * passed / time;
        if (end == begin)
            continue;
        struct moments bucket = sent(form, begin, end);
        stand_in_note_bucket(&stand_in, &bucket);
        moments_combine(&all, &bucket);
    }
    struct evidence evidence = {&all, sent_bins(form), NAN, .seconds = 600};
    stand_in_add(&stand_in, &all, evidence.sketch);
    evidence.stand_in = stand_in_finish(&stand_in);
    struct estimate estimate;
    assert_true(estimate_make(&estimate, statistic_named(form->statistic), &evidence, &arena));
    return estimate;
}

static void make_hosts(const struct kind *kind, double level, unsigned count)
{
    arena_reset(&arena);
    prepare_kind(kind, level);
    for (size_t i = 0; i < host_count; i++) {
        make_sender(kind, level, count, 1);
        for (size_t f = 0; f < LENGTH(forms); f++)
            hosts[f][i] = estimate_sender(&forms[f]);
    }
}

static void a_healthy_cluster_is_seldom_accused(void **state)
{
    static const unsigned counts[] = {20, 200, 1000};
    const struct kind *kind = *state;
    struct false_rates rates[LENGTH(forms)] = {0};
    const char *titles[LENGTH(forms)];
    for (size_t setting = 0; setting < LENGTH(counts) * LENGTH(kind->levels); setting++) {
        make_hosts(kind, kind->levels[setting / LENGTH(counts)], counts[setting % LENGTH(counts)]);
        for (size_t f = 0; f < LENGTH(forms); f++) {
            count_accusations(&rates[f], hosts[f]);
            titles[f] = forms[f].title;
        }
    }
    assert_seldom_accused(rates, titles, LENGTH(forms), 0);
}

static const struct kind steady = {NORMAL, .spread = NATURAL_SPREAD};

/* The settings above have too few clusters of this size to tell a rate. This is their worst. */
TEST(large_clusters_are_seldom_accused)
{
    static const struct form all_three = {"all three", "mean", 6, true, .scale = 6};
    size_t trials = host_count / 10, wrong = 0;
    for (size_t trial = 0; trial < trials; trial++) {
        arena_reset(&arena);
        for (size_t i = 0; i < MAX_GROUPS; i++) {
            make_sender(&steady, 0.01, 20, 1);
            hosts[0][i] = estimate_sender(&all_three);
        }
        wrong += is_accused(hosts[0], MAX_GROUPS);
    }
    print_message("%zu of %zu clusters of %d hosts\n", wrong, trials, MAX_GROUPS);
    assert_true((double)wrong <= MAX_FALSE_RATE * (double)trials);
}

#define STEADY_NOISE 0.05
#define STEADY_COUNT 500

struct fault {
    const struct form *form;
    double speed;
};

static struct estimate make_slow(const void *state)
{
    const struct fault *fault = state;
    make_sender(&steady, STEADY_NOISE, STEADY_COUNT, fault->speed);
    return estimate_sender(fault->form);
}

/* A quantile must be over a bin away, and a count and a sum alone could be from one stall. */
TEST(a_slow_host_is_named_if_the_histograms_can_show_it)
{
    make_hosts(&steady, STEADY_NOISE, STEADY_COUNT);
    bool is_right = true;
    for (size_t f = 0; f < LENGTH(forms); f++) {
        struct fault fault = {&forms[f], strcmp(forms[f].statistic, "mean") == 0
                                             ? SLOW
                                             : pow(16, fmin(ldexp(1, -forms[f].scale), 1))};
        print_message("%-10s %g times as slow:", forms[f].title, fault.speed);
        for (size_t size = 4; size <= 64; size *= size == 4 ? 2 : 8) {
            double rate = found_rate(hosts[f], size, 1, make_slow, &fault);
            print_message(" %zu: %.1f%%", size, 100 * rate);
            is_right &= forms[f].is_blind ? rate == 0 : size < 64 || rate >= 0.95;
        }
        print_message("\n");
    }
    assert_true(is_right);
}

#define HEALTHY(title, ...)                                                                        \
    KIND_TEST(a_healthy_cluster_is_seldom_accused, struct kind, title, .shape = __VA_ARGS__)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        HEALTHY("a natural spread", NORMAL, {0.01, 0.1, 1}, .spread = NATURAL_SPREAD),
        HEALTHY("stalls", STALLS, .levels = {3, 20, 1000}),
        HEALTHY("stalls and unequal counts", STALLS, {3, 20, 1000}, .unequal = true),
        HEALTHY("lognormal tails", LOGNORMAL, .levels = {0.25, 1, 2}),
        HEALTHY("drift", NORMAL, {0.02, 0.05, 0.2}, .drift = 0.9),
        HEALTHY("rounded readings", ROUNDED, {0, 0.2, 1}, .spread = NATURAL_SPREAD, .near = 32),
        cmocka_unit_test_setup(large_clusters_are_seldom_accused, set_up),
        cmocka_unit_test_setup(a_slow_host_is_named_if_the_histograms_can_show_it, set_up),
    };
    prepare_tests(argc, argv, DEFAULT_HOSTS);
    for (size_t f = 0; f < LENGTH(forms); f++)
        hosts[f] = must_alloc(host_count * sizeof **hosts);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    for (size_t f = 0; f < LENGTH(forms); f++)
        free(hosts[f]);
    arena_free(&arena);
    return failed;
}
