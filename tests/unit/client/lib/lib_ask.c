#include <math.h>
#include <pthread.h>

#include "tests/unit/client/lib/lib_mock.h"

static void say_page(struct mock *node, const char *name, double count, bool more)
{
    Welford__Coverage coverage = WELFORD__COVERAGE__INIT;
    Welford__Statistics statistics = WELFORD__STATISTICS__INIT;
    Welford__Answer answer = WELFORD__ANSWER__INIT;
    coverage.epoch = 9;
    coverage.n_absent = 1;
    coverage.absent = (char *[]){"ash"};
    coverage.n_late = 2;
    coverage.late = (char *[]){"birch", "cedar"};
    coverage.uncovered = 0.25;
    statistics.name = (ProtobufCBinaryData){strlen(name), (uint8_t *)name};
    statistics.count = count;
    statistics.m2 = 8;
    answer.coverage = &coverage;
    answer.n_series = 1;
    answer.series = &(Welford__Statistics *){&statistics};
    answer.more = more;
    MOCK_SAY(node, ANSWER, answer, &answer);
}

/* Answers two questions, each on a connection of its own, and breaks off the second answer. */
static void *serve(void *node)
{
    for (int question = 0; question < 2; question++) {
        mock_accept(node);
        mock_welcome(node, 5, false, 0);
        mock_hear(node, QUERY);
        say_page(node, "a", 2, true);
        if (question == 0)
            say_page(node, "b", 1, false);
        shutdown(((struct mock *)node)->peer, SHUT_RDWR);
    }
    return NULL;
}

TEST(a_question_passes_a_silent_server_and_is_answered_whole_or_not_at_all)
{
    struct mock silent = mock_listen(), node = mock_listen();
    char servers[80];
    snprintf(servers, sizeof servers, "%s,%s", silent.address, node.address);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, serve, &node), 0);
    welford *handle;
    welford_answer *answer;
    struct welford_query query = WELFORD_QUERY_INIT;
    assert_ok(welford_open(servers, &handle));

    assert_ok(welford_ask(handle, &query, 3000, &answer));
    const struct welford_coverage *coverage = welford_answer_coverage(answer);
    assert_int_equal(coverage->epoch, 9);
    assert_string_equal(coverage->absent[0], "ash");
    assert_null(coverage->absent[1]);
    assert_string_equal(coverage->late[0], "birch");
    assert_string_equal(coverage->late[1], "cedar");
    assert_null(coverage->late[2]);
    assert_double_is(coverage->covered, 0.75);
    assert_int_equal(welford_answer_size(answer), 2);
    assert_double_is(welford_answer_at(answer, 0)->stddev, 2);
    assert_string_equal(welford_answer_at(answer, 1)->name, "b");
    assert_true(isnan(welford_answer_at(answer, 1)->sample_variance));
    welford_answer_free(answer);

    assert_int_equal(welford_ask(handle, &query, 10000, &answer), WELFORD_UNREACHABLE);
    assert_null(answer);
    assert_contains(welford_error(handle), node.address);
    pthread_join(thread, NULL);
    welford_close(handle, 0);
    mock_stop(&silent);
    mock_stop(&node);
}

static void *drop_a_delete(void *node)
{
    mock_accept(node);
    mock_welcome(node, 5, false, 0);
    mock_hear(node, REMOVE);
    shutdown(((struct mock *)node)->peer, SHUT_RDWR);
    return NULL;
}

TEST(a_delete_without_a_reply_is_in_doubt_and_goes_to_no_other_server)
{
    struct mock node = mock_listen(), other = mock_listen();
    char servers[80];
    snprintf(servers, sizeof servers, "%s,%s", node.address, other.address);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, drop_a_delete, &node), 0);
    welford *handle;
    assert_ok(welford_open(servers, &handle));
    assert_int_equal(welford_delete(handle, "", NULL, 10000, NULL), WELFORD_INVALID);
    assert_int_equal(welford_delete(handle, "x", NULL, 10000, NULL), WELFORD_IN_DOUBT);
    assert_int_equal(poll(&(struct pollfd){other.listener, POLLIN, 0}, 1, 0), 0);
    pthread_join(thread, NULL);
    welford_close(handle, 0);
    mock_stop(&node);
    mock_stop(&other);
}

TEST(a_query_is_read_only_as_far_as_its_size)
{
    struct mock silent = mock_listen();
    welford *handle;
    welford_answer *answer;
    struct welford_query query = WELFORD_QUERY_INIT;
    query.compare = 9;
    assert_ok(welford_open(silent.address, &handle));
    assert_int_equal(welford_ask(handle, &query, 0, &answer), WELFORD_INVALID);
    query.compare = WELFORD_COMPARE_BOTH;
    query.by = (const char *[]){"node", NULL};
    query.min_effect = -0.5;
    assert_int_equal(welford_ask(handle, &query, 0, &answer), WELFORD_INVALID);
    assert_contains(welford_error(handle), "min_effect");
    query.size = offsetof(struct welford_query, min_effect);
    assert_int_equal(welford_ask(handle, &query, 0, &answer), WELFORD_TIMED_OUT);
    query.compare = 9;
    query.size = offsetof(struct welford_query, window_ms);
    assert_int_equal(welford_ask(handle, &query, 0, &answer), WELFORD_TIMED_OUT);
    welford_close(handle, 0);
    mock_stop(&silent);
}

TEST(a_bad_address_is_reported_by_every_call)
{
    welford *handle;
    assert_int_equal(welford_open("127.0.0.1:7,oops", &handle), WELFORD_INVALID);
    assert_int_equal(welford_push_named(handle, "x", NULL, 1), WELFORD_INVALID);
    assert_contains(welford_error(handle), "\"oops\" is not HOST:PORT");
    assert_ok(welford_close(handle, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_question_passes_a_silent_server_and_is_answered_whole_or_not_at_all),
        cmocka_unit_test(a_delete_without_a_reply_is_in_doubt_and_goes_to_no_other_server),
        cmocka_unit_test(a_query_is_read_only_as_far_as_its_size),
        cmocka_unit_test(a_bad_address_is_reported_by_every_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
