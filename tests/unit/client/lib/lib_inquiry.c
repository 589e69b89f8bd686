/* Spans, timelines and watches, with a node that the test plays between the handle's steps. */
#include <math.h>
#include <netinet/tcp.h>

#include "client/lib/clock.h"
#include "proto/text.h"
#include "tests/unit/client/lib/lib_mock.h"

#define WAIT_MS 10000

static struct mock node;
static welford *handle;
static struct welford_query query;
static welford_answer *answer;

/* What the node answers. */
static Welford__Coverage coverage;
static Welford__Statistics statistics;

static int start(void **state __attribute__((unused)))
{
    node = mock_listen();
    assert_ok(welford_open(node.address, &handle));
    query = (struct welford_query)WELFORD_QUERY_INIT;
    answer = NULL;
    welford__coverage__init(&coverage);
    welford__statistics__init(&statistics);
    statistics.name = text_to_bytes(text_of("x"));
    return 0;
}

static int stop(void **state __attribute__((unused)))
{
    welford_answer_free(answer);
    welford_close(handle, 0);
    mock_stop(&node);
    return 0;
}

static welford_status next(int wait_ms)
{
    welford_answer_free(answer);
    return welford_ask_next(handle, wait_ms, &answer);
}

static void expect_nothing(int wait_ms)
{
    assert_ok(next(wait_ms));
    assert_null(answer);
}

static void expect_epoch(uint64_t epoch)
{
    assert_ok(next(WAIT_MS));
    assert_non_null(answer);
    assert_int_equal(welford_answer_coverage(answer)->epoch, epoch);
}

static void step_until_readable(int fd)
{
    for (int turn = 0; poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 0; turn++) {
        assert_true(turn < WAIT_MS);
        expect_nothing(1);
    }
}

static const Welford__Query *take_query(void)
{
    step_until_readable(node.listener);
    close(node.peer);
    node.peer = accept(node.listener, NULL, NULL);
    setsockopt(node.peer, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    step_until_readable(node.peer);
    mock_hear(&node, HELLO);
    mock_welcome(&node, 5, false, 0);
    step_until_readable(node.peer);
    return mock_hear(&node, QUERY)->query;
}

/* An epoch of 0 makes it a later page, which has no coverage. */
static void say_page(uint64_t epoch, bool more)
{
    Welford__Answer page = WELFORD__ANSWER__INIT;
    coverage.epoch = epoch;
    page.coverage = epoch ? &coverage : NULL;
    page.n_series = 1;
    page.series = &(Welford__Statistics *){&statistics};
    page.more = more;
    MOCK_SAY(&node, ANSWER, answer, &page);
}

static void expect_ended(void)
{
    assert_int_equal(next(0), WELFORD_INVALID);
    assert_contains(welford_error(handle), "no question is under way");
}

TEST(an_answer_has_its_timeline_and_its_gaps)
{
    Welford__Figures figures = WELFORD__FIGURES__INIT;
    figures.rate = 5, figures.count_rate = 6, figures.last_sum = 7, figures.distinct = 8;
    figures.n_quantiles = figures.n_values = 2;
    figures.quantiles = (double[]){0.5, 0.9};
    figures.values = (double[]){1, 4};
    figures.quantiles_covered = 0.75;
    Welford__Bucket early = WELFORD__BUCKET__INIT, late = WELFORD__BUCKET__INIT;
    early.from_unix_ms = 1000, early.to_unix_ms = 2000;
    early.count = 2, early.mean = 3, early.m2 = 8, early.min = 1, early.max = 5;
    early.figures = statistics.figures = &figures;
    late.count = 1;
    statistics.n_buckets = 2;
    statistics.buckets = (Welford__Bucket *[]){&early, &late};
    Welford__Span gap = WELFORD__SPAN__INIT;
    gap.from_unix_ms = 3000, gap.to_unix_ms = 4000;
    coverage.n_gaps = coverage.n_absent = 1;
    coverage.gaps = &(Welford__Span *){&gap};
    coverage.absent = (char *[]){"ash"};
    coverage.no_keeper = true;
    coverage.asked_from_unix_ms = query.from_unix_ms = 1500;
    coverage.asked_to_unix_ms = query.to_unix_ms = 9000;
    coverage.step_ms = query.step_ms = 1000;

    assert_ok(welford_ask_start(handle, &query, WAIT_MS));
    const Welford__Query *asked = take_query();
    assert_true(asked->from_unix_ms == 1500 && asked->to_unix_ms == 9000);
    assert_true(asked->step_ms == 1000 && asked->timeline && !asked->watch);
    say_page(1, false);
    expect_epoch(1);
    const struct welford_coverage *covers = welford_answer_coverage(answer);
    assert_true(covers->no_keeper && covers->gap_count == 1 && covers->step_ms == 1000);
    assert_true(covers->gaps[0].from_unix_ms == 3000 && covers->gaps[0].to_unix_ms == 4000);
    assert_string_equal(covers->absent[0], "ash");
    const struct welford_statistics *series = welford_answer_at(answer, 0);
    assert_string_equal(series->name, "x");
    assert_double_is(welford_quantile_of(series, 0.9), 4);
    assert_int_equal(series->bucket_count, 2);
    const struct welford_bucket *got = series->buckets[0];
    assert_true(got->from_unix_ms == 1000 && got->to_unix_ms == 2000);
    assert_true(got->count == 2 && got->mean == 3 && got->min == 1 && got->max == 5);
    assert_true(got->variance == 4 && got->stddev == 2 && got->sample_variance == 8);
    assert_true(got->rate == 5 && got->count_rate == 6 && got->last_sum == 7 && got->distinct == 8);
    assert_true(got->quantile_count == 2 && got->quantiles_covered == 0.75);
    assert_true(got->quantiles[1].quantile == 0.9 && got->quantiles[1].value == 4);
    got = series->buckets[1];
    assert_true(got->count == 1 && isnan(got->rate) && isnan(got->sample_variance));
    assert_null(got->quantiles);
    expect_ended();
}

TEST(a_node_that_does_not_echo_a_time_gives_no_totals)
{
    int64_t *fields[] = {&query.from_unix_ms, &query.to_unix_ms, &query.step_ms};
    for (size_t i = 0; i < 6; i++) {
        *fields[i / 2] = 5000;
        assert_ok((i % 2 ? welford_watch_start : welford_ask_start)(handle, &query, WAIT_MS));
        take_query();
        say_page(1, false);
        assert_int_equal(next(WAIT_MS), WELFORD_REFUSED);
        assert_null(answer);
        assert_contains(welford_error(handle), "0.1.0");
        expect_ended();
        *fields[i / 2] = 0;
    }
}

TEST(a_bad_span_names_its_cause)
{
    const struct {
        int64_t from_unix_ms, to_unix_ms, window_ms, step_ms;
        const char *cause;
    } cases[] = {{-1, 0, 0, 0, "1970"},    {0, -1, 0, 0, "1970"}, {5, 5, 0, 0, "end after"},
                 {5, 0, 1, 0, "not both"}, {0, 0, 0, -1, "step"}, {0, 0, -1, 0, "window"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        query.from_unix_ms = cases[i].from_unix_ms, query.to_unix_ms = cases[i].to_unix_ms;
        query.window_ms = cases[i].window_ms, query.step_ms = cases[i].step_ms;
        assert_int_equal(welford_ask(handle, &query, 0, &answer), WELFORD_INVALID);
        assert_contains(welford_error(handle), cases[i].cause);
    }
}

TEST(an_earlier_header_asks_for_no_span_whatever_follows_its_query)
{
    query.size = offsetof(struct welford_query, from_unix_ms);
    query.from_unix_ms = query.to_unix_ms = query.timeline = query.step_ms = 7;
    assert_ok(welford_ask_start(handle, &query, WAIT_MS));
    const Welford__Query *asked = take_query();
    assert_false(asked->from_unix_ms || asked->to_unix_ms || asked->timeline || asked->step_ms);
}

TEST(the_timeout_is_for_each_page)
{
    assert_ok(welford_ask_start(handle, &query, 1000));
    take_query();
    for (int page = 0; page < 12; page++) {
        say_page(page == 0, true);
        expect_nothing(100);
    }
    int64_t last_page_ms = clock_now_ms();
    say_page(0, true);
    assert_int_equal(next(WELFORD_FOREVER), WELFORD_TIMED_OUT);
    assert_null(answer);
    assert_true(clock_now_ms() - last_page_ms >= 1000);
}

TEST(a_watch_that_is_behind_skips_to_the_newest_whole_answer)
{
    assert_ok(welford_watch_start(handle, &query, WAIT_MS));
    assert_true(take_query()->watch);
    say_page(1, false);
    say_page(2, false);
    say_page(3, true);
    expect_epoch(2);
    expect_nothing(0);
    say_page(0, false);
    expect_epoch(3);
    assert_int_equal(welford_answer_size(answer), 2);

    welford_ask_stop(handle);
    assert_int_equal(read(node.peer, &(char){0}, 1), 0);
    expect_ended();
}

TEST(a_watch_reports_a_break_and_goes_on_with_no_half_or_repeated_answer)
{
    query.fresh = true;
    assert_ok(welford_watch_start(handle, &query, WAIT_MS));
    assert_true(take_query()->fresh);
    say_page(1, false);
    say_page(2, true);
    shutdown(node.peer, SHUT_RDWR);
    expect_epoch(1);
    assert_int_equal(next(WAIT_MS), WELFORD_UNREACHABLE);
    assert_contains(welford_error(handle), node.address);

    assert_false(take_query()->fresh);
    say_page(1, false);
    expect_nothing(10);
    coverage.stale = true;
    for (int repeat = 0; repeat < 2; repeat++) {
        say_page(1, false);
        expect_epoch(1);
        assert_int_equal(welford_answer_size(answer), 1);
    }
}

TEST(a_watch_asks_a_quiet_node_again_and_reports_one_that_stays_so)
{
    assert_ok(welford_watch_start(handle, &query, 500));
    take_query();
    say_page(1, false);
    expect_epoch(1);
    take_query();
    assert_int_equal(next(WAIT_MS), WELFORD_TIMED_OUT);
    take_query();
    say_page(2, false);
    expect_epoch(2);
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, start, stop)
    const struct CMUnitTest tests[] = {
        CASE(an_answer_has_its_timeline_and_its_gaps),
        CASE(a_node_that_does_not_echo_a_time_gives_no_totals),
        CASE(a_bad_span_names_its_cause),
        CASE(an_earlier_header_asks_for_no_span_whatever_follows_its_query),
        CASE(the_timeout_is_for_each_page),
        CASE(a_watch_that_is_behind_skips_to_the_newest_whole_answer),
        CASE(a_watch_reports_a_break_and_goes_on_with_no_half_or_repeated_answer),
        CASE(a_watch_asks_a_quiet_node_again_and_reports_one_that_stays_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
