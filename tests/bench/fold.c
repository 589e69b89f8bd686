/* The folds against scalar Welford, on blocks in cache. All cases take turns in each of several
 * rounds, and a ratio is taken within a round. Usage: bench_fold [--json] [FOLD] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/stats/fold.h"
#include "daemon/stats/scalar.h"
#include "tests/bench/clocks.h"

enum {
    BLOCK = 4096,
    COLUMNS = 16,
    ROUNDS = 21,
    SAMPLES_A_TURN = 1 << 24, /* a core can be slower in its first millisecond of vector work */
};

static double wide[BLOCK];
static float narrow[BLOCK];
static const struct fold *fold;

/* The textbook update with its state in registers. It does less than a fold: no pivot, no sum, min
 * or max, and no check of the values. */
static void run_welford(size_t count, struct moments *into)
{
    double n = into->count.hi, mean = into->mean.hi, m2 = into->m2.hi;
    for (size_t i = 0; i < count; i++) {
        double distance = wide[i] - mean;
        n += 1;
        mean += distance / n;
        m2 += distance * (wide[i] - mean);
    }
    into->count.hi = n;
    into->mean.hi = mean;
    into->m2.hi = m2;
}

static void run_f64(size_t count, struct moments *into)
{
    fold->f64(wide, count, into);
}

static void run_f32(size_t count, struct moments *into)
{
    fold->f32(narrow, count, into);
}

static void run_columns_f64(size_t count, struct moments *into)
{
    fold->columns_f64(wide, count / COLUMNS, COLUMNS, COLUMNS, into);
}

static void run_columns_f32(size_t count, struct moments *into)
{
    fold->columns_f32(narrow, count / COLUMNS, COLUMNS, COLUMNS, into);
}

static void run_scalar_fold(size_t count, struct moments *into)
{
    struct scalar_fold scalar;
    scalar_fold_start(&scalar, wide[0], 0);
    for (size_t i = 1; i < count; i++)
        scalar_fold_step(&scalar, wide[i], 0);
    scalar_fold_finish(&scalar, 0, into);
}

/* One combine a sample, over several series as in a round. */
static void run_combine(size_t count, struct moments *into)
{
    struct moments sample = moments_of_sample(wide[0], 1);
    for (size_t i = 0; i < count; i++)
        moments_combine(&into[i % COLUMNS], &sample);
}

static struct bench_case {
    const char *name;
    void (*run)(size_t count, struct moments *into);
    size_t block;
    double rates[ROUNDS], ratios[ROUNDS];
} cases[] = {
    {.name = "scalar_welford", .run = run_welford, .block = BLOCK},
    {.name = "f64", .run = run_f64, .block = BLOCK},
    {.name = "f32", .run = run_f32, .block = BLOCK},
    {.name = "f64", .run = run_f64, .block = 256},
    {.name = "f64", .run = run_f64, .block = 64},
    {.name = "f64", .run = run_f64, .block = FOLD_MIN_RUN},
    {.name = "columns_f64", .run = run_columns_f64, .block = BLOCK},
    {.name = "columns_f32", .run = run_columns_f32, .block = BLOCK},
    {.name = "scalar_fold", .run = run_scalar_fold, .block = FOLD_MAX_STEPS},
    {.name = "combine", .run = run_combine, .block = BLOCK},
};

#define CASE_COUNT (sizeof cases / sizeof *cases)

/* In samples a CPU-second. */
static double measure(const struct bench_case *bench)
{
    struct moments into[COLUMNS];
    for (size_t c = 0; c < COLUMNS; c++)
        into[c] = MOMENTS_EMPTY;
    size_t calls = SAMPLES_A_TURN / bench->block;
    double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    for (size_t call = 0; call < calls; call++)
        bench->run(bench->block, into);
    double seconds = seconds_on(CLOCK_THREAD_CPUTIME_ID) - start, samples = 0;
    for (size_t c = 0; c < COLUMNS; c++)
        samples += into[c].count.hi;
    return samples / seconds;
}

static void report(bool json)
{
    if (json)
        printf("{\"fold\": \"%s\", \"rounds\": %d, \"cases\": [", fold->name, ROUNDS);
    else
        printf("fold %s, median of %d rounds\n%-15s %6s %12s %7s  (lowest to highest)\n",
               fold->name, ROUNDS, "case", "block", "M samples/s", "ratio");
    for (size_t i = 0; i < CASE_COUNT; i++) {
        struct bench_case *bench = &cases[i];
        double rate = median_of(bench->rates, ROUNDS), ratio = median_of(bench->ratios, ROUNDS);
        double lowest = bench->ratios[0], highest = bench->ratios[ROUNDS - 1];
        if (json)
            printf("%s\n  {\"name\": \"%s\", \"block\": %zu, \"samples_per_second\": %.0f, "
                   "\"ratio\": %.2f, \"ratio_min\": %.2f, \"ratio_max\": %.2f}",
                   i ? "," : "", bench->name, bench->block, rate, ratio, lowest, highest);
        else
            printf("%-15s %6zu %12.0f %7.1f  (%.1f to %.1f)\n", bench->name, bench->block,
                   rate / 1e6, ratio, lowest, highest);
    }
    if (json)
        puts("]}");
}

int main(int argc, char **argv)
{
    bool json = false;
    const char *name = "auto";
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--json") == 0)
            json = true;
        else
            name = argv[i];
    }
    fold = fold_choose(name);
    if (!fold) {
        fprintf(stderr, "this CPU has no fold \"%s\"\nusage: bench_fold [--json] [FOLD]\n", name);
        return 2;
    }

    for (size_t i = 0; i < BLOCK; i++) {
        wide[i] = 1000 + drand48();
        narrow[i] = (float)wide[i];
    }
    for (size_t round = 0; round < ROUNDS; round++)
        for (size_t i = 0; i < CASE_COUNT; i++) {
            cases[i].rates[round] = measure(&cases[i]);
            cases[i].ratios[round] = cases[i].rates[round] / cases[0].rates[round];
        }
    report(json);
    return 0;
}
