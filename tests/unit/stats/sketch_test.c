/* Sketches of samples against the sorted samples themselves. Every case is seeded. */
#include "tests/unit/unit.h"

#include "daemon/base/alloc.h"
#include "daemon/stats/counter.h"
#include "daemon/stats/quantile.h"

#define GUARANTEE 0.006

static const double quantiles[] = {0,    0.001, 0.01, 0.07,  0.1,    0.25, 0.5,
                                   0.75, 0.9,   0.99, 0.999, 0.9999, 1};
#define QUANTILE_DENOMINATOR 10000

enum data {
    HEAVY_TAIL,
    TWO_MODES,
    BOTH_SIGNS,
    NARROW,
    CONSTANT,
    WHOLE,
    SUBNORMAL,
    NINE_DECADES,
    DATA_COUNT
};

static double normal(uint64_t *seed)
{
    double radius = sqrt(-2 * log(1 - random_unit(seed)));
    return radius * cos(2 * M_PI * random_unit(seed));
}

static double draw(enum data data, uint64_t *seed)
{
    double unit = random_unit(seed), sign = random_below(seed, 2) ? 1 : -1;
    switch (data) {
    case HEAVY_TAIL:
        return fmin(0.003 / pow(1 - unit, 1.25), 3e6);
    case TWO_MODES:
        return (unit < 0.9 ? 0.02 : 5) * exp(0.1 * normal(seed));
    case BOTH_SIGNS:
        return unit < 0.2 ? 0 * sign : sign * exp(2 * normal(seed));
    case NARROW:
        return 0.25 * (1 + 0.004 * normal(seed));
    case CONSTANT:
        return -1234.56789;
    case WHOLE:
        return random_below(seed, 100);
    case SUBNORMAL:
        return sign * (unit < 0.5 ? 5e-324 * random_below(seed, 50) : 1e-315 * unit);
    default:
        return sign * 1e60 * pow(1e9, unit);
    }
}

struct sample {
    double value, weight;
};

/* Some samples, in runs of one weight, with their moments. */
struct series {
    size_t count;
    struct sample *samples;
    struct moments moments;
};

static struct series series_new(enum data data, size_t count, double heaviest, uint64_t *seed)
{
    struct series series = {count, must_alloc(count * sizeof(struct sample)), MOMENTS_EMPTY};
    double weight = 1;
    for (size_t i = 0; i < count; i++) {
        if (heaviest != 1 && random_below(seed, 40) == 0)
            weight = heaviest < 1 ? heaviest * (1 - random_unit(seed))
                                  : ceil(pow(heaviest, random_unit(seed)));
        series.samples[i] = (struct sample){draw(data, seed), weight};
        struct moments one = moments_of_sample(series.samples[i].value, weight);
        moments_combine(&series.moments, &one);
    }
    return series;
}

/* Adds samples from `first` on: one by one, or a run through a counter. Returns how many. */
static size_t add_some(struct sketch *sketch, const struct series *series, size_t first,
                       uint64_t *seed)
{
    static struct counter counter;
    static double run[20000];
    const struct sample *samples = series->samples + first;
    size_t most =
        size_min(series->count - first, 1 + random_below(seed, 1u << random_below(seed, 15)));
    size_t count = 0;
    for (; count < most && samples[count].weight == samples->weight; count++)
        run[count] = samples[count].value;
    if (count < 100 && random_below(seed, 2)) {
        for (size_t i = 0; i < count; i++) {
            struct sketch one = sketch_of_sample(run[i], samples->weight);
            sketch_combine(sketch, sketch_view(&one));
        }
        return count;
    }
    counter_begin(&counter, fold_choose(random_below(seed, 2) ? "auto" : "portable"), *sketch,
                  samples->weight);
    counter_add_f64(&counter, run, count / 2);
    counter_add_f64(&counter, run + count / 2, count - count / 2);
    *sketch = counter_end(&counter);
    if (random_below(seed, 50) == 0)
        counter_free(&counter);
    return count;
}

/* Splits the samples among some sketches, and merges those in a random order. */
static void sketch_somehow(struct histogram *histogram, const struct series *series, uint64_t *seed)
{
    struct sketch parts[20] = {0};
    uint32_t count = 1 + random_below(seed, LENGTH(parts));
    for (size_t done = 0; done < series->count;)
        done += add_some(&parts[random_below(seed, count)], series, done, seed);
    for (; count > 1; count--) {
        uint32_t from = random_below(seed, count), to = random_below(seed, count - 1);
        struct sketch taken = parts[from];
        parts[from] = parts[count - 1];
        static char out[SKETCH_MAX_BYTES];
        struct sketch merged = {0};
        sketch_replace(&merged, sketch_merge(sketch_view(&parts[to]), sketch_view(&taken), out));
        sketch_free(&parts[to]);
        sketch_free(&taken);
        parts[to] = merged;
    }
    assert_true(sketch_view(parts).size <= SKETCH_MAX_BYTES);
    histogram_read(histogram, sketch_view(parts));
    sketch_free(parts);
}

static int by_value(const void *a, const void *b)
{
    double first = ((const struct sample *)a)->value, second = ((const struct sample *)b)->value;
    return (first > second) - (first < second);
}

/* The sample at the quantile's rank. The samples must be sorted. */
static double exact_quantile(const struct series *series, double quantile)
{
    long double rank = (long double)series->moments.count.hi *
                       round(quantile * QUANTILE_DENOMINATOR) / QUANTILE_DENOMINATOR;
    if (series->moments.count.hi != floor(series->moments.count.hi))
        rank *= 1 - 1e-15L; /* the count is rounded */
    long double sum = series->samples[0].weight;
    size_t at = 0;
    while (at + 1 < series->count && (sum < rank || quantile == 1))
        sum += series->samples[++at].weight;
    return series->samples[at].value;
}

/* Returns the worst relative error. */
static double check_quantiles(enum data data, size_t count, double heaviest, uint64_t seed)
{
    uint64_t first_seed = seed;
    struct series series = series_new(data, count, heaviest, &seed);
    static struct histogram histogram;
    sketch_somehow(&histogram, &series, &seed);
    assert_double_is(histogram_coverage(&histogram, &series.moments), 1);
    double values[LENGTH(quantiles)], worst = 0;
    histogram_quantiles(&histogram, &series.moments, quantiles, LENGTH(quantiles), values);
    qsort(series.samples, count, sizeof *series.samples, by_value);
    for (size_t i = 0; i < LENGTH(quantiles); i++) {
        double exact = exact_quantile(&series, quantiles[i]);
        if (!(fabs(values[i] - exact) <= GUARANTEE * fabs(exact)) ||
            values[i] < series.moments.min || values[i] > series.moments.max ||
            (i > 0 && values[i] < values[i - 1]))
            fail_msg("data %d, %zu samples, weights to %g, seed %lu: q %g is %.17g, not %.17g",
                     data, count, heaviest, first_seed, quantiles[i], values[i], exact);
        worst = fmax(worst, exact == 0 ? 0 : fabs(values[i] / exact - 1));
    }
    free(series.samples);
    return worst;
}

static bool thorough;

TEST(a_quantile_is_within_the_guarantee_of_the_sample_at_its_rank)
{
    const size_t counts[] = {1, 2, 3, 5, 6, 10, 33, 64, 65, 100, 129, 1000, 5000, 50000};
    const double heaviest[] = {1, 1e6, 0.5};
    for (enum data data = 0; data < DATA_COUNT; data++) {
        double worst = thorough ? check_quantiles(data, 10000000, 1, 0) : 0;
        for (uint64_t seed = 0; seed < (thorough ? 30 : 2); seed++)
            for (size_t n = 0; n < LENGTH(counts); n++)
                for (size_t w = 0; w < LENGTH(heaviest); w++)
                    worst = fmax(worst, check_quantiles(data, counts[n], heaviest[w], seed));
        print_message("data %d: the worst error is %.3f%%\n", data, 100 * worst);
        /* Constants and small whole numbers come back exactly. */
        assert_true(worst <= (data == CONSTANT || data == WHOLE ? 0
                              : data == NARROW                  ? 0.0007
                                                                : GUARANTEE));
    }
}

TEST(any_split_and_any_order_give_the_same_sketch)
{
    static struct histogram histogram;
    static char first[SKETCH_MAX_BYTES], other[SKETCH_MAX_BYTES];
    for (uint64_t round = 0; round < 150; round++) {
        uint64_t seed = round;
        size_t count = 1 + random_below(&seed, 1u << (round % 15));
        struct series series = series_new(round % DATA_COUNT, count, round % 2 ? 1 : 1e9, &seed);
        if (round % 5 == 0) /* these need bins that are wider than the guarantee */
            for (size_t i = 0; i < count; i++)
                series.samples[i].value *= pow(1e-200, random_unit(&seed));
        sketch_somehow(&histogram, &series, &seed);
        struct text expected = histogram_write(&histogram, first);
        for (int split = 0; split < 4; split++) {
            sketch_somehow(&histogram, &series, &seed);
            if (!text_equal(histogram_write(&histogram, other), expected))
                fail_msg("seed %lu gives two sketches", round);
        }
        free(series.samples);
    }
}

static struct shifts shifts_of_spaced(int count, int step, double sign)
{
    struct sketch sketch = {0};
    for (int i = 0; i < count; i++) {
        struct sketch one = sketch_of_sample(sign * exp2((i * step + 0.5) / 1024), 1);
        sketch_combine(&sketch, sketch_view(&one));
    }
    static struct histogram histogram;
    histogram_read(&histogram, sketch_view(&sketch));
    sketch_free(&sketch);
    return histogram.shifts;
}

TEST(bins_widen_only_when_too_many_are_in_use)
{
    assert_int_equal(shifts_of_spaced(128, 1000, 1).positive, 0);
    assert_int_equal(shifts_of_spaced(129, 1, 1).positive, 1);
    assert_int_equal(shifts_of_spaced(129, 1000, 1).positive, 4);
    assert_int_equal(shifts_of_spaced(2048, 16, 1).positive, 4);
    assert_int_equal(shifts_of_spaced(2049, 16, 1).positive, 5);
    assert_int_equal(shifts_of_spaced(2049, 16, -1).negative, 5);
    assert_int_equal(shifts_of_spaced(2049, 16, -1).positive, 0);
}

TEST(the_edges_are_those_of_an_exponential_histogram)
{
    const int32_t one = bin_of(1);
    int32_t previous = one;
    for (int i = 1; i <= 1 << (BIN_FRACTION_BITS + 1); i++) {
        double value = 1 + ldexp(i, -BIN_FRACTION_BITS - 1);
        int32_t bin = bin_of(value);
        assert_in_range(bin - previous, 0, 1);
        assert_true(value > exp2((bin - one - 1) / 1024.0) * (1 - BIN_EDGE_ERROR));
        assert_true(value <= exp2((bin - one) / 1024.0) * (1 + BIN_EDGE_ERROR));
        previous = bin;
    }
    assert_int_equal(bin_of(2), one + 1024);
    assert_int_equal(bin_of(nextafter(1, 2)), one + 1);
    assert_int_equal(bin_of(-1), -one);
    assert_true(bin_of(0) == 0 && bin_of(-0.0) == 0);

    struct sketch sketch = sketch_of_sample(-8, 1);
    static struct histogram histogram;
    histogram_read(&histogram, sketch_view(&sketch));
    assert_double_is(histogram_range(&histogram, 0).low, -8);
    assert_true(fabs(histogram_range(&histogram, 0).high / (-8 * exp2(-1 / 1024.0)) - 1) < 1e-15);
}

TEST(coverage_is_the_share_of_the_count_that_the_sketch_has)
{
    static struct histogram histogram;
    struct sketch sketch = sketch_of_sample(3, 1e12);
    histogram_read(&histogram, sketch_view(&sketch));
    struct moments moments = moments_of_sample(3, 1e12);
    struct moments summary = moments_of_summary(1, 50, 0, 50, 50);
    assert_double_is(histogram_coverage(&histogram, &moments), 1);
    moments_combine(&moments, &summary);
    assert_double_is(histogram_coverage(&histogram, &moments), 1e12 / (1e12 + 1));
    double highest;
    histogram_quantiles(&histogram, &moments, &(double){1}, 1, &highest);
    assert_double_is(highest, 3);
}

/* ---- Senders' histograms ---- */

/* Counts samples as OpenTelemetry defines it: the bucket i is from base^i up to base^(i + 1). */
static void count_as_sender(struct histogram *histogram, struct sample *samples, size_t count,
                            int scale)
{
    qsort(samples, count, sizeof *samples, by_value);
    uint8_t shift = (uint8_t)(BIN_SCALE - scale);
    histogram->shifts = (struct shifts){shift, shift};
    histogram->count = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t bin = 0;
        if (samples[i].value != 0)
            bin = (int32_t)ceil(ldexp(log2(fabs(samples[i].value)), scale)) - 1 +
                  ((BIN_EXPONENT_BIAS << BIN_SCALE) >> shift);
        bin = samples[i].value < 0 ? -bin : bin;
        if (histogram->count == 0 || histogram->bins[histogram->count - 1] != bin) {
            histogram->bins[histogram->count] = bin;
            histogram->weights[histogram->count++] = 0;
        }
        histogram->weights[histogram->count - 1] += samples[i].weight;
    }
}

/* Two senders count a third of the samples each, and the rest are counted here. Returns the worst
 * error as a share of the stated one. */
static double check_stated_error(enum data data, int scale, uint64_t seed)
{
    enum {
        THIRD = 700
    };
    static struct histogram histogram, sent[2];
    static char bytes[2][SKETCH_MAX_BYTES];
    struct series series = series_new(data, 3 * THIRD, 1, &seed);
    int scales[] = {scale, scale + (int)random_below(&seed, (uint32_t)(BIN_SCALE - scale + 1))};
    for (size_t i = 0; i < 2; i++) {
        count_as_sender(&sent[i], series.samples + i * THIRD, THIRD, scales[i]);
        histogram_fit(&sent[i]);
    }
    struct text texts[2];
    for (size_t order = 0; order < 2; order++) {
        struct sketch sketch = {0};
        sketch_combine(&sketch, histogram_write(&sent[order], bytes[order]));
        for (size_t done = 2 * THIRD; done < series.count;)
            done += add_some(&sketch, &series, done, &seed);
        sketch_combine(&sketch, histogram_write(&sent[!order], bytes[order]));
        histogram_read(&histogram, sketch_view(&sketch));
        texts[order] = histogram_write(&histogram, bytes[order]);
        sketch_free(&sketch);
    }
    assert_true(text_equal(texts[0], texts[1]));

    struct moments moments =
        moments_of_histogram(3 * THIRD, 0, (struct extremes){-1e100, 1e100, true, true});
    double values[LENGTH(quantiles)], stated = histogram_error(&histogram), worst = 0;
    histogram_quantiles(&histogram, &moments, quantiles, LENGTH(quantiles), values);
    qsort(series.samples, series.count, sizeof *series.samples, by_value);
    for (size_t i = 0; i < LENGTH(quantiles); i++) {
        double exact = exact_quantile(&series, quantiles[i]);
        if (!(fabs(values[i] - exact) <= stated * fabs(exact)))
            fail_msg("data %d at scale %d: q %g is %.17g, not within %g of %.17g", data, scale,
                     quantiles[i], values[i], stated, exact);
        worst = fmax(worst, exact == 0 ? 0 : fabs(values[i] / exact - 1) / stated);
    }
    free(series.samples);
    return worst;
}

TEST(the_stated_error_holds_at_every_scale_and_in_any_order)
{
    for (int scale = BIN_SCALE - BIN_MAX_SHIFT; scale <= BIN_SCALE; scale++) {
        double worst = 0;
        for (enum data data = 0; data < DATA_COUNT; data++)
            for (uint64_t seed = 0; seed < (thorough ? 100 : 2) && data != SUBNORMAL; seed++)
                worst = fmax(worst, check_stated_error(data, scale, seed));
        assert_true(scale < -2 || worst > 0.7); /* so it overstates little */
    }
}

static struct histogram *sent_at(int scale, const double *values, size_t count,
                                 struct histogram *histogram)
{
    struct sample samples[8];
    for (size_t i = 0; i < count; i++)
        samples[i] = (struct sample){values[i], 1};
    count_as_sender(histogram, samples, count, scale);
    return histogram;
}

#define SENT(histogram, scale, ...)                                                                \
    sent_at(scale, (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double),      \
            &(histogram))

TEST(the_stated_errors_are_as_the_manual_says)
{
    static struct histogram histogram;
    const double errors[][2] = {{10, 0.00069}, {6, 0.0058}, {5, 0.012}, {4, 0.023}, {3, 0.045},
                                {2, 0.091},    {1, 0.19},   {0, 0.42},  {-1, 1.1}};
    for (size_t i = 0; i < LENGTH(errors); i++)
        assert_double_is(histogram_error(SENT(histogram, (int)errors[i][0], -3)), errors[i][1]);
    assert_double_is(histogram_error(SENT(histogram, 0, 0)), 0);
}

TEST(a_side_with_no_samples_does_not_stay_coarse)
{
    static struct histogram histogram;
    SENT(histogram, 0, -5, 3)->weights[0] = 0;
    histogram_fit(&histogram);
    assert_int_equal(histogram.count, 1);
    assert_true(histogram.shifts.negative == 0 && histogram.shifts.positive == BIN_SCALE);
}

TEST(subtracting_leaves_the_gain_or_tells_of_a_reset)
{
    static struct histogram newer, older;
    assert_true(
        histogram_subtract(SENT(newer, 0, -3, 0, 3, 3.5, 3.9, 100), SENT(older, 3, -3, 0, 3, 3.5)));
    assert_int_equal(newer.count, 2);
    assert_true(histogram_range(&newer, 0).high == 4 && newer.weights[0] == 1);
    assert_true(histogram_range(&newer, 1).high == 128 && newer.weights[1] == 1);

    assert_true(histogram_subtract(SENT(newer, 3, 3, 7), SENT(older, 3, 3, 7)));
    assert_int_equal(newer.count, 0);

    assert_false(histogram_subtract(SENT(newer, 3, 3, 3.5, 7), SENT(older, 0, 3, 7, 7)));
    assert_true(newer.count == 3 && newer.shifts.positive == BIN_SCALE - 3);
    assert_false(histogram_subtract(SENT(newer, 3, 3, 3, 3), SENT(older, 3, 3, 100)));
    assert_false(histogram_subtract(SENT(newer, 3, 3, 3, 3), SENT(older, 3, -3)));
}

TEST(five_samples_need_no_memory_of_their_own)
{
    struct sketch sketch = {0};
    for (int i = 0; i < 5; i++) {
        struct sketch one = sketch_of_sample(i * 1e5, 1);
        sketch_combine(&sketch, sketch_view(&one));
    }
    assert_false(sketch_is_large(&sketch));
}

static size_t largest_size(double weight, bool has_both_signs)
{
    struct sketch sketch = {0};
    size_t largest = 0;
    for (int i = 0; i < 12000; i++) {
        double sign = has_both_signs && i % 2 ? -1 : 1;
        struct sketch one =
            sketch_of_sample(sign * exp2(i / 2 % 2048 * 0.6 - 900), i < 4096 ? weight : 1);
        sketch_combine(&sketch, sketch_view(&one));
        largest = size_max(largest, sketch_view(&sketch).size);
    }
    sketch_free(&sketch);
    return largest;
}

TEST(the_largest_sketches_are_as_the_manual_says)
{
    assert_in_range(largest_size(1e9, false), 11 << 10, 13 << 10);
    assert_in_range(largest_size(0.5, true), 36 << 10, 40 << 10);
}

/* A head with the bins of -1, 0 and 2 at the shifts 0 and 4, a loose 2, and a 4 of weight 0.5. */
TEST(the_bytes_that_stores_hold_keep_their_meaning)
{
    const char stored[] = "\x03\x14\x00\x00\x04\x01\x03\x00\x05\x06\x07"
                          "\x81\x80\x3a\xff\xff\x45\xbf\xb0\x04"
                          "\xfc\x0f\xc6\xfd\x1f\xc6\x00\x00\x00\x00\x00\x00\xe0\x3f";
    static struct histogram histogram;
    histogram_read(&histogram, (struct text){stored, sizeof stored - 1});
    const double highs[] = {-0.99932, 0, 2, 4}, weights[] = {5, 6, 8, 0.5};
    assert_int_equal(histogram.count, LENGTH(highs));
    for (size_t i = 0; i < LENGTH(highs); i++) {
        assert_true(fabs(histogram_range(&histogram, i).high - highs[i]) < 1e-5);
        assert_double_is(histogram.weights[i], weights[i]);
    }
}

int main(int argc, char **argv)
{
    thorough = argc > 1 && strcmp(argv[1], "--thorough") == 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quantile_is_within_the_guarantee_of_the_sample_at_its_rank),
        cmocka_unit_test(any_split_and_any_order_give_the_same_sketch),
        cmocka_unit_test(bins_widen_only_when_too_many_are_in_use),
        cmocka_unit_test(the_edges_are_those_of_an_exponential_histogram),
        cmocka_unit_test(coverage_is_the_share_of_the_count_that_the_sketch_has),
        cmocka_unit_test(the_largest_sketches_are_as_the_manual_says),
        cmocka_unit_test(the_bytes_that_stores_hold_keep_their_meaning),
        cmocka_unit_test(the_stated_error_holds_at_every_scale_and_in_any_order),
        cmocka_unit_test(the_stated_errors_are_as_the_manual_says),
        cmocka_unit_test(a_side_with_no_samples_does_not_stay_coarse),
        cmocka_unit_test(subtracting_leaves_the_gain_or_tells_of_a_reset),
        cmocka_unit_test(five_samples_need_no_memory_of_their_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
