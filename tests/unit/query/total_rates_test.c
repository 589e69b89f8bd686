/* How often the verdict errs on totals: rates, sums, counts and distinct counts. */
#include "daemon/stats/distinct.h"
#include "tests/unit/query/simulated.h"

#ifdef __SANITIZE_ADDRESS__
#define DEFAULT_HOSTS 4000
#else
#define DEFAULT_HOSTS 12000
#endif

/* A rate is a sum over the same span for all, and a count's rate is a count. */
static const char *const names[] = {"rate", "count"};
static struct estimate *hosts[LENGTH(names)];

struct traffic {
    double events[5]; /* how many bursts a host expects, in each setting */
    double burst;     /* the mean number of increments in a burst, which is geometric; 0 for 1 */
    bool is_fixed;    /* each burst has just that many */
    double size;      /* the median of an increment; 0 for 1 */
    double sigma;     /* the standard deviation of its logarithm */
    double rate;      /* a StatsD sample rate; 0 for none */
    bool is_batched;  /* the sender adds its increments up to one */
    double spread;    /* the standard deviation of the logarithm of a host's load */
    double partial;   /* the share of the hosts that were there for only some of the span */
    double unused;    /* the share that do not run the program */
    size_t from_size;
};

static double poisson(double mean)
{
    if (mean > 200)
        return round(pow(sqrt(mean) + exact_normal() / 2, 2));
    unsigned count = 0;
    for (double left = mean; (left += log(1 - random_unit(&seed))) > 0;)
        count++;
    return count;
}

static double count_increments(const struct traffic *traffic, double events)
{
    double bursts = poisson(events * (traffic->rate > 0 ? traffic->rate : 1)), count = bursts;
    if (traffic->is_fixed)
        return bursts * traffic->burst;
    for (unsigned i = 0; traffic->burst > 0 && i < bursts; i++)
        count += floor(log(1 - random_unit(&seed)) / log(1 - 1 / traffic->burst));
    return count;
}

static struct moments make_counter(const struct traffic *traffic, double events)
{
    double count = count_increments(traffic, events * exp(traffic->spread * exact_normal()));
    double size = traffic->size > 0 ? traffic->size : 1;
    struct moments moments = MOMENTS_EMPTY;
    if (count > 0 && traffic->sigma > 0)
        moments = make_host(&(struct kind){.shape = LOGNORMAL}, 0, (unsigned)count, size);
    else if (count > 0)
        moments = traffic->is_batched ? moments_of_sample(count, 1)
                                      : moments_of_summary(count, size, 0, size, size);
    if (count > 0 && traffic->rate > 0)
        moments_weigh(&moments, 1 / traffic->rate);
    return moments;
}

static void make_hosts(const struct traffic *traffic, double events)
{
    struct statistic statistics[] = {statistic_named(names[0]), statistic_named(names[1])};
    prepare_kind(&(struct kind){.shape = LOGNORMAL}, traffic->sigma);
    for (size_t i = 0; i < host_count; i++) {
        double presence = random_unit(&seed) < traffic->partial ? 1 - random_unit(&seed) : 1;
        bool is_unused = random_unit(&seed) < traffic->unused;
        struct moments moments = make_counter(traffic, is_unused ? 0 : events * presence);
        for (size_t s = 0; s < LENGTH(names); s++) {
            hosts[s][i] = estimate_host(statistics[s], &moments, NO_SKETCH, presence, NULL);
            hosts[s][i].activity = is_unused ? UNSEEN : hosts[s][i].activity;
        }
    }
}

/* ---- Healthy clusters ---- */

static void a_healthy_cluster_is_seldom_accused(void **state)
{
    const struct traffic *traffic = *state;
    struct false_rates rates[LENGTH(names)] = {0};
    for (size_t setting = 0; setting < LENGTH(traffic->events); setting++) {
        make_hosts(traffic, traffic->events[setting]);
        for (size_t s = 0; s < LENGTH(names); s++)
            count_accusations(&rates[s], hosts[s]);
    }
    assert_seldom_accused(rates, names, LENGTH(names), traffic->from_size);
}

/* A set of about `members` that no other host has. */
static struct estimate make_set(double members)
{
    struct sketch stack[32] = {0}; /* sets of 1, 2, 4 and so on, so that merging is quick */
    unsigned count = (unsigned)poisson(members * (1 + NATURAL_SPREAD * exact_normal()));
    for (unsigned i = 0; i < count; i++) {
        uint64_t member = random_next(&seed);
        struct sketch carry = sketch_of_member((struct text){(char *)&member, sizeof member});
        size_t level = 0;
        for (; i >> level & 1; level++) {
            sketch_combine(&carry, sketch_view(&stack[level]));
            sketch_free(&stack[level]);
            stack[level] = (struct sketch){0};
        }
        stack[level] = carry;
    }
    struct sketch all = {0};
    for (size_t level = 0; level < LENGTH(stack); level++) {
        sketch_combine(&all, sketch_view(&stack[level]));
        sketch_free(&stack[level]);
    }
    struct moments moments = count ? moments_of_summary(count, 1, 0, 1, 1) : MOMENTS_EMPTY;
    struct estimate estimate =
        estimate_host(statistic_named("distinct"), &moments, sketch_view(&all), 1, NULL);
    sketch_free(&all);
    return estimate;
}

/* Large sets take long to make, so hosts are drawn again and again from fewer of them. */
TEST(healthy_sets_are_seldom_accused)
{
    static const double members[] = {1, 10, 300, DISTINCT_EXACT_MAX, 10000};
    struct false_rates rates = {0};
    for (size_t setting = 0; setting < LENGTH(members); setting++) {
        size_t made = size_min(host_count, (size_t)(100 * (double)host_count / members[setting]));
        for (size_t i = 0; i < host_count; i++)
            hosts[0][i] = i < made ? make_set(members[setting])
                                   : hosts[0][random_below(&seed, (uint32_t)made)];
        count_accusations(&rates, hosts[0]);
    }
    assert_seldom_accused(&rates, &(const char *){"distinct"}, 1, 0);
}

/* ---- Faulty hosts ---- */

struct fault {
    double usual, own; /* how many increments the others expect, and this host */
    size_t from_size;  /* it must be found in 99% of the clusters of this size or more */
    struct traffic traffic;
};

static struct estimate make_faulty(const void *state)
{
    const struct fault *fault = state;
    struct moments moments = make_counter(&fault->traffic, fault->own);
    return estimate_host(statistic_named("rate"), &moments, NO_SKETCH, 1, NULL);
}

static void a_faulty_host_is_named(void **state)
{
    const struct fault *fault = *state;
    make_hosts(&fault->traffic, fault->usual);
    bool found = true;
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        double rate = found_rate(hosts[0], sizes[i], 1, make_faulty, fault);
        print_message(" %zu: %.1f%%", sizes[i], 100 * rate);
        found &= sizes[i] < fault->from_size || rate >= 0.99;
    }
    print_message("\n");
    assert_true(found);
}

#define HEALTHY(title, ...)                                                                        \
    KIND_TEST(a_healthy_cluster_is_seldom_accused, struct traffic, title, .events = __VA_ARGS__)
#define FAULTY(title, ...)                                                                         \
    KIND_TEST(a_faulty_host_is_named, struct fault, "finds " title, .usual = __VA_ARGS__)
#define RARE_TO_BUSY 0.01, 0.3, 1, 10, 300

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        HEALTHY("single events", {0.01, 0.3, 5, 100, 1e6}),
        HEALTHY("bursts of about 20", {RARE_TO_BUSY}, .burst = 20),
        HEALTHY("bursts of just 20", {RARE_TO_BUSY}, .burst = 20, .is_fixed = true),
        HEALTHY("large increments", {RARE_TO_BUSY}, .size = 5000),
        HEALTHY("unequal increments", {RARE_TO_BUSY}, .size = 5000, .sigma = 2),
        HEALTHY("bursts that the sender adds up", {RARE_TO_BUSY}, .burst = 20, .is_batched = true),
        HEALTHY("a sample rate", {1, 30, 100, 1000, 1e6}, .rate = 0.01),
        HEALTHY("a natural spread", {100, 1e3, 1e4, 1e5, 1e8}, .spread = NATURAL_SPREAD),
        HEALTHY("a spread of 20%", {5, 100, 1e3, 1e4, 1e6}, .spread = 0.2),
        HEALTHY("a few hosts that came late", {0.3, 5, 300, 1e4, 1e6}, .partial = 0.1,
                .spread = NATURAL_SPREAD),
        HEALTHY("most hosts came late", {0.3, 5, 300, 1e4, 1e6}, .partial = 0.9,
                .spread = NATURAL_SPREAD),
        HEALTHY("a few hosts without the program", {0.3, 5, 300, 1e4, 1e6}, .unused = 0.1,
                .spread = NATURAL_SPREAD),
        HEALTHY("most hosts without the program", {0.3, 5, 300, 1e4, 1e6}, .unused = 0.85,
                .spread = NATURAL_SPREAD),
        cmocka_unit_test_setup(healthy_sets_are_seldom_accused, set_up),
        FAULTY("5000 among 5", 5, .own = 5000, 3),
        FAULTY("5000 among none", 0, .own = 5000, 3),
        FAULTY("5000 among a few with 1", 0.1, .own = 5000, 3),
        FAULTY("5000 among 5, at a sample rate", 5, 5000, 3, {.rate = 0.01}),
        FAULTY("500 among 5", 5, .own = 500, 8),
        FAULTY("none among 1000", 1000, .own = 0, 4),
        FAULTY("8% fewer than 100000", 1e5, 92000, 64, {.spread = NATURAL_SPREAD}),
    };
    prepare_tests(argc, argv, DEFAULT_HOSTS);
    for (size_t s = 0; s < LENGTH(names); s++)
        hosts[s] = must_alloc(host_count * sizeof **hosts);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    for (size_t s = 0; s < LENGTH(names); s++)
        free(hosts[s]);
    return failed;
}
