/* What each kind of line means. */
#include "tests/unit/statsd/check.h"

/* Reads the text once, and in another receiver again and again: a known spelling takes another path
 * than a new one, and both must give the same bits. */
static struct receiver *take(const char *text)
{
    struct receiver *cold = receiver_new(ROOMY), *warm = receiver_new(ROOMY);
    for (size_t turn = 0; turn < 3; turn++) {
        receiver_seal(warm);
        tally_free(warm->intake.refusals);
        warm->intake.refusals = NULL;
        warm->bad_lines = 0;
        statsd_gauges_free(&warm->gauges);
        statsd_gauges_init(&warm->gauges);
        receiver_read(warm, text_of(text));
        receiver_close(warm);
    }
    receiver_read(cold, text_of(text));
    receiver_close(cold);
    assert_true(receivers_agree(cold, warm));
    receiver_free(cold);
    return warm;
}

static void expect(const char *text, const char *series, double count, double sum, double last)
{
    struct receiver *receiver = take(text);
    if (receiver->bad_lines > 0 || receiver->seal->changes.count != 1)
        fail_msg("%s gives %zu series. %s", text, receiver->seal->changes.count,
                 receiver->latest.text);
    assert_series(receiver, series, count, sum, last);
    receiver_free(receiver);
}

/* Between two good lines, which must count as if it were not there. */
static void expect_refusal(const char *line, reason_t reason, const char *message)
{
    char text[8192];
    snprintf(text, sizeof text, "t:1|ms\n%s\nt:2|ms\n", line);
    struct receiver *receiver = take(text);
    if (receiver->bad_lines != 1 || refused_for(receiver, reason) != 1)
        fail_msg("%s is not refused once for its reason. %s", line, receiver->latest.text);
    assert_contains(receiver->latest.text, message);
    assert_int_equal(receiver->seal->changes.count, 1);
    assert_series(receiver, "t", 2, 3, 2);
    receiver_free(receiver);
}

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

#define GAUGE "g{metric_type=gauge}"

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

#define TAGGED_GAUGE "g{a=b,metric_type=gauge}"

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
    expect("g:0|g|#a:b\ng:-5|g|#a:b\ng:-1|g|#a:b\n", TAGGED_GAUGE, 2, -11, -6);
    expect("g:-5|g\ng:+1|g\ng:-1|g\n", GAUGE, 3, -14, -5);
    expect("g,a=b:7|g\ng,a=b:-5|g|@1|new\n", TAGGED_GAUGE, 2, 9, 2);
}

TEST(with_delta_every_sign_is_a_change)
{
    struct receiver *receiver = receiver_new(ROOMY);
    receiver->statsd.gauge_signs = GAUGE_SIGNS_DELTA;
    receiver_read(receiver, text_of("g:-5|g|#a:b\ng:-5|g|#a:b\n"));
    receiver_seal(receiver);
    assert_series(receiver, TAGGED_GAUGE, 2, -15, -10);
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

/* The moments of the seal's one series from before its own span. */
static struct moments earlier_moments(const struct receiver *receiver)
{
    assert_int_equal(receiver->seal->changes.earlier.count, 1);
    Piece__Part *part = piece_unpack(receiver->seal->changes.earlier.at[0]);
    assert_int_equal(part_series_count(part), 1);
    struct moments moments = *moments_column(part->moments);
    message_free(part);
    return moments;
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

TEST(packed_values_share_their_rate_and_tags)
{
    expect("t:1:2:3|d|@0.5|#a:b", "t{a=b}", 6, 12, 3);
}

TEST(a_line_may_hold_several_metrics_each_with_its_rate)
{
    struct receiver *receiver = take("x:1|c:200|ms\ny:1|c|@0.1:200|ms:4|g|@0.5|#a:b\n");
    assert_series(receiver, "x{metric_type=counter}", 1, 1, 1);
    assert_series(receiver, "x", 1, 200, 200);
    assert_series(receiver, "y{a=b,metric_type=counter}", 10, 10, 1);
    assert_series(receiver, "y{a=b}", 1, 200, 200);
    assert_series(receiver, "y{a=b,metric_type=gauge}", 2, 8, 4);
    receiver_free(receiver);
}

TEST(every_dialect_and_order_of_tags_is_one_series)
{
    expect("t:1|ms|#b:2,a:1\nt:1|ms|#a:1,b:2\nt,b=2,a=1:1|ms\nt;a=1;b=2:1|ms\nt,a=1:1|ms|#b=2\n",
           "t{a=1,b=2}", 5, 5, 1);
}

TEST(a_tag_splits_at_its_first_colon_and_needs_no_value)
{
    expect("t:1|ms|#url:http://h:80,canary", "t{canary=,url=http://h:80}", 1, 1, 1);
}

TEST(the_values_of_a_repeated_key_are_joined_in_order)
{
    expect("t:1|ms|#role:b,role:a", "t{role=a,b}", 1, 1, 1);
    expect("t:1|ms|#s:2,r:c,r:a,r,s:1,r:b,r:a,z:9", "t{r=a,b,c,s=1,2,z=9}", 1, 1, 1);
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

TEST(events_checks_and_sets_are_unsupported)
{
    expect_refusal("_e{5,4}:title|text", REASON(UNSUPPORTED), "events");
    expect_refusal("_sc|db|0", REASON(UNSUPPORTED), "service checks");
    expect_refusal("u:alice|s", REASON(UNSUPPORTED), "sets");
    expect_refusal("u:5|s", REASON(UNSUPPORTED), "sets");
}

TEST(a_bad_line_costs_that_line_and_all_of_it)
{
    expect_refusal("t:NaN|ms", REASON(NOT_FINITE), "NaN");
    expect_refusal("t:Infinity|ms", REASON(NOT_FINITE), "infinity");
    expect_refusal("t:1e200|ms", REASON(VALUE_TOO_LARGE), "1e100");
    expect_refusal("t:|ms", REASON(MALFORMED_LINE), "the value \"\" is not a number");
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
    expect_refusal("t:1:x:3|d", REASON(MALFORMED_LINE), "\"x\" is not a number");
    expect_refusal("t:1|ms:2", REASON(MALFORMED_LINE), "no |TYPE");
    expect_refusal("t:1|ms:2|c|#metric_type:x", REASON(BAD_KEY), "two values");
}

TEST(tags_past_the_limits_are_refused)
{
    char distinct[8000] = "t:1|ms|#", repeated[8000] = "t:1|ms|#";
    for (int i = 0; i <= KEY_MAX_TAGS; i++) {
        sprintf(distinct + strlen(distinct), "k%d,", i);
        sprintf(repeated + strlen(repeated), "k:%070d,", i);
    }
    expect_refusal(distinct, REASON(TOO_MANY_TAGS), "64 tags");
    expect_refusal(repeated, REASON(KEY_TOO_LONG), "4096 bytes");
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

    struct receiver *receiver = take("t:1|msu:al|st:NaN|mst:2|ms|@0.25t:4|ms|@0.55xx:1|ct:8|ms");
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
        cmocka_unit_test(a_sign_changes_a_gauge),
        cmocka_unit_test(zero_and_then_a_decrease_set_a_negative_gauge),
        cmocka_unit_test(across_two_reads_the_zero_counts_too),
        cmocka_unit_test(the_pair_is_found_however_many_gauges_came_before_it),
        cmocka_unit_test(a_minus_from_datadog_is_a_value),
        cmocka_unit_test(a_minus_changes_a_gauge_that_has_shown_itself_relative),
        cmocka_unit_test(with_delta_every_sign_is_a_change),
        cmocka_unit_test(saved_readings_go_on_with_what_their_signs_have_shown),
        cmocka_unit_test(the_last_of_a_gauge_is_its_reading_whichever_worker_set_it),
        cmocka_unit_test(a_timestamp_dates_its_line_and_none_is_later_than_the_read),
        cmocka_unit_test(an_older_gauge_line_is_a_sample_and_leaves_the_reading),
        cmocka_unit_test(a_dated_change_is_later_than_the_reading_that_it_changes),
        cmocka_unit_test(gauge_lines_of_one_timestamp_count_in_their_order),
        cmocka_unit_test(long_keys_count_as_several_readings),
        cmocka_unit_test(absolute_gauges_take_a_sign_as_part_of_the_value),
        cmocka_unit_test(a_change_past_the_limit_leaves_the_reading),
        cmocka_unit_test(packed_values_share_their_rate_and_tags),
        cmocka_unit_test(a_line_may_hold_several_metrics_each_with_its_rate),
        cmocka_unit_test(every_dialect_and_order_of_tags_is_one_series),
        cmocka_unit_test(a_tag_splits_at_its_first_colon_and_needs_no_value),
        cmocka_unit_test(the_values_of_a_repeated_key_are_joined_in_order),
        cmocka_unit_test(fields_come_in_any_order_and_empty_ones_are_nothing),
        cmocka_unit_test(unknown_fields_are_passed_over),
        cmocka_unit_test(events_checks_and_sets_are_unsupported),
        cmocka_unit_test(a_bad_line_costs_that_line_and_all_of_it),
        cmocka_unit_test(tags_past_the_limits_are_refused),
        cmocka_unit_test(blank_lines_carriage_returns_and_a_byte_order_mark_change_nothing),
        cmocka_unit_test(messages_that_run_together_are_parted_where_only_one_reading_fits),
        cmocka_unit_test(a_slip_is_not_taken_for_two_messages),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
