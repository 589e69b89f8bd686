/* Groups, comparisons, pages and the census, over a replica that the test fills. */
#include "daemon/query/census.h"
#include "tests/unit/query/asking.h"

static bool compare(const char *pattern, Welford__Compare__Direction direction)
{
    Welford__Query *query = query_of(pattern, "g");
    query->compare = arena_message(&arena, &welford__compare__descriptor);
    query->compare->direction = direction;
    return ask(query);
}

#define DIRECTION(name) WELFORD__COMPARE__DIRECTION__##name

/* Each series as "key:sum", with a ! if it is odd. */
static const char *listing(void)
{
    static char text[1024];
    FILE *out = fmemopen(memset(text, 0, sizeof text), sizeof text, "w");
    for (size_t i = 0; i < result.series.count; i++) {
        const Welford__Statistics *series = result.series.at[i];
        fprintf(out, "%s%.*s", i ? ", " : "", (int)series->name.len, series->name.data);
        for (Welford__Tag **tag = series->tags; tag < series->tags + series->n_tags; tag++)
            fprintf(out, " %.*s=%.*s", (int)(*tag)->key.len, (*tag)->key.data,
                    (int)(*tag)->value.len, (*tag)->value.data);
        fprintf(out, ":%g%s", series->sum, series->odd ? "!" : "");
    }
    fclose(out);
    return text;
}

/* ---- Groups ---- */

TEST(groups_keep_names_and_metric_types_apart)
{
    push(1, "a g=1 h=1");
    push(2, "a g=2 h=1");
    push(4, "a f=0 g=1");
    push(8, "a h=1");
    push(16, "a g=1 metric_type=gauge");
    push(32, "a g=2 metric_type=gauge");
    push(64, "a g=1 metric_type=timing");
    push(128, "a.b g=1");
    assert_true(ask(query_of("", "")));
    assert_string_equal(listing(),
                        "a:15, a metric_type=gauge:48, a metric_type=timing:64, a.b:128");
    assert_true(ask(query_of("a", "g")));
    assert_string_equal(listing(), "a:8, a g=1:5, a g=1 metric_type=gauge:16, "
                                   "a g=1 metric_type=timing:64, a g=2:2, "
                                   "a g=2 metric_type=gauge:32");
}

TEST(a_groups_last_is_from_the_series_that_changed_last)
{
    for (int newest = 0; newest < 3; newest++) {
        for (int i = 0; i < 3; i++)
            push(100, "a g=%d", i);
        set_clock(replica.working.clock_ms + 1);
        push(newest, "a g=%d", newest);
        assert_true(ask(query_of("a", "")));
        assert_double_is(result.series.at[0]->last, newest);
    }
}

TEST(a_window_leaves_out_idle_series_and_a_groups_timeline_adds_up)
{
    push(1, "a g=idle");
    set_clock(3000);
    push(2, "a g=1");
    set_clock(5000);
    push(4, "a g=1");
    push(8, "a g=2");
    Welford__Query *query = query_of("a", NULL);
    query->window_ms = 2000;
    assert_true(ask(query));
    assert_string_equal(listing(), "a g=1:6, a g=2:8");

    query->merge = query->timeline = true;
    assert_true(ask(query));
    const Welford__Statistics *merged = result.series.at[0];
    assert_int_equal(merged->n_buckets, 2);
    assert_int_equal(merged->buckets[0]->from_unix_ms, 3000);
    assert_double_is(merged->buckets[0]->mean, 2);
    assert_double_is(merged->buckets[1]->m2, 8);

    replica.working.history.grid.tiers.count = 0;
    assert_false(ask(query));
    assert_contains(result.error.text, "--history off");
}

/* ---- Pages ---- */

static void check_numbered(size_t count, size_t names)
{
    assert_int_equal(result.series.count, count * names);
    for (size_t i = 0; i < count * names; i++)
        assert_double_is(result.series.at[i]->mean, (double)i);
}

/* A page has 1,024 series, and a step looks at 8,192 keys. */
TEST(nothing_is_lost_or_repeated_where_a_page_or_a_step_ends)
{
    static const size_t counts[] = {0, 1, 511, 512, 1023, 1024, 1025, 4096, 8191, 8192, 8193};
    for (const size_t *count = counts; count < counts + LENGTH(counts); count++) {
        start_anew();
        for (size_t i = 0; i < 2 * *count; i++)
            push((double)i, "%c g=%05zu", i < *count ? 'a' : 'b', i);
        assert_true(ask(query_of("a", NULL)));
        check_numbered(*count, 1);
        assert_true(ask(query_of("*", "g")));
        check_numbered(*count, 2);
        assert_true(compare("a", DIRECTION(LOW)));
        check_numbered(*count, 1);
        assert_int_equal(result.comparison->groups, *count);

        assert_true(ask(query_of("*", "")));
        assert_int_equal(result.series.count, *count ? 2 : 0);
        for (size_t i = 0; i < result.series.count; i++)
            assert_double_is(result.series.at[i]->count, (double)*count);
        assert_true(ask(query_of("*b", NULL)));
        assert_int_equal(result.series.count, *count);
    }
}

TEST(many_names_and_long_keys_are_paged_too)
{
    for (int i = 0; i < 2500; i++)
        push(i, "n%05d g=%03000d", i, 0);
    assert_true(ask(query_of("*", "")));
    check_numbered(2500, 1);
    assert_true(ask(query_of("*", "g")));
    check_numbered(2500, 1);
    assert_true(result.pages > 7);
}

/* ---- Comparisons ---- */

/* A step reads 256 KiB of sketches, and the one that takes it past that. These take 48 KiB each. */
TEST(large_sketches_make_short_steps)
{
    struct sketch set = {0};
    for (int i = 0; i < 6000; i++) {
        struct sketch member = sketch_of_member((struct text){(const char *)&i, sizeof i});
        sketch_combine(&set, sketch_view(&member));
    }
    for (uint32_t i = 0; i < 60; i++) {
        push(i, "a g=%02u metric_type=set", i);
        sketches_add(&replica.cow, &replica.working.sketches, i, sketch_view(&set));
    }
    sketch_free(&set);
    for (int way = 0; way < 3; way++) {
        assert_true(way == 2 ? compare("a", DIRECTION(LOW)) : ask(query_of("a", way ? "g" : NULL)));
        check_numbered(60, 1);
        assert_true(result.pages >= 10);
    }
}

static void push_means(const double *means, size_t count)
{
    for (size_t i = 0; i < count; i++)
        push(means[i], "a g=%zu", i);
}

TEST(the_direction_says_which_side_is_unusual)
{
    push_means((double[]){10, 11, 12, 13, 40, -30}, 6);
    assert_true(compare("a", DIRECTION(BOTH)));
    assert_string_equal(listing(), "a g=5:-30!, a g=4:40!, a g=0:10, a g=3:13, a g=1:11, a g=2:12");
    assert_double_is(result.comparison->median, 11.5);
    assert_true(fabs(result.series.at[0]->score + 41.5 / (1.5 * 1.4826022185)) < 1e-8);
    assert_true(compare("a", DIRECTION(HIGH)));
    assert_string_equal(listing(), "a g=4:40!, a g=3:13, a g=2:12, a g=1:11, a g=0:10, a g=5:-30");
    assert_true(compare("a", DIRECTION(LOW)));
    assert_string_equal(listing(), "a g=5:-30!, a g=0:10, a g=1:11, a g=2:12, a g=3:13, a g=4:40");
}

TEST(top_cuts_the_list_and_not_the_verdict)
{
    for (int i = 0; i < 3000; i++)
        push(i < 3 ? 10 + i : 1, "a g=%d", i);
    Welford__Query *query = query_of("a", "g");
    query->compare = arena_message(&arena, &welford__compare__descriptor);
    query->compare->top = 2;
    assert_true(ask(query));
    assert_string_equal(listing(), "a g=2:12!, a g=1:11!");
    assert_int_equal(result.comparison->groups, 3000);
    assert_int_equal(result.comparison->odd_groups, 3);
    query->compare->top = 2048;
    assert_true(ask(query));
    assert_int_equal(result.series.count, 2048);

    query->compare->has_min_effect_case = WELFORD__COMPARE__HAS_MIN_EFFECT_MIN_EFFECT;
    query->compare->min_effect = NAN;
    assert_false(ask(query));
    assert_contains(result.error.text, "minimum effect");
}

TEST(a_mad_of_zero_still_gives_scores)
{
    push_means((double[]){5, 5, 5}, 3);
    assert_true(compare("a", DIRECTION(BOTH)));
    assert_string_equal(listing(), "a g=0:5, a g=1:5, a g=2:5");
    assert_double_is(result.series.at[0]->score, 0);
    assert_true(isnan(result.comparison->f));

    push(9, "a g=3");
    assert_true(compare("a", DIRECTION(BOTH)));
    assert_string_equal(listing(), "a g=3:9!, a g=0:5, a g=1:5, a g=2:5");
    assert_true(fabs(result.series.at[0]->score - 4 / 1.2533141373) < 1e-8);
}

/* Most groups have the same samples, in orders that round differently. */
TEST(a_mad_that_is_only_rounding_counts_as_zero)
{
    static const double values[] = {0.1, 0.7, 0.2, 1.3, 0.9, 0.3, 1.1};
    for (size_t group = 0; group < LENGTH(values); group++)
        for (size_t i = 0; i < LENGTH(values); i++)
            push(values[(group + i) % LENGTH(values)], "a g=%zu", group);
    assert_true(compare("a", DIRECTION(BOTH)));
    for (size_t i = 0; i < result.series.count; i++)
        assert_double_is(result.series.at[i]->score, 0);

    push(100, "a g=x");
    assert_true(compare("a", DIRECTION(BOTH)));
    assert_true(fabs(result.series.at[0]->score - 8 / 1.2533141373) < 1e-8);
}

TEST(too_few_groups_and_differences_within_the_noise_are_not_odd)
{
    push_means((double[]){1, 1000}, 2);
    push(7, "a h=1");
    assert_true(compare("a", DIRECTION(BOTH)));
    assert_string_equal(listing(), "a g=0:1, a g=1:1000");
    assert_true(result.comparison->too_few);
    assert_int_equal(result.comparison->left_out, 1);

    start_anew();
    push_means((double[]){-100, -100, -100}, 3);
    push_means((double[]){100, 100.01, 110}, 3);
    assert_true(compare("a", DIRECTION(BOTH)));
    assert_false(result.comparison->too_few);
    assert_true(result.series.at[0]->score > 100 && !result.series.at[0]->odd);
}

TEST(a_comparison_refuses_several_names_or_types)
{
    push(1, "a g=1 metric_type=gauge");
    push(1, "b g=1 metric_type=gauge");
    push(1, "b g=2 metric_type=timing");
    assert_false(compare("*", DIRECTION(BOTH)));
    assert_contains(result.error.text, "matches \"a\" and \"b\"");
    assert_false(compare("b", DIRECTION(BOTH)));
    assert_contains(result.error.text, "metric_type=gauge or metric_type=timing");
    assert_false(compare("a", 3));
}

/* Integers in groups of one size, so that both sums of squares are exact in integers. */
TEST(an_offset_changes_neither_the_scores_nor_the_anova)
{
    enum {
        GROUPS = 9,
        SIZE = 21
    };
    static const double offsets[] = {0, 1e12, -4e15};
    double scores[GROUPS];
    for (size_t at = 0; at < LENGTH(offsets); at++) {
        start_anew();
        uint64_t seed = 1;
        double total = 0, squares = 0, squared_sums = 0;
        for (int group = 0; group < GROUPS; group++) {
            double sum = 0;
            for (int i = 0; i < SIZE; i++) {
                double value = random_below(&seed, 50);
                push(offsets[at] + value, "a g=%d h=%d", group, i % 4);
                sum += value, squares += value * value;
            }
            total += sum, squared_sums += sum * sum;
        }
        double between = (GROUPS * squared_sums - total * total) / (GROUPS * SIZE);
        double within = (SIZE * squares - squared_sums) / SIZE;
        double f = between / (GROUPS - 1) / (within / (GROUPS * (SIZE - 1)));
        assert_true(compare("a", DIRECTION(HIGH)));
        assert_true(fabs(result.comparison->between_ss / between - 1) < 1e-13);
        assert_true(fabs(result.comparison->within_ss / within - 1) < 1e-13);
        assert_true(fabs(result.comparison->f / f - 1) < 1e-13);
        for (int i = 0; i < GROUPS; i++) {
            scores[i] = at == 0 ? result.series.at[i]->score : scores[i];
            assert_true(fabs(result.series.at[i]->score - scores[i]) < 1e-12);
        }
    }
}

/* ---- The census ---- */

TEST(the_census_has_the_ten_largest_names_over_several_steps)
{
    for (int name = 0; name < 13; name++)
        for (int i = 0; i < 100 * (name * 5 % 13 + 1); i++)
            push(1, "%c g=%d", 'a' + name, i);
    struct census census;
    census_begin(&census, &replica.working);
    assert_false(census_step(&census));
    assert_true(census_step(&census));
    Welford__Name **names;
    assert_int_equal(census_encode(&census, &arena, &names), CENSUS_NAMES);
    for (int i = 0; i < CENSUS_NAMES; i++) {
        assert_int_equal(names[i]->series, 100 * (13 - i));
        assert_int_equal((names[i]->name.data[0] - 'a') * 5 % 13, 12 - i);
    }
}

#define ANSWER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ANSWER_TEST(groups_keep_names_and_metric_types_apart),
        ANSWER_TEST(a_groups_last_is_from_the_series_that_changed_last),
        ANSWER_TEST(a_window_leaves_out_idle_series_and_a_groups_timeline_adds_up),
        ANSWER_TEST(nothing_is_lost_or_repeated_where_a_page_or_a_step_ends),
        ANSWER_TEST(many_names_and_long_keys_are_paged_too),
        ANSWER_TEST(large_sketches_make_short_steps),
        ANSWER_TEST(the_direction_says_which_side_is_unusual),
        ANSWER_TEST(top_cuts_the_list_and_not_the_verdict),
        ANSWER_TEST(a_mad_of_zero_still_gives_scores),
        ANSWER_TEST(a_mad_that_is_only_rounding_counts_as_zero),
        ANSWER_TEST(too_few_groups_and_differences_within_the_noise_are_not_odd),
        ANSWER_TEST(a_comparison_refuses_several_names_or_types),
        ANSWER_TEST(an_offset_changes_neither_the_scores_nor_the_anova),
        ANSWER_TEST(the_census_has_the_ten_largest_names_over_several_steps),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
