/* Holds every fold to the accuracy guarantee, against exact arithmetic, and prints the worst
 * errors. With --thorough, every shape runs at ten million samples. */
#include <stdio.h>
#include <stdlib.h>

#include "daemon/stats/fold.h"
#include "daemon/stats/scalar.h"
#include "proto/sample.h"
#include "tests/unit/stats/exact.h"
#include "tests/unit/stats/neon_proxy.h"
#include "tests/unit/stats/shapes.h"
#include "tests/unit/unit.h"

#define TOLERANCE 1e-13
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define MAX_LANES 32
#define MAX_COLUMNS 35

extern const struct fold fold_avx512_simde;

struct subject {
    struct fold fold;
    double worst_mean, worst_variance;
};

/* The SIMD folds, then two paths that take only float64 and rely on their caller's checks. */
static struct subject subjects[6];
static size_t simd_count, subject_count;
static const struct fold *neon_proxy;
static bool thorough;

/* Names the case in hand, for a failure. */
static char context[100];
#define CONTEXT(...) snprintf(context, sizeof context, __VA_ARGS__)

static bool scalar_f64(const double *values, size_t count, struct moments *into)
{
    struct scalar_fold fold = {0};
    for (size_t i = 0; i < count; i++) {
        if (scalar_fold_steps(&fold) == FOLD_MAX_STEPS)
            scalar_fold_finish(&fold, 0, into);
        (scalar_fold_steps(&fold) ? scalar_fold_step : scalar_fold_start)(&fold, values[i], 0);
    }
    scalar_fold_finish(&fold, 0, into);
    return true;
}

static bool singly_f64(const double *values, size_t count, struct moments *into)
{
    for (size_t i = 0; i < count; i++) {
        struct moments sample = moments_of_sample(values[i], 1);
        moments_combine(into, &sample);
    }
    return true;
}

static void subject_add(const struct fold *fold)
{
    if (fold)
        subjects[subject_count++].fold = *fold;
}

static int subjects_start(void **state __attribute__((unused)))
{
    struct fold simde = fold_avx512_simde;
    simde.name = "avx512 (SIMDe)";
    subject_add(fold_choose("avx512") ? fold_choose("avx512") : &simde);
    subject_add(fold_choose("avx2"));
    neon_proxy = neon_proxy_start();
    subject_add(neon_proxy ? neon_proxy : fold_choose("neon"));
    subject_add(fold_choose("portable"));
    simd_count = subject_count;
    subject_add(&(struct fold){.name = "scalar", .f64 = scalar_f64});
    subject_add(&(struct fold){.name = "combine alone", .f64 = singly_f64});
    return 0;
}

static int subjects_stop(void **state __attribute__((unused)))
{
    for (size_t s = 0; s < subject_count; s++)
        print_message("%-16s worst mean error %.1e, worst variance error %.1e\n",
                      subjects[s].fold.name, subjects[s].worst_mean, subjects[s].worst_variance);
    if (neon_proxy)
        neon_proxy_stop();
    return 0;
}

/* The error in units of `scale`. A scale of 0 allows none. */
static double check_near(const struct subject *subject, const char *what, double got,
                         double expected, double scale)
{
    double error = got == expected ? 0 : fabs(got - expected) / scale;
    if (!(error <= TOLERANCE))
        fail_msg("%s, %s: %s is %.17g, not %.17g (error %.1e)", subject->fold.name, context, what,
                 got, expected, error);
    return error;
}

static void check(struct subject *subject, const struct moments *got, const struct expected *exact,
                  bool integers)
{
    double mean_scale = exact->variance == 0 ? 0 : fabs(exact->mean) + sqrt(exact->variance);
    double mean = check_near(subject, "mean", got->mean.hi, exact->mean, mean_scale);
    double variance = check_near(subject, "variance", got->m2.hi / got->count.hi, exact->variance,
                                 exact->variance);
    subject->worst_mean = fmax(subject->worst_mean, mean);
    subject->worst_variance = fmax(subject->worst_variance, variance);
    check_near(subject, "count", got->count.hi, exact->count, integers ? 0 : exact->count);
    check_near(subject, "sum", got->sum.hi, exact->sum, integers ? 0 : exact->magnitude);
    check_near(subject, "min", got->min, exact->min, 0);
    check_near(subject, "max", got->max, exact->max, 0);
    check_near(subject, "last", got->last, exact->last, 0);
}

static struct expected expected_of(const double *values, size_t count, size_t stride)
{
    struct exact exact;
    exact_start(&exact);
    exact_add(&exact, values, count, stride, 1);
    return exact_finish(&exact);
}

/* Runs the series form if `columns` is 0. A SIMD fold gets a misaligned copy that ends where its
 * allocation does, so that ASan sees a read past the last value. */
static bool call_fold(const struct fold *fold, bool narrow, const double *values, size_t rows,
                      size_t columns, size_t stride, struct moments *into)
{
    if (!fold->f32)
        return fold->f64(values, rows, into);
    size_t count = columns && rows ? (rows - 1) * stride + columns : rows;
    size_t misalignment = 1 + count % 16, size = narrow ? sizeof(float) : sizeof(double);
    char *buffer = malloc(misalignment + count * size), *bytes = buffer + misalignment;
    for (size_t i = 0; narrow && i < count; i++)
        memcpy(bytes + i * size, &(float){(float)values[i]}, sizeof(float));
    if (!narrow)
        memcpy(bytes, values, count * size);
    const void *copy = bytes;
    bool accepted;
    if (columns)
        accepted = narrow ? fold->columns_f32(copy, rows, columns, stride, into)
                          : fold->columns_f64(copy, rows, columns, stride, into);
    else
        accepted = narrow ? fold->f32(copy, rows, into) : fold->f64(copy, rows, into);
    free(buffer);
    return accepted;
}

static void check_series(enum shape shape, bool narrow, size_t count)
{
    uint64_t seed = count * SHAPE_COUNT + shape;
    CONTEXT("shape %d, %zu of f%d", shape, count, narrow ? 32 : 64);
    double *values = malloc(count * sizeof *values);
    shape_fill(shape, &seed, narrow, values, count, 1);
    struct expected expected = expected_of(values, count, 1);
    for (size_t s = 0; s < subject_count; s++) {
        struct moments got = MOMENTS_EMPTY;
        assert_true(call_fold(&subjects[s].fold, narrow, values, count, 0, 0, &got));
        check(&subjects[s], &got, &expected, shape == SHAPE_INTEGERS);
    }
    free(values);
}

TEST(every_short_length)
{
    for (size_t count = 1; count <= (size_t)3 * MAX_LANES; count++)
        for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
            check_series(shape, false, count);
            check_series(shape, true, count);
        }
}

/* The widest fold's block is a whole number of every other fold's. */
TEST(every_tail_around_the_end_of_a_block)
{
    size_t block = (size_t)MAX_LANES * FOLD_MAX_STEPS;
    for (size_t count = block - MAX_LANES; count <= block + MAX_LANES; count++)
        for (enum shape shape = 0; shape < SHAPE_COUNT; shape++)
            if (thorough || (count + shape) % 4 == 0) {
                check_series(shape, false, count);
                check_series(shape, true, count);
            }
}

TEST(long_series)
{
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++)
        check_series(shape, false, thorough || shape == SHAPE_ONE_ULP_STEP ? 10000000 : 100000);
}

static double random_weight(uint64_t *seed, uint32_t kind)
{
    switch (kind) {
    case 0:
        return 1;
    case 1:
        return 1 / (0.001 + random_unit(seed));
    case 2:
        return WEIGHT_MAX;
    default:
        return WEIGHT_MAX * pow(1e-60, random_unit(seed));
    }
}

/* Runs of random lengths and weights, some of them summaries, go to random nodes. The nodes are
 * then combined up a binomial tree, and the last sample follows. */
static void check_splits(uint64_t seed)
{
    enum shape shape = (enum shape)(seed % SHAPE_COUNT);
    uint32_t weights = seed / SHAPE_COUNT % 4;
    CONTEXT("split seed %d", (int)seed);
    bool narrow = random_below(&seed, 2), summaries = weights > 0 && random_below(&seed, 2);
    uint32_t longest = 1U << random_below(&seed, 12), count = 2 + random_below(&seed, 20 * longest);
    double *values = malloc(count * sizeof *values);
    shape_fill(shape, &seed, narrow, values, count, 1);

    struct moments nodes[LENGTH(subjects)][8];
    for (size_t s = 0; s < subject_count; s++)
        for (size_t node = 0; node < LENGTH(nodes[0]); node++)
            nodes[s][node] = MOMENTS_EMPTY;
    struct exact exact;
    exact_start(&exact);
    for (size_t done = 0, take; done < count - 1; done += take) {
        take = 1 + random_below(&seed, longest);
        take = take < count - 1 - done ? take : count - 1 - done;
        double weight = random_weight(&seed, weights), first = values[done];
        double m2 = weight * (first - values[0]) * (first - values[0]) / 4;
        size_t node = random_below(&seed, LENGTH(nodes[0]));
        bool summary = summaries && random_below(&seed, 3) == 0;
        if (summary)
            exact_add_summary(&exact, weight, first, m2);
        else
            exact_add(&exact, values + done, take, 1, weight);
        for (size_t s = 0; s < subject_count; s++) {
            struct moments part = MOMENTS_EMPTY;
            if (summary) {
                part = moments_of_summary(weight, first, m2, INFINITY, -INFINITY);
            } else if (take == 1) {
                part = moments_of_sample(first, weight);
            } else {
                assert_true(call_fold(&subjects[s].fold, narrow, values + done, take, 0, 0, &part));
                moments_weigh(&part, weight);
            }
            moments_combine(&nodes[s][node], &part);
        }
    }
    exact_add(&exact, values + count - 1, 1, 1, 1);
    struct expected expected = exact_finish(&exact);
    for (size_t s = 0; s < subject_count; s++) {
        for (size_t step = 1; step < LENGTH(nodes[0]); step *= 2)
            for (size_t node = 0; node < LENGTH(nodes[0]); node += 2 * step)
                moments_combine(&nodes[s][node], &nodes[s][node + step]);
        assert_true(
            call_fold(&subjects[s].fold, narrow, values + count - 1, 1, 0, 0, &nodes[s][0]));
        check(&subjects[s], &nodes[s][0], &expected, shape == SHAPE_INTEGERS && weights == 0);
    }
    free(values);
}

TEST(random_splits_weights_and_summaries)
{
    for (uint64_t seed = 0; seed < (thorough ? 10000U : 520U); seed++)
        check_splits(seed);
}

/* Each column has its own shape, the gaps between rows hold NaN, and the rows come in two calls. */
static void check_columns(size_t rows, size_t columns, size_t stride, bool narrow)
{
    uint64_t seed = rows * MAX_COLUMNS + columns;
    CONTEXT("%zu rows, %zu columns, stride %zu, f%d", rows, columns, stride, narrow ? 32 : 64);
    double *values = malloc(rows * stride * sizeof *values);
    for (size_t i = 0; i < rows * stride; i++)
        values[i] = NAN;
    struct expected expected[MAX_COLUMNS];
    for (size_t c = 0; c < columns; c++) {
        shape_fill((c + rows) % SHAPE_COUNT, &seed, narrow, values + c, rows, stride);
        expected[c] = expected_of(values + c, rows, stride);
    }
    for (size_t s = 0; s < simd_count; s++) {
        struct moments got[MAX_COLUMNS];
        for (size_t c = 0; c < columns; c++)
            got[c] = MOMENTS_EMPTY;
        const struct fold *fold = &subjects[s].fold;
        size_t half = rows > FOLD_MAX_STEPS ? rows / 2 : 0;
        assert_true(call_fold(fold, narrow, values, half, columns, stride, got));
        assert_true(
            call_fold(fold, narrow, values + half * stride, rows - half, columns, stride, got));
        for (size_t c = 0; c < columns; c++)
            check(&subjects[s], &got[c], &expected[c], (c + rows) % SHAPE_COUNT == SHAPE_INTEGERS);
    }
    free(values);
}

TEST(every_number_of_columns)
{
    const size_t rows[] = {1, 2, 7, 255, 256, 514};
    for (size_t columns = 1; columns <= MAX_COLUMNS; columns++)
        for (size_t r = 0; r < LENGTH(rows); r++) {
            check_columns(rows[r], columns, columns + r % 3, false);
            check_columns(rows[r], columns, columns + r % 3, true);
        }
}

static void check_refused(size_t index, size_t rows, size_t columns, size_t stride)
{
    const double bad[] = {NAN, INFINITY, -INFINITY, nextafter(VALUE_MAX, INFINITY), -1e300};
    double *values = calloc(rows * stride, sizeof *values);
    struct moments before[MAX_COLUMNS], after[MAX_COLUMNS];
    for (size_t c = 0; c < MAX_COLUMNS; c++)
        before[c] = after[c] = moments_of_sample(3, 2);
    for (size_t b = 0; b < LENGTH(bad); b++) {
        values[index] = bad[b];
        for (size_t s = 0; s < simd_count; s++) {
            assert_false(call_fold(&subjects[s].fold, false, values, rows, columns, stride, after));
            if (!isfinite(bad[b]))
                assert_false(
                    call_fold(&subjects[s].fold, true, values, rows, columns, stride, after));
            assert_memory_equal(after, before, sizeof before);
        }
    }
    free(values);
}

TEST(a_bad_value_anywhere_changes_nothing)
{
    const size_t counts[] = {1, 7, 33, 111};
    for (size_t n = 0; n < LENGTH(counts); n++)
        for (size_t index = 0; index < counts[n]; index++)
            check_refused(index, counts[n], 0, 1);
    check_refused(8192, 8193, 0, 1);
    check_refused(8200, 8300, 0, 1);
    for (size_t column = 0; column < 19; column++) {
        check_refused(column, 3, 19, 19);
        check_refused(38 + column, 3, 19, 19);
        check_refused((size_t)299 * 21 + column, 300, 19, 21);
    }
}

static int by_bin(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

#define BIN_BLOCK 4099

/* Checks every fold's bins against the scalar code's, as doubles and as misaligned floats. */
static void check_bins(const double *values, size_t count, struct shifts shifts)
{
    static int32_t expected[2][BIN_BLOCK], got[2][BIN_BLOCK];
    static char narrow[1 + BIN_BLOCK * sizeof(float)];
    for (size_t i = 0; i < count; i++) {
        float value = fabs(values[i]) < 1e38 ? (float)values[i] : 0;
        memcpy(narrow + 1 + i * sizeof value, &value, sizeof value);
        expected[0][i] = bin_coarsen(bin_of(values[i]), shifts);
        expected[1][i] = bin_coarsen(bin_of(value), shifts);
    }
    for (size_t form = 0; form < 2; form++)
        qsort(expected[form], count, sizeof **expected, by_bin);
    for (size_t s = 0; s < simd_count; s++) {
        struct bin_range ranges[] = {
            subjects[s].fold.bins_f64(values, count, shifts, got[0]),
            subjects[s].fold.bins_f32((const void *)(narrow + 1), count, shifts, got[1])};
        for (size_t form = 0; form < 2; form++) {
            qsort(got[form], count, sizeof **got, by_bin);
            assert_true(ranges[form].least <= got[form][0] &&
                        ranges[form].most >= got[form][count - 1]);
            if (memcmp(got[form], expected[form], count * sizeof **got) != 0)
                fail_msg("%s finds other bins from %a on", subjects[s].fold.name, values[0]);
        }
    }
}

TEST(every_fold_finds_the_same_bins)
{
    static double values[BIN_BLOCK];
    /* Every fraction that bin_of tells apart. */
    for (size_t first = 0; first <= 1 << BIN_FRACTION_BITS; first += BIN_BLOCK) {
        for (size_t i = 0; i < BIN_BLOCK; i++)
            values[i] = 1 + ldexp((double)(first + i), -BIN_FRACTION_BITS);
        check_bins(values, BIN_BLOCK, (struct shifts){0});
    }
    uint64_t seed = 1;
    const double special[] = {0,           -0.0,  5e-324, -5e-324, 0x1p-1022,
                              0x1.1p-1022, 1e100, -1e100, 1,       -1};
    for (size_t count = 1; count <= 200; count++) {
        shape_fill((enum shape)(count % SHAPE_COUNT), &seed, false, values, count, 1);
        for (size_t i = count % 2 ? 0 : count - 1; i < count; i += 3)
            values[i] = special[random_below(&seed, LENGTH(special))];
        if (count % 4 == 0) /* one value that may not be positive, in any lane */
            values[random_below(&seed, (uint32_t)count)] = special[count / 4 % LENGTH(special)];
        check_bins(values, count, (struct shifts){(uint8_t)(count % 11), (uint8_t)(count % 7)});
    }
}

TEST(every_fold_passes_the_self_check)
{
    for (size_t s = 0; s < simd_count; s++)
        assert_true(fold_self_check(&subjects[s].fold));
    assert_true(!neon_proxy || neon_proxy_self_check());
}

TEST(aarch64_combines_to_the_same_bits)
{
    if (!neon_proxy)
        skip();
    uint64_t seed = 1;
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
        double values[100];
        shape_fill(shape, &seed, false, values, LENGTH(values), 1);
        struct moments here = MOMENTS_EMPTY, there = MOMENTS_EMPTY;
        for (size_t i = 0; i < LENGTH(values); i++) {
            struct moments sample = moments_of_sample(values[i], random_weight(&seed, 1));
            moments_combine(&here, &sample);
            neon_proxy_combine(&there, &sample);
            assert_memory_equal(&here, &there, sizeof here);
        }
    }
}

int main(int argc, char **argv)
{
    thorough = argc > 1 && strcmp(argv[1], "--thorough") == 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_short_length),
        cmocka_unit_test(every_tail_around_the_end_of_a_block),
        cmocka_unit_test(long_series),
        cmocka_unit_test(random_splits_weights_and_summaries),
        cmocka_unit_test(every_number_of_columns),
        cmocka_unit_test(a_bad_value_anywhere_changes_nothing),
        cmocka_unit_test(every_fold_finds_the_same_bins),
        cmocka_unit_test(every_fold_passes_the_self_check),
        cmocka_unit_test(aarch64_combines_to_the_same_bits),
    };
    return cmocka_run_group_tests(tests, subjects_start, subjects_stop);
}
