/* What each kind of line means. */
#include "daemon/stats/distinct.h"
#include "tests/unit/statsd/expect.h"

TEST(timings_histograms_and_distributions_are_plain_samples)
{
    expect("t:2.5|ms\nt:2.5|h\nt:2.5|d\n", "t", 3, 7.5, 2.5);
}

TEST(a_value_may_have_a_sign_an_exponent_or_a_bare_point)
{
    expect("t:-5|ms", "t", 1, -5, -5);
    expect("t:+5|ms", "t", 1, 5, 5);
    expect("t:1e3|ms", "t", 1, 1000, 1000);
    expect("t:.5|ms", "t", 1, 0.5, 0.5);
    expect("t:5.|ms", "t", 1, 5, 5);
}

TEST(a_rate_is_a_weight_and_leaves_the_value)
{
    expect("t:57|ms|@0.1", "t", 10, 570, 57);
    expect("t:5|ms|@0.3", "t", 1 / 0.3, 5 * (1 / 0.3), 5);
    expect("t:5|ms|@1", "t", 1, 5, 5);
    expect("t:0|ms|@1e-9", "t", 1 / 1e-9, 0, 0);
}

TEST(mixed_rates_give_the_weighted_variance)
{
    struct receiver *receiver = take("t:3|ms|@0.25\nt:2|ms\nt:1|ms|@0.5\n");
    assert_series(receiver, "t", 7, 16, 1);
    assert_true(fabs(series_of(receiver, "t")->m2.hi / 7 - 38.0 / 49) < 1e-15);
    receiver_free(receiver);
}

TEST(an_impossible_rate_is_refused)
{
    const char *lines[] = {"t:1|ms|@0", "t:1|ms|@2",     "t:1|ms|@-1", "t:1|ms|@x",
                           "t:1|ms|@",  "t:1|ms|@9e-10", "t:1|ms|@nan"};
    for (size_t i = 0; i < LENGTH(lines); i++)
        expect_refusal(lines[i], REASON(BAD_WEIGHT), "is not a number from 1e-9 to 1");
    expect_refusal("t:1|ms|@0.5|@0.1", REASON(BAD_WEIGHT), "two sample rates");
}

TEST(the_sum_of_a_counter_is_its_total)
{
    expect("n:1.5|c\nn:-2|c\n", "n{metric_type=counter}", 2, -0.5, -2);
    expect("n:3|c|@0.5\n", "n{metric_type=counter}", 2, 6, 3);
}

TEST(one_name_with_three_types_is_three_series)
{
    struct receiver *receiver = take("x:1|c\nx:9|ms\nx:7|g\n");
    assert_series(receiver, "x{metric_type=counter}", 1, 1, 1);
    assert_series(receiver, "x", 1, 9, 9);
    assert_series(receiver, "x{metric_type=gauge}", 1, 7, 7);
    receiver_free(receiver);
}

TEST(a_timestamp_dates_its_line_and_none_is_later_than_the_read)
{
    struct receiver *receiver = receiver_new(ROOMY);
    receiver->snapshot.history.grid.origin_unix_ms = 1000000;
    intake_set_time(&receiver->intake, 100000000);
    receiver_read(receiver, text_of("t:1:2|ms|T1050.5\nt:4|ms|T1040\nt:8|ms|T1160\n"
                                    "t:16:32|ms|T1161\nt:64|ms|T1100000\nt:128|ms|Type\n"));
    receiver_seal(receiver);
    assert_series(receiver, "t", 5, 248, 128);
    assert_double_is(series_of(receiver, "t")->last_us, 100000000);
    assert_int_equal(receiver->intake.counts.future_timestamps, 3);
    assert_double_is(earlier_moments(receiver).sum.hi, 7);
    assert_double_is(earlier_moments(receiver).last, 2);
    assert_double_is(earlier_moments(receiver).last_us, 50500000);
    receiver_free(receiver);

    expect_refusal("t:1|ms|T", REASON(MALFORMED_LINE), "seconds since 1970");
    expect_refusal("t:1|ms|T-5", REASON(MALFORMED_LINE), "seconds since 1970");
    expect_refusal("t:1|ms|T2026-12-29", REASON(MALFORMED_LINE), "seconds since 1970");
    expect_refusal("t:1|ms|T1|T2", REASON(MALFORMED_LINE), "two different timestamps");
}

TEST(packed_values_share_their_rate_and_tags)
{
    expect("t:1:2:3|d|@0.5|#a:b", "t{a=b}", 6, 12, 3);
}

TEST(an_empty_value_among_packed_ones_is_skipped)
{
    expect("t:1::2|d\nt:4:|d\nt::8|d\nt:16|d::32|h", "t", 6, 63, 32);
    expect_refusal("t:::|d", REASON(MALFORMED_LINE), "the value is empty");
    expect_refusal("t:1|ms:|ms", REASON(MALFORMED_LINE), "the value is empty");
}

TEST(a_rate_without_its_at_sign_is_refused)
{
    const char *lines[] = {"t:1|ms|0.25", "t:1|c|.5|#a:b", "t:1|c|#a:b|1e-2", "t:1|c|0.1:200|ms"};
    for (size_t i = 0; i < LENGTH(lines); i++)
        expect_refusal(lines[i], REASON(BAD_WEIGHT), "lacks the @ of a sample rate");
    expect("t:1|ms|info|nan|-", "t", 1, 1, 1);
}

TEST(a_line_may_hold_several_metrics_each_with_its_rate)
{
    struct receiver *receiver = take("x:1|c:200|ms\ny:1|c|@0.1:200|ms:4|g|@0.5|#a:b\n");
    assert_series(receiver, "x{metric_type=counter}", 1, 1, 1);
    assert_series(receiver, "x", 1, 200, 200);
    assert_series(receiver, "y{a=b,metric_type=counter}", 10, 10, 1);
    assert_series(receiver, "y{a=b}", 1, 200, 200);
    assert_series(receiver, "y{a=b,metric_type=gauge}", 1, 4, 4);
    receiver_free(receiver);
}

TEST(fields_come_in_any_order_and_empty_ones_are_nothing)
{
    expect("t:1|ms|@0.5|#a:b\nt:1|ms|#a:b|@0.5\nt:1|ms||#,a:b,,|#|@0.5|\n", "t{a=b}", 6, 6, 1);
    expect("t:1|ms|#\nt,:1|ms\n", "t", 2, 2, 1);
}

TEST(unknown_fields_are_passed_over)
{
    expect("g:4|g|c:f1ce\ng:4|g|e:it-false,cn-app\ng:4|g|card:low\ng:4|g|T1656581400\ng:4|g|new\n",
           GAUGE, 5, 20, 4);
}

TEST(events_and_checks_are_unsupported)
{
    expect_refusal("_e{5,4}:title|text", REASON(UNSUPPORTED), "events");
    expect_refusal("_sc|db|0", REASON(UNSUPPORTED), "service checks");
}

static void expect_set(const char *text, const char *series, double count, double distinct)
{
    expect(text, series, count, count, 1);
    struct receiver *receiver = take(text);
    struct changes_cursor cursor = {.changes = &receiver->seal->changes};
    changes_next(&cursor, &(struct text){0});
    assert_double_is(distinct_count(cursor.sketch), distinct);
    receiver_free(receiver);
}

TEST(a_sets_member_is_any_text)
{
    expect_set("u:alice|s\nu:bob|s|@0.1\nu:alice|s\r\nu:Alice|s", "u{metric_type=set}", 4, 3);
    expect_set("u:5|s\nu:5.0|s\nu:5|s\nu:NaN|s\nu:1e200|s", "u{metric_type=set}", 5, 4);
    expect_set("u:9007199254740993|s\nu:9007199254740992|s", "u{metric_type=set}", 2, 2);
    expect_set("ip:2001:db8::1|s\nip:::1|s\nip:2001:db9::1|s", "ip{metric_type=set}", 3, 3);
    expect_set("A::b:x|s|#k:v\nA::b,k=v:y|s", "A::b{k=v,metric_type=set}", 2, 2);
    expect_set("u:a|su:b|su:a|s", "u{metric_type=set}", 3, 2);
    expect_refusal("u:|s", REASON(MALFORMED_LINE), "the value is empty");
    expect_refusal("u,peer=h:9001:al|s", REASON(MALFORMED_LINE), "ambiguous");
}

TEST(a_bad_line_costs_that_line_and_all_of_it)
{
    expect_refusal("t:NaN|ms", REASON(NOT_FINITE), "NaN");
    expect_refusal("t:1:NaN:3|d", REASON(NOT_FINITE), "NaN");
    expect_refusal("t:Infinity|ms", REASON(NOT_FINITE), "infinity");
    expect_refusal("t:1e200|ms", REASON(VALUE_TOO_LARGE), "1e100");
    expect_refusal("t:|ms", REASON(MALFORMED_LINE), "the value is empty");
    expect_refusal("t:.|ms", REASON(MALFORMED_LINE), "not a number");
    expect_refusal("t:12abc|ms", REASON(MALFORMED_LINE), "\"12abc\" is not a number");
    expect_refusal("a:1|h|#j:ab:2|h|#j:b", REASON(MALFORMED_LINE), "may lack the newline");
    expect_refusal("t:1,5|ms", REASON(MALFORMED_LINE), "not a number");
    expect_refusal("t:1", REASON(MALFORMED_LINE), "no |TYPE");
    expect_refusal("t 1 1656581400", REASON(MALFORMED_LINE), "NAME:VALUE|TYPE");
    expect_refusal("t:1|zz", REASON(MALFORMED_LINE), "the type \"zz\"");
    expect_refusal("t:1|ms t:2|ms", REASON(MALFORMED_LINE), "lack the newline");
    expect_refusal("t:1.2.3|ms", REASON(MALFORMED_LINE), "not a number");
    expect_refusal(":1|ms", REASON(BAD_KEY), "name is empty");
    expect_refusal("t\x01:1|ms", REASON(BAD_KEY), "control character");
    expect_refusal("t:1:3:x|d", REASON(MALFORMED_LINE), "\"x\" is not a number");
    expect_refusal("t:1|ms:2", REASON(MALFORMED_LINE), "no |TYPE");
    expect_refusal("t:1|ms:2|c|#metric_type:x", REASON(BAD_KEY), "two values");
}

TEST(blank_lines_carriage_returns_and_a_byte_order_mark_change_nothing)
{
    expect("\xef\xbb\xbft:1|ms\r\n\n\r\n \t\n  t:2|ms \nt:3|ms\r\n", "t", 3, 6, 3);
    expect("t:1|ms|#a:b\r\nt:2|ms|#a:b\n", "t{a=b}", 2, 3, 2);
}

TEST(messages_that_run_together_are_parted_where_only_one_reading_fits)
{
    expect("s:1|mss:2|mss:4|ms", "s", 3, 7, 4);
    expect("c:1|cc:2|c|@0.5c:3|c|@0.01c:4|c:5|c", "c{metric_type=counter}", 105, 314, 5);
    expect("5xx:7|g5xx:-3|g", "5xx{metric_type=gauge}", 2, 11, 4);
    expect("e:1|ms|@0.5e:2|ms", "e", 3, 4, 2);
    expect("A::b:80:1|cA::b:80:2|c|@0.5A::b:80:4|c", "A::b:80{metric_type=counter}", 4, 9, 4);
    expect("t#a=1:1|ms[a=1]t:2|mst[a=1]:4:8|ms", "t{a=1}", 4, 15, 8);

    struct receiver *receiver = take("t:1|msu:|st:NaN|mst:2|ms|@0.25t:4|ms|@0.55xx:1|ct:8|ms");
    assert_int_equal(receiver->bad_lines, 5);
    assert_contains(receiver->latest.text, "runs into the next name");
    assert_int_equal(receiver->seal->changes.count, 1);
    assert_series(receiver, "t", 2, 9, 8);
    receiver_free(receiver);
}

TEST(a_slip_is_not_taken_for_two_messages)
{
    expect_refusal("t:1|c#shard:3|@0.5", REASON(MALFORMED_LINE), "the type");
    expect_refusal("t:1|count|#a:b|@0.5", REASON(MALFORMED_LINE), "the type");
    expect_refusal("t:1|ms|@0.5#a:b|T1", REASON(BAD_WEIGHT), "the sample rate");
    expect_refusal("_e{1,7}:a|see t:1|p:low", REASON(UNSUPPORTED), "events");
    expect("t:1|ms|c:f1ce|@0.5", "t", 2, 2, 1);
}

TEST(an_old_timestamp_is_found_in_any_part_of_a_stream_and_a_cut_one_is_not_old)
{
    static const char *const old[] = {"a:1|c|T999\n", "a:1|c|T999\r\n", "a:1|c|T9.5e2|#b:c",
                                      "c|T2000\nTa:1|c|Tag|T0 \n"};
    for (size_t i = 0; i < LENGTH(old); i++)
        assert_true(statsd_has_dated(text_of(old[i]), 1000));
    const char *live = "a:1|c|T1000\nT5:1|c|#T5|Tag\nb:1|g|T1.5e+3|#a\nb:1|g|T1000.5\r\n";
    for (size_t from = 0; from <= strlen(live); from++)
        for (size_t to = from; to <= strlen(live); to++)
            assert_false(statsd_has_dated((struct text){live + from, to - from}, 1000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timings_histograms_and_distributions_are_plain_samples),
        cmocka_unit_test(a_value_may_have_a_sign_an_exponent_or_a_bare_point),
        cmocka_unit_test(a_rate_is_a_weight_and_leaves_the_value),
        cmocka_unit_test(mixed_rates_give_the_weighted_variance),
        cmocka_unit_test(an_impossible_rate_is_refused),
        cmocka_unit_test(the_sum_of_a_counter_is_its_total),
        cmocka_unit_test(one_name_with_three_types_is_three_series),
        cmocka_unit_test(a_timestamp_dates_its_line_and_none_is_later_than_the_read),
        cmocka_unit_test(packed_values_share_their_rate_and_tags),
        cmocka_unit_test(an_empty_value_among_packed_ones_is_skipped),
        cmocka_unit_test(a_rate_without_its_at_sign_is_refused),
        cmocka_unit_test(a_line_may_hold_several_metrics_each_with_its_rate),
        cmocka_unit_test(fields_come_in_any_order_and_empty_ones_are_nothing),
        cmocka_unit_test(unknown_fields_are_passed_over),
        cmocka_unit_test(events_and_checks_are_unsupported),
        cmocka_unit_test(a_sets_member_is_any_text),
        cmocka_unit_test(a_bad_line_costs_that_line_and_all_of_it),
        cmocka_unit_test(blank_lines_carriage_returns_and_a_byte_order_mark_change_nothing),
        cmocka_unit_test(messages_that_run_together_are_parted_where_only_one_reading_fits),
        cmocka_unit_test(a_slip_is_not_taken_for_two_messages),
        cmocka_unit_test(
            an_old_timestamp_is_found_in_any_part_of_a_stream_and_a_cut_one_is_not_old),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
