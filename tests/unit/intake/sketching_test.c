/* Which samples an intake counts in sketches, by whatever path they come. */
#include "daemon/intake/intake.h"
#include "daemon/stats/quantile.h"
#include "tests/unit/core.h"

#define COUNTER                                                                                    \
    "\x01metric_type\x02"                                                                          \
    "counter"

static enum sketch_use use_of(const char *key, const char *on, const char *off)
{
    struct arena arena = {0};
    struct pattern patterns[2];
    struct error error;
    assert_true(pattern_compile(&patterns[0], text_of(on ? on : ""), &arena, &error));
    assert_true(pattern_compile(&patterns[1], text_of(off ? off : ""), &arena, &error));
    struct sketch_rule rule = {&patterns[0], &patterns[1], on != NULL, off != NULL};
    enum sketch_use use = sketch_rule_apply(&rule, text_of(key));
    arena_free(&arena);
    return use;
}

TEST(the_closer_pattern_decides_and_else_the_type)
{
    assert_int_equal(use_of("a.b", NULL, NULL), SKETCH_UNLESS_COLUMN);
    assert_int_equal(use_of("a.b", "x*", "y*"), SKETCH_UNLESS_COLUMN);
    assert_int_equal(use_of("a.b" COUNTER, NULL, NULL), SKETCH_NEVER);
    assert_int_equal(use_of("a.b\x01metric_type\x02gauge", NULL, NULL), SKETCH_NEVER);
    assert_int_equal(use_of("a.b\x01metric_type\x02set", "*", NULL), SKETCH_NEVER);
    assert_int_equal(use_of("a.b" COUNTER, "*b", NULL), SKETCH_ALWAYS);
    assert_int_equal(use_of("a.b", "a.*", "*"), SKETCH_ALWAYS);
    assert_int_equal(use_of("a.b", "*", "a.*"), SKETCH_NEVER);
    assert_int_equal(use_of("a.b", "a*", "*b"), SKETCH_NEVER);
}

#define SERIES 700
#define VALUES 5 /* the samples are the numbers below this */
#define LONGEST 3000

/* The weight of each value in each series: what was added, less what seals have had. */
static double balance[SERIES][VALUES];

static void settle(struct intake *intake)
{
    struct seal *seal = intake_seal(intake);
    struct changes_cursor cursor = {.changes = &seal->changes};
    for (struct piece *piece; (piece = changes_pack(&cursor)); piece_release(piece)) {
        Piece__Part *part = piece_unpack(piece);
        struct sketch_reader sketches = SKETCH_READER_OF(part);
        const char *keys = (const char *)part->keys.data;
        for (size_t i = 0; i < part_series_count(part); i++) {
            static struct histogram histogram;
            histogram_read(&histogram, sketch_reader_next(&sketches));
            double *weights = balance[strtoul(keys_next(&keys).data + 1, NULL, 10)];
            for (size_t bin = 0; bin < histogram.count; bin++)
                weights[lround(histogram_range(&histogram, bin).high)] -= histogram.weights[bin];
        }
        message_free(part);
    }
    seal_free(seal);
    for (size_t i = 0; i < (size_t)SERIES * VALUES; i++)
        assert_double_is(balance[i / VALUES][i % VALUES], 0);
}

/* One in 2,000 values is bad, and every tenth series is a column. */
static void add_somehow(struct intake *intake, uint64_t *seed)
{
    static double wide[LONGEST];
    static float narrow[LONGEST];
    static uint32_t ids[LONGEST];
    enum {
        SCATTERED,
        DATED,
        F64,
        F32,
        PATHS
    } path = random_below(seed, PATHS);
    size_t count = 1 + random_below(seed, random_below(seed, 2) ? 40 : LONGEST);
    uint32_t slot = random_below(seed, random_below(seed, 2) ? 2 : SERIES);
    double weight = path == SCATTERED || random_below(seed, 2) ? 1 : 0.25;
    for (size_t i = 0; i < count; i++) {
        uint32_t value = random_below(seed, VALUES);
        ids[i] = path == SCATTERED ? random_below(seed, SERIES) : slot;
        wide[i] = narrow[i] = random_below(seed, 2000) ? (float)value : NAN;
        balance[ids[i]][value] += isnan(wide[i]) || ids[i] % 10 == 9 ? 0 : weight;
    }
    Welford__Run run = WELFORD__RUN__INIT;
    run.f64 = wide;
    run.f32 = narrow;
    *(path == F32 ? &run.n_f32 : &run.n_f64) = count;
    run.weighted_case = WELFORD__RUN__WEIGHTED_WEIGHT;
    run.weight = weight;
    if (path == SCATTERED)
        intake_add_adjacent(intake, 0, ids, wide, count);
    else if (path != DATED)
        intake_add_run(intake, slot, &run);
    for (size_t i = 0; path == DATED && i < count; i++)
        intake_add_dated(intake, slot, wide[i], weight, intake->now_us - (int64_t)i % 2);
}

TEST(each_good_sample_is_in_its_sketch_once)
{
    struct snapshot roomy = {.max_series = 10000};
    struct intake intake = {.fold = fold_choose("auto"), .snapshot = &roomy};
    for (uint32_t i = 0, slot; i < SERIES; i++) {
        struct key *key = numbered_key(i);
        assert_true(intake_hold(&intake, key_view(key), &slot, &(struct error){0}));
        intake_set_column(&intake, slot, i % 10 == 9);
        free(key);
    }
    uint64_t seed = 1;
    /* The longer turns fill the notes, and the others pass the edges of buckets with no seal. */
    for (int turn = 0; turn < 12; turn++) {
        for (int step = 0; step < 3 << turn; step++) {
            intake_set_time(&intake, intake.now_us + (turn % 2 ? 10 : 100000));
            add_somehow(&intake, &seed);
        }
        settle(&intake);
    }
    intake_free(&intake);
}

/* Enough series and samples to fill every pile once, and one series that has a tenth of them. */
TEST(samples_that_are_scattered_over_many_series_are_all_counted)
{
    enum {
        MANY = 3000
    };
    static double added[MANY][2];
    static const double values[] = {-3, 7};
    const struct fold *fold = fold_choose("auto");
    struct sketching sketching = {0};
    uint64_t seed = 1;
    for (size_t i = 0; i < 8500000; i++) {
        uint32_t draw = (uint32_t)random_next(&seed), slot = i % 10 ? draw / 2 % MANY : 0;
        added[slot][draw % 2]++;
        sketching_note(&sketching, fold, slot, values[draw % 2]);
    }
    for (uint32_t slot = 0; slot < MANY; slot++) {
        static struct histogram histogram;
        struct sketch sketch = sketching_take(&sketching, fold, slot);
        histogram_read(&histogram, sketch_view(&sketch));
        sketch_free(&sketch);
        assert_int_equal(histogram.count, 2);
        for (size_t i = 0; i < 2; i++) {
            assert_int_equal(histogram.bins[i], bin_of(values[i]));
            assert_double_is(histogram.weights[i], added[slot][i]);
        }
    }
    sketching_free(&sketching);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_closer_pattern_decides_and_else_the_type),
        cmocka_unit_test(each_good_sample_is_in_its_sketch_once),
        cmocka_unit_test(samples_that_are_scattered_over_many_series_are_all_counted),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
