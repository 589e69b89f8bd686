/* What a gauge's lines do to its reading. */
#include "tests/unit/statsd/expect.h"

TEST(a_sign_changes_a_gauge)
{
    expect("g:7|g\ng:+1|g\ng:-3|g\n", GAUGE, 3, 7 + 8 + 5, 5);
    expect("g:-3|g\n", GAUGE, 1, -3, -3);
    expect("g,a=b:7|g\ng:+1|g|#a:b\n", "g{a=b,metric_type=gauge}", 2, 15, 8);
}

TEST(zero_and_then_a_decrease_set_a_negative_gauge)
{
    expect("g:7|g\ng:0|g\ng:-5|g\n", GAUGE, 2, 2, -5);
    expect("g:0|g\r\n\r\ng:-5|g\ng:-1|g\n", GAUGE, 2, -11, -6);
    expect("g:0|g\ng:+5|g\n", GAUGE, 2, 5, 5);
    expect("g:7|g\ng:+0|g\ng:-5|g\n", GAUGE, 3, 16, 2);

    struct receiver *receiver = take("g:0|g\nt:1|ms\ng:-5|g\nh:0|g\ng:-1|g\n");
    assert_series(receiver, GAUGE, 3, -11, -6);
    receiver_free(receiver);
}

TEST(across_two_reads_the_zero_counts_too)
{
    struct receiver *receiver = receiver_new(ROOMY);
    receiver_read(receiver, text_of("g:0|g\n"));
    receiver_read(receiver, text_of("g:-5|g\n"));
    receiver_seal(receiver);
    assert_series(receiver, GAUGE, 2, -5, -5);
    receiver_free(receiver);
}

TEST(the_pair_is_found_however_many_gauges_came_before_it)
{
    VEC(char) text = {0};
    for (int before = 0; before < STATSD_WAITING_GAUGES + 2; before++) {
        vec_append(&text, "g:0|g\ng:-5|g\n", sizeof "g:0|g\ng:-5|g\n");
        expect(text.at, GAUGE, before + 1, -5.0 * (before + 1), -5);
        text.count--;
    }
    vec_free(&text);
}

TEST(a_minus_from_datadog_is_a_value)
{
    expect("g:-5|g|#a:b\ng:-5|g|#a:b\ng:-5|g|#a:b\n", TAGGED_GAUGE, 3, -15, -5);
    expect("g:7|g|#a:b\ng:-5|g|#a:b\ng:-5|g|#a:b\n", TAGGED_GAUGE, 3, -3, -5);
    expect("g:7|g\ng:-5|g|c:f1ce\ng:-4|g|e:it\ng:-3|g|card:low\ng:-2|g|T9\n", GAUGE, 5, -7, -2);
    expect("g:-5|g\ng:-6|g\ng:-5|g\n", GAUGE, 3, -16, -5);
}

TEST(a_minus_changes_a_gauge_that_has_shown_itself_relative)
{
    expect("g:+9|g|#a:b\ng:-5|g|#a:b\ng:7|g|#a:b\ng:-1|g|#a:b\n", TAGGED_GAUGE, 4, 26, 6);
    expect("g:-5|g\ng:+1|g\ng:-1|g\n", GAUGE, 3, -14, -5);
    expect("g,a=b:7|g\ng,a=b:-5|g|@1|new\n", TAGGED_GAUGE, 2, 9, 2);
}

TEST(a_zero_from_datadog_starts_no_pair)
{
    expect("g:0|g|#a:b\ng:-5|g|#a:b\ng:-1|g|#a:b\n", TAGGED_GAUGE, 3, -6, -1);
    expect("g:0.000000|g\ng:-5.000000|g\ng:-1.000000|g\n", GAUGE, 3, -6, -1);
    expect("g:0|g\ng:-5.000000|g\ng:-1.000000|g\n", GAUGE, 2, -11, -6);
}

TEST(six_decimals_mark_a_gauge_as_datadogs)
{
    expect("g:7.000000|g\ng:-5.250000|g\n", GAUGE, 2, 1.75, -5.25);
    expect("g:7|g\ng:-1.00000|g\ng:-1.0000000|g\ng:-1.00e+00|g\n", GAUGE, 4, 22, 4);
    expect("g:+7.000000|g\ng:-5.000000|g\n", GAUGE, 2, 9, 2);
}

TEST(with_delta_every_sign_is_a_change)
{
    struct receiver *receiver = receiver_new(ROOMY);
    receiver->statsd.gauge_signs = GAUGE_SIGNS_DELTA;
    receiver_read(receiver, text_of("g:-5|g|#a:b\ng:-5|g|#a:b\n"));
    receiver_seal(receiver);
    assert_series(receiver, TAGGED_GAUGE, 2, -15, -10);
    receiver_read(receiver, text_of("g:0|g|#a:b\ng:-3|g|#a:b\n"));
    receiver_seal(receiver);
    assert_series(receiver, TAGGED_GAUGE, 1, -3, -3);
    receiver_free(receiver);
}

/* Only what has changed is saved again, and the newer piece wins. */
TEST(saved_readings_go_on_with_what_their_signs_have_shown)
{
    struct receiver *before = take("g:+30|g|#a:b\ng:-2|g\nh:1|g\n"), *after = receiver_new(ROOMY);
    struct pieces saved = {0};
    statsd_gauges_save(&before->gauges, false, &saved);
    receiver_read(before, text_of("h:8|g\n"));
    statsd_gauges_save(&before->gauges, false, &saved);
    statsd_gauges_save(&before->gauges, false, &saved);
    assert_int_equal(saved.count, 2);
    assert_true(saved.at[1]->size < saved.at[0]->size / 2);
    for (size_t i = 0; i < saved.count; i++)
        statsd_gauges_restore(&after->gauges, saved.at[i]);
    pieces_release(&saved);

    receiver_read(after, text_of("g:-1|g|#a:b\ng:-1|g\nh:-1|g\n"));
    receiver_seal(after);
    assert_series(after, TAGGED_GAUGE, 1, 29, 29);
    assert_series(after, GAUGE, 1, -1, -1);
    assert_series(after, "h{metric_type=gauge}", 1, 7, 7);
    receiver_free(before);
    receiver_free(after);
}

static double saved_value(struct statsd_gauges *gauges)
{
    struct pieces saved = {0};
    statsd_gauges_save(gauges, false, &saved);
    assert_int_equal(saved.count, 1);
    Piece__Readings *readings = piece_unpack(saved.at[0]);
    double value = readings->values[0];
    message_free(readings);
    pieces_release(&saved);
    return value;
}

TEST(a_line_that_will_be_repeated_is_saved_in_the_reading_only_with_its_seal)
{
    struct receiver *first = receiver_new(ROOMY), *second = receiver_new(ROOMY);
    struct statsd_gauges *gauges = second->shared_gauges = &first->gauges;
    gauges->is_stored = first->statsd.is_repeatable = true;
    second->statsd.worker = 1;
    receiver_read(first, text_of("g:+1|g\ng:+2|g\n"));
    receiver_seal(first);
    receiver_read(first, text_of("g:+10|g\n"));
    receiver_read(second, text_of("g:+100|g\n"));
    second->statsd.is_repeatable = true;
    receiver_read(second, text_of("g:+1000|g\n"));
    assert_true(saved_value(gauges) == 100);
    statsd_gauges_note_seal(gauges, &(struct seal){.worker = 0, .sequence = 0});
    assert_true(saved_value(gauges) == 103);
    statsd_gauges_note_seal(gauges, &(struct seal){.worker = 1, .sequence = 0});
    assert_true(saved_value(gauges) == 1103);
    receiver_seal(second);
    second->statsd.is_repeatable = false;
    receiver_read(second, text_of("g:7|g\n"));
    receiver_read(first, text_of("g:+10|g\n"));
    assert_true(saved_value(gauges) == 7);
    statsd_gauges_note_seal(gauges, &(struct seal){.worker = 0, .sequence = 1});
    assert_true(saved_value(gauges) == 17);
    assert_int_equal(gauges->fallback_count, 0);
    receiver_free(second);
    receiver_free(first);
}

/* The second worker's read has the earlier time, and gets the lock later. */
TEST(the_last_of_a_gauge_is_its_reading_whichever_worker_set_it)
{
    struct receiver *first = receiver_new(ROOMY), *second = receiver_new(ROOMY);
    second->shared_gauges = &first->gauges;
    intake_set_time(&first->intake, 500);
    intake_set_time(&second->intake, 400);
    receiver_read(first, text_of("g:+1|g\n"));
    receiver_read(second, text_of("g:-1|g\n"));
    receiver_seal(first);
    receiver_seal(second);
    struct moments merged = *series_of(second, GAUGE);
    moments_combine(&merged, series_of(first, GAUGE));
    assert_double_is(merged.last, 0);
    receiver_free(first);
    receiver_free(second);
}

TEST(an_older_gauge_line_is_a_sample_and_leaves_the_reading)
{
    struct receiver *receiver = receiver_new(ROOMY);
    intake_set_time(&receiver->intake, 100000000);
    receiver_read(receiver, text_of("g:30|g\ng:7|g|T50\ng:+1|g|T60\n"));
    receiver_seal(receiver);
    assert_series(receiver, GAUGE, 2, 61, 31);
    assert_double_is(earlier_moments(receiver).sum.hi, 7);
    receiver_free(receiver);
}

TEST(a_dated_change_is_later_than_the_reading_that_it_changes)
{
    struct receiver *receiver = receiver_new(ROOMY);
    intake_set_time(&receiver->intake, 100500000);
    receiver_read(receiver, text_of("g:10|g\n"));
    intake_set_time(&receiver->intake, 100600000);
    receiver_read(receiver, text_of("g:+1|g|T100\n"));
    receiver_seal(receiver);
    struct moments merged = earlier_moments(receiver);
    moments_combine(&merged, series_of(receiver, GAUGE));
    assert_double_is(merged.last, 11);
    receiver_free(receiver);
}

TEST(gauge_lines_of_one_timestamp_count_in_their_order)
{
    static const struct {
        const char *text;
        double last;
    } cases[] = {
        {"g:5|g|T50\ng:3|g|T50\n", 3},
        {"g:5|g|T50\ng:+1|g|T50\ng:2|g|T50\n", 2},
        {"g:5|g|T50\ng:+1|g|T50\ng:9|g|T50\ng:+1|g|T50\n", 10},
        {"g:5|g|T50\ng:+1|g|T40\ng:9|g|T45\n", 6},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct receiver *receiver = receiver_new(ROOMY);
        intake_set_time(&receiver->intake, 100000000);
        receiver_read(receiver, text_of(cases[i].text));
        receiver_seal(receiver);
        assert_double_is(earlier_moments(receiver).last, cases[i].last);
        receiver_free(receiver);
    }
}

TEST(long_keys_count_as_several_readings)
{
    struct receiver *receiver = receiver_new(80);
    for (int i = 0; i < 100; i++) {
        char line[KEY_MAX_BYTES];
        snprintf(line, sizeof line, "g:1|g|#k:%04000d\n", i);
        receiver_read(receiver, text_of(line));
        receiver_seal(receiver);
    }
    assert_int_equal(receiver->gauges.index.count, 2 * 80 / 16);
    receiver_free(receiver);
}

TEST(absolute_gauges_take_a_sign_as_part_of_the_value)
{
    struct receiver *receiver = receiver_new(ROOMY);
    receiver->statsd.gauge_signs = GAUGE_SIGNS_ABSOLUTE;
    receiver_read(receiver, text_of("g:7|g\ng:+1|g\ng:0|g\ng:-5|g\n"));
    receiver_seal(receiver);
    assert_series(receiver, GAUGE, 4, 3, -5);
    receiver_free(receiver);
}

TEST(a_change_past_the_limit_leaves_the_reading)
{
    struct receiver *receiver = take("g:1e100|g\ng:+1e100|g\ng:-1e100|g\n");
    assert_int_equal(refused_for(receiver, REASON(VALUE_TOO_LARGE)), 1);
    assert_series(receiver, GAUGE, 2, 1e100, 0);
    receiver_free(receiver);
}

TEST(a_rate_does_not_weigh_a_gauge)
{
    expect("g:8|g|@0.1\ng:2|g\ng:+1|g|@0.5", GAUGE, 3, 13, 3);
    expect_refusal("g:8|g|@2", REASON(BAD_WEIGHT), "from 1e-9 to 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sign_changes_a_gauge),
        cmocka_unit_test(zero_and_then_a_decrease_set_a_negative_gauge),
        cmocka_unit_test(across_two_reads_the_zero_counts_too),
        cmocka_unit_test(the_pair_is_found_however_many_gauges_came_before_it),
        cmocka_unit_test(a_minus_from_datadog_is_a_value),
        cmocka_unit_test(a_minus_changes_a_gauge_that_has_shown_itself_relative),
        cmocka_unit_test(a_zero_from_datadog_starts_no_pair),
        cmocka_unit_test(six_decimals_mark_a_gauge_as_datadogs),
        cmocka_unit_test(with_delta_every_sign_is_a_change),
        cmocka_unit_test(saved_readings_go_on_with_what_their_signs_have_shown),
        cmocka_unit_test(a_line_that_will_be_repeated_is_saved_in_the_reading_only_with_its_seal),
        cmocka_unit_test(the_last_of_a_gauge_is_its_reading_whichever_worker_set_it),
        cmocka_unit_test(an_older_gauge_line_is_a_sample_and_leaves_the_reading),
        cmocka_unit_test(a_dated_change_is_later_than_the_reading_that_it_changes),
        cmocka_unit_test(gauge_lines_of_one_timestamp_count_in_their_order),
        cmocka_unit_test(long_keys_count_as_several_readings),
        cmocka_unit_test(absolute_gauges_take_a_sign_as_part_of_the_value),
        cmocka_unit_test(a_change_past_the_limit_leaves_the_reading),
        cmocka_unit_test(a_rate_does_not_weigh_a_gauge),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
