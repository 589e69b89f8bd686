/* The reports of invalid values, as a node hears them. */
#include <math.h>

#include "client/lib/invalid.h"
#include "tests/unit/client/lib/lib_mock.h"

static struct mock node;
static welford *handle;
static welford_series x;

static int start(void **state __attribute__((unused)))
{
    node = mock_listen();
    assert_ok(welford_open(node.address, &handle));
    node.handle = handle;
    assert_ok(welford_series_open(handle, "x", (const char *[]){"job=a", NULL}, &x));
    return 0;
}

static int stop(void **state __attribute__((unused)))
{
    welford_close(handle, 0);
    mock_stop(&node);
    return 0;
}

/* Answers the handle's Hello, and returns the last series that it then defines. */
static Welford__Series *hear_counter(void)
{
    mock_accept(&node);
    mock_welcome(&node, 5, false, 0);
    Welford__Define *define = mock_hear(&node, DEFINE)->define;
    return define->series[define->n_series - 1];
}

static void hear_report(double count)
{
    Welford__Batch *batch = mock_hear(&node, BATCH)->batch;
    assert_int_equal(batch->n_values, 1);
    assert_double_is(batch->values[0], count);
}

static bool is(ProtobufCBinaryData bytes, const char *text)
{
    return text_equal(text_of_bytes(bytes), text_of(text));
}

TEST(every_form_of_push_reports_and_counts_no_sample_for_it)
{
    const double values[] = {NAN, 1, -INFINITY, 2}, ones[] = {1, 1, 1, 1};
    const welford_series four[] = {x, x, x, x};
    const welford_status statuses[] = {
        welford_push(handle, x, NAN),
        welford_push_weighted(handle, x, 1e101, 9),
        welford_push_named(handle, "x", (const char *[]){"job=a", NULL}, INFINITY),
        welford_push_summary(handle, x, 9, 1, NAN, NULL, NULL),
        welford_push_f64(handle, x, values, 4),
        welford_push_f32(handle, x, (float[]){NAN, NAN}, 2),
        welford_push_interleaved(handle, four, values, 4),
        welford_push_columns_f64(handle, four, values, 2, 1, 2),
        welford_push_columns_weighted(handle, four, values, ones, 2, 2),
        welford_push_summaries(handle, four, ones, values, ones, NULL, NULL, 4),
    };
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        assert_int_equal(statuses[i], WELFORD_INVALID);
    assert_count(handle, INVALID_PENDING, 16);

    Welford__Series *counter = hear_counter();
    assert_true(is(counter->name, "x.invalid") && counter->n_tags == 2);
    assert_true(is(counter->tags[0]->key, "job") && is(counter->tags[0]->value, "a"));
    assert_true(is(counter->tags[1]->key, "metric_type") && is(counter->tags[1]->value, "counter"));
    Welford__Batch *batch;
    double received = 0;
    do
        received += (batch = mock_hear(&node, BATCH)->batch)->values[0];
    while (received < 16);
    assert_double_is(received, 16);
    mock_ack(&node, batch->number, 0);
    assert_ok(welford_flush(handle, 5000));
    assert_count(handle, ACCEPTED, 0);
    assert_count(handle, INVALID, 16);
    assert_count(handle, INVALID_PENDING, 0);
    assert_count(handle, INVALID_IN_DOUBT, 0);
}

TEST(a_name_at_the_limit_is_cut_between_characters)
{
    char name[NAME_MAX_BYTES + 1] = "a", expected[NAME_MAX_BYTES + 1];
    for (size_t size = 1; size < NAME_MAX_BYTES - 1; size += 2)
        memcpy(name + size, "é", sizeof "é");
    snprintf(expected, sizeof expected, "%.503s.invalid", name);
    welford_push_named(handle, name, (const char *[]){"metric_type=gauge", NULL}, NAN);
    Welford__Series *counter = hear_counter();
    assert_true(is(counter->name, expected));
    assert_true(counter->n_tags == 1 && is(counter->tags[0]->value, "counter"));
}

TEST(a_full_set_of_tags_is_kept_without_the_type)
{
    char texts[KEY_MAX_TAGS][16];
    const char *tags[KEY_MAX_TAGS + 1] = {0};
    for (int i = 0; i < KEY_MAX_TAGS; i++) {
        snprintf(texts[i], sizeof texts[i], "t%02d=1", i);
        tags[i] = texts[i];
    }
    welford_push_named(handle, "y", tags, NAN);
    Welford__Series *counter = hear_counter();
    assert_true(is(counter->name, "y.invalid") && counter->n_tags == KEY_MAX_TAGS);
    assert_true(is(counter->tags[0]->key, "t00"));
}

TEST(a_key_at_the_limit_loses_its_last_tag)
{
    char last[KEY_MAX_BYTES] = "z=";
    memset(last + 2, 'v', KEY_MAX_BYTES - strlen("y,a=1,z="));
    welford_push_named(handle, "y", (const char *[]){last, "a=1", NULL}, NAN);
    Welford__Series *counter = hear_counter();
    assert_true(is(counter->name, "y.invalid") && counter->n_tags == 1);
    assert_true(is(counter->tags[0]->key, "a"));
}

static void fill_window(void)
{
    static const double zeros[1000];
    assert_ok(welford_set_window_bytes(handle, 1 << 20));
    while (welford_push_f64(handle, x, zeros, 1000) == WELFORD_OK)
        continue;
}

TEST(reports_add_up_while_the_window_is_full)
{
    fill_window();
    for (int i = 0; i < 50000; i++)
        assert_int_equal(welford_push(handle, x, NAN), WELFORD_INVALID);
    assert_contains(welford_error(handle), "NaN");
    hear_counter();
    Welford__Batch *batch;
    while ((batch = mock_hear(&node, BATCH)->batch)->n_runs > 0)
        mock_ack(&node, batch->number, 0);
    assert_double_is(batch->values[0], 50000);
}

TEST(the_counters_that_wait_for_room_are_bounded)
{
    fill_window();
    for (int i = 0; i < INVALID_MAX_COUNTERS + 7; i++) {
        char name[16];
        snprintf(name, sizeof name, "s%d", i);
        assert_int_equal(welford_push_named(handle, name, NULL, NAN), WELFORD_INVALID);
    }
    welford_push_named(handle, "s0", NULL, NAN);
    assert_count(handle, INVALID_PENDING, INVALID_MAX_COUNTERS + 1);
    assert_count(handle, INVALID_IN_DOUBT, 7);
}

TEST(a_report_that_is_refused_or_sent_to_a_lost_store_is_in_doubt)
{
    welford_push(handle, x, NAN);
    assert_int_equal(welford_flush(handle, 0), WELFORD_TIMED_OUT);
    assert_contains(welford_error(handle), "a report of invalid values");
    hear_counter();
    hear_report(1);
    mock_ack(&node, 1, 1);
    assert_ok(welford_flush(handle, 5000));
    assert_count(handle, INVALID_IN_DOUBT, 1);

    welford_push_f64(handle, x, (double[]){NAN, NAN}, 2);
    hear_report(2);
    mock_accept(&node);
    mock_welcome(&node, 6, false, 0);
    assert_ok(welford_flush(handle, 5000));
    assert_count(handle, INVALID_IN_DOUBT, 3);
    assert_count(handle, ACCEPTED, 0);
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, start, stop)
    const struct CMUnitTest tests[] = {
        CASE(every_form_of_push_reports_and_counts_no_sample_for_it),
        CASE(a_name_at_the_limit_is_cut_between_characters),
        CASE(a_full_set_of_tags_is_kept_without_the_type),
        CASE(a_key_at_the_limit_loses_its_last_tag),
        CASE(reports_add_up_while_the_window_is_full),
        CASE(the_counters_that_wait_for_room_are_bounded),
        CASE(a_report_that_is_refused_or_sent_to_a_lost_store_is_in_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
