#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/bins.h"
#include "client/cli/histogram.h"
#include "daemon/stats/quantile.h"
#include "tests/unit/unit.h"

#define SAMPLES 10000
#define ROWS 28

static double samples[SAMPLES];
static size_t sample_count;
static struct bins bins;
static uint64_t seed;

/* The samples' buckets, as a node sends them. */
static Welford__Statistics *sketch_samples(void)
{
    static struct histogram sketch;
    static double lows[HISTOGRAM_MAX_BINS], highs[HISTOGRAM_MAX_BINS];
    static Welford__Histogram histogram;
    double min = INFINITY, max = -INFINITY;
    histogram_read(&sketch, NO_SKETCH);
    for (size_t i = 0; i < sample_count; i++) {
        struct sketch one = sketch_of_sample(samples[i], 1);
        histogram_add(&sketch, sketch_view(&one));
        min = fmin(min, samples[i]);
        max = fmax(max, samples[i]);
    }
    for (size_t i = 0; i < sketch.count; i++) {
        lows[i] = fmin(fmax(histogram_range(&sketch, i).low, min), max);
        highs[i] = fmin(fmax(histogram_range(&sketch, i).high, min), max);
    }
    histogram = (Welford__Histogram){.n_lows = sketch.count,
                                     .lows = lows,
                                     .n_highs = sketch.count,
                                     .highs = highs,
                                     .n_counts = sketch.count,
                                     .counts = sketch.weights};
    static Welford__Figures figures = {.histogram = &histogram};
    static Welford__Statistics series = {.figures = &figures};
    series.min = min;
    series.max = max;
    return &series;
}

static double count_up_to(double bound)
{
    double count = 0;
    for (size_t i = 0; i < sample_count; i++)
        count += samples[i] <= bound;
    return count;
}

/* The rows must rise and hold every sample, each within a coarse bucket of where it belongs. */
static void check_rows(const Welford__Statistics *series, size_t max_rows)
{
    assert_true(bins_gather(series, max_rows, &bins));
    assert_in_range(bins.count, 1, max_rows);
    double total = 0;
    for (const struct bin *row = bins.rows; row < bins.rows + bins.count; row++) {
        assert_true(row->from <= row->to && (row == bins.rows || row[-1].to <= row->from));
        total += row->count;
        double leeway = 0.011 * fabs(row->to);
        assert_true(total <= count_up_to(row->to + leeway) &&
                    total >= count_up_to(row->to - leeway - 1e-300));
    }
    assert_double_is(total, (double)sample_count);
    const struct bin *first = bins.rows, *last = &bins.rows[bins.count - 1];
    assert_true(first->count > 0 && last->count > 0);
    assert_true(first->from <= series->min + 1e-5 * fabs(series->min));
    assert_true(last->to >= series->max - 1e-5 * fabs(series->max));
}

/* `sample` is an expression, which may use the sample's number `i`. */
#define GATHER(count, sample)                                                                      \
    do {                                                                                           \
        sample_count = count;                                                                      \
        for (size_t i = 0; i < sample_count; i++)                                                  \
            samples[i] = sample;                                                                   \
        check_rows(sketch_samples(), ROWS);                                                        \
    } while (0)

static double normal(double mean, double stddev)
{
    double radius = sqrt(-2 * log(1 - random_unit(&seed)));
    return mean + stddev * radius * cos(2 * M_PI * random_unit(&seed));
}

static const struct bin *row_of(double value)
{
    for (const struct bin *row = bins.rows; row < bins.rows + bins.count; row++)
        if (row->from <= value && (value < row->to || row->from == row->to) && value <= row->to)
            return row;
    fail_msg("no row has %g", value);
    return NULL;
}

TEST(an_even_spread_has_even_rows_with_round_edges)
{
    GATHER(SAMPLES, ((double)i + 0.5) / SAMPLES);
    assert_false(bins.is_logarithmic);
    assert_int_equal(bins.count, 20);
    for (size_t i = 0; i < bins.count; i++) {
        assert_double_is(bins.rows[i].from, (double)i / 20);
        assert_in_range(bins.rows[i].count, 498, 502);
    }
}

TEST(a_bell_across_zero_is_linear_and_has_no_tails)
{
    GATHER(SAMPLES, normal(0, 1));
    assert_false(bins.is_logarithmic);
    assert_in_range(bins.count, 8, 21);
    assert_false(bins.rows[0].is_tail || bins.rows[bins.count - 1].is_tail);
}

TEST(samples_over_many_decades_are_logarithmic_on_either_side_of_zero)
{
    for (int sign = -1; sign <= 1; sign += 2) {
        GATHER(SAMPLES, sign * exp(normal(0, 2)));
        assert_true(bins.is_logarithmic);
        assert_true(row_of(sign)->count < SAMPLES / 4.0);
    }
}

TEST(two_near_modes_stay_apart_beside_a_long_thin_tail)
{
    GATHER(SAMPLES, i % 500 == 0 ? 200 + (double)i : normal(i % 2 ? 100 : 110, 1));
    assert_true(row_of(100)->count > 1000 && row_of(110)->count > 1000);
    assert_true(row_of(105)->count < 100);
    assert_true(row_of(9700)->is_tail && row_of(9700)->count > 0);
    assert_true(row_of(200) != row_of(9700));
}

TEST(zeros_and_a_few_negatives_have_rows_of_their_own)
{
    GATHER(SAMPLES, i % 1000 == 1 ? -3 : i % 10 > 1 ? 0 : exp(normal(0, 2)));
    assert_true(bins.is_logarithmic);
    assert_double_is(row_of(0)->to, 0);
    assert_double_is(row_of(0)->count, 8000);
    assert_double_is(row_of(-3)->count, 10);
}

TEST(round_values_fall_in_the_row_that_starts_with_them)
{
    GATHER(50, (double)(i % 5) + 1);
    assert_int_equal(bins.count, 5);
    for (size_t i = 0; i < 5; i++)
        assert_true(bins.rows[i].from == (double)i + 1 && bins.rows[i].count == 10);
    GATHER(50, -(double)(i % 5 + 1) / 10);
    for (int i = 1; i <= 5; i++)
        assert_true(row_of(-i / 10.0)->from == -i / 10.0 && row_of(-i / 10.0)->count == 10);
}

TEST(narrow_data_gets_no_rows_finer_than_the_sketch)
{
    GATHER(SAMPLES, normal(1000, 0.5));
    assert_in_range(bins.count, 2, 6);
    assert_true(bins.rows[0].to - bins.rows[0].from >= 0.67);
    GATHER(2, 1.7e12 + (double)i);
    assert_true(bins.count == 1 && bins.rows->from == 1.7e12 && bins.rows->to == 1.7e12 + 1);
}

TEST(whole_numbers_make_no_false_peaks)
{
    for (sample_count = 0; sample_count < 1500; sample_count++)
        samples[sample_count] = 1000 + (double)(sample_count % 15);
    check_rows(sketch_samples(), 28);
    assert_true(bins.count >= 3);
    for (size_t i = 0; i < bins.count; i++)
        assert_double_is(bins.rows[i].count, 100 * (bins.rows[i].to - bins.rows[i].from));
}

TEST(a_constant_is_one_row)
{
    static const double constants[] = {0, 0.3, -7, 1e100, 1e-300};
    for (size_t k = 0; k < sizeof constants / sizeof *constants; k++) {
        GATHER(3, constants[k]);
        assert_int_equal(bins.count, 1);
        assert_true(bins.rows->from == constants[k] && bins.rows->to == constants[k]);
    }
}

static double any_mode(uint64_t mode)
{
    uint64_t choice = random_next(&mode);
    double scale =
        pow(10, choice % 4 ? (double)(choice >> 8 & 7) - 3 : (double)(choice % 380) - 290);
    double sign = choice >> 16 & 3 ? 1 : -1;
    const double shapes[] = {0,
                             1,
                             normal(1, 1e-4),
                             normal(1, 0.1),
                             normal(0, 1),
                             exp(normal(0, 2)),
                             random_below(&seed, 40),
                             1 / (1e-6 + random_unit(&seed))};
    return sign * scale * shapes[choice >> 24 & 7];
}

TEST(any_mixture_fits_its_rows)
{
    for (uint64_t run = 0; run < 400; run++) {
        seed = run;
        uint32_t modes = 1 + random_below(&seed, 4);
        GATHER(1 + random_below(&seed, run % 2 ? 600 : 12),
               any_mode(8 * run + (random_below(&seed, 4) ? 0 : random_below(&seed, modes))));
        check_rows(sketch_samples(), 12);
    }
}

TEST(faulty_buckets_are_refused)
{
    GATHER(3, (double)i);
    Welford__Statistics *series = sketch_samples();
    Welford__Histogram *histogram = series->figures->histogram;
    histogram->highs[1] = NAN;
    assert_false(bins_gather(series, ROWS, &bins));
    histogram->highs[1] = 5;
    assert_false(bins_gather(series, ROWS, &bins));
    sketch_samples()->figures->histogram->n_lows--;
    assert_false(bins_gather(series, ROWS, &bins));
}

TEST(the_drawing_fits_its_width_and_marks_a_single_sample)
{
    GATHER(SAMPLES, i == 0 ? 90 : i == 1 ? 4 : (double)(1 + (i % 3 == 0)));
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    assert_int_equal(histogram_draw(out, sketch_samples(), 36, 100), 9);
    fclose(out);
    assert_string_equal(text, "FROM    TO  COUNT  SHARE\n"
                              "   1   1.2   6665  66.6%  ██████████\n"
                              " 1.2     2      0   0.0%\n"
                              "   2   2.2   3333  33.3%  █████\n"
                              " 2.2  3.98      0   0.0%\n"
                              "3.98  4.47      1  <0.1%  ░\n"
                              "4.47  89.1      0   0.0%\n"
                              "89.1   100      1  <0.1%  ░\n"
                              "Rows with ░ are far from most samples, and on a coarser scale.\n");
    free(text);
}

/* The buckets are those of OpenTelemetry's scale 0, and the series has no min or max. */
TEST(the_rows_of_a_coarse_sketch_are_whole_buckets)
{
    double lows[] = {-2, 0, 1, 2, 4, 8, 512}, highs[] = {-1, 0, 2, 4, 8, 16, 1024};
    double counts[] = {1, 2, 3, 4, 5, 6, 7};
    Welford__Histogram histogram = {
        .n_lows = 7, .lows = lows, .n_highs = 7, .highs = highs, .n_counts = 7, .counts = counts};
    Welford__Figures figures = {.histogram = &histogram, .quantiles_error = 0.42};
    Welford__Statistics series = {.min = NAN, .max = NAN, .figures = &figures};
    const double fine[][3] = {{-2, -1, 1}, {0, 0, 2},  {1, 2, 3},    {2, 4, 4},
                              {4, 8, 5},   {8, 16, 6}, {16, 512, 0}, {512, 1024, 7}};
    const double joined[][3] = {{-2, -1, 1}, {0, 0, 2},    {1, 4, 7},
                                {4, 16, 11}, {16, 512, 0}, {512, 1024, 7}};
    for (size_t max_rows = 7; max_rows <= 8; max_rows++) {
        const double(*rows)[3] = max_rows == 8 ? fine : joined;
        assert_true(bins_gather(&series, max_rows, &bins));
        assert_int_equal(bins.count, max_rows == 8 ? LENGTH(fine) : LENGTH(joined));
        for (size_t i = 0; i < bins.count; i++)
            assert_true(bins.rows[i].from == rows[i][0] && bins.rows[i].to == rows[i][1] &&
                        bins.rows[i].count == rows[i][2]);
    }
    assert_true(bins_gather(&series, 1, &bins));
    assert_true(bins.count == 3 && bins.total == 28);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rows_of_a_coarse_sketch_are_whole_buckets),
        cmocka_unit_test(an_even_spread_has_even_rows_with_round_edges),
        cmocka_unit_test(a_bell_across_zero_is_linear_and_has_no_tails),
        cmocka_unit_test(samples_over_many_decades_are_logarithmic_on_either_side_of_zero),
        cmocka_unit_test(two_near_modes_stay_apart_beside_a_long_thin_tail),
        cmocka_unit_test(zeros_and_a_few_negatives_have_rows_of_their_own),
        cmocka_unit_test(round_values_fall_in_the_row_that_starts_with_them),
        cmocka_unit_test(narrow_data_gets_no_rows_finer_than_the_sketch),
        cmocka_unit_test(whole_numbers_make_no_false_peaks),
        cmocka_unit_test(a_constant_is_one_row),
        cmocka_unit_test(any_mixture_fits_its_rows),
        cmocka_unit_test(faulty_buckets_are_refused),
        cmocka_unit_test(the_drawing_fits_its_width_and_marks_a_single_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
