#include <stdio.h>

#include "daemon/query/hosts.h"
#include "daemon/tree/roster.h"
#include "tests/unit/unit.h"

#define SIZE 10000

static struct roster roster;
static struct arena arena;

static Piece__Condition *condition_of(const char *warning, uint32_t tokens, const char *threads)
{
    Piece__Condition *condition = arena_message(&arena, &piece__condition__descriptor);
    condition->tokens = tokens;
    condition->n_warnings = warning != NULL;
    condition->warnings = ARENA_ARRAY(&arena, char *, 1);
    condition->warnings[0] = (char *)warning;
    condition->n_settings = threads != NULL;
    condition->settings = ARENA_ARRAY(&arena, Piece__Setting *, 1);
    condition->settings[0] = arena_message(&arena, &piece__setting__descriptor);
    condition->settings[0]->name = "threads";
    condition->settings[0]->value = (char *)threads;
    return condition;
}

/* Has `count` ranks report the condition in one round, the highest first. */
static void report(uint32_t first, uint32_t count, const Piece__Condition *condition)
{
    uint8_t encoded[1024];
    Piece__Alike alike = PIECE__ALIKE__INIT;
    alike.condition = (ProtobufCBinaryData){piece__condition__pack(condition, encoded), encoded};
    alike.n_ranks = 1;
    conditions_t news = {0};
    for (uint32_t rank = first + count; rank-- > first;) {
        alike.ranks = &rank;
        conditions_add(&news, &alike);
    }
    conditions_update(&roster.conditions, &news, SIZE);
    conditions_free(&news);
}

/* The status of the rank 1. */
static Welford__Status describe(const Piece__Condition *own, bool has_job)
{
    struct snapshot snapshot = {
        .roster = roster_encode(&roster), .rank = 1, .has_no_job = !has_job};
    Welford__Status status = WELFORD__STATUS__INIT;
    hosts_describe(&snapshot, (struct own_host){"n1", own}, &arena, &status);
    piece_release(snapshot.roster);
    return status;
}

static size_t roster_bytes(void)
{
    struct piece *piece = roster_encode(&roster);
    size_t size = piece->size;
    piece_release(piece);
    return size;
}

static int set_up(void **state)
{
    (void)state;
    for (unsigned rank = 0; rank < SIZE; rank++) {
        char name[16];
        snprintf(name, sizeof name, "n%u", rank);
        roster_add(&roster, name)->present = true;
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    roster_free(&roster);
    arena_free(&arena);
    return 0;
}

TEST(ten_thousand_hosts_with_one_warning_share_a_line_and_one_copy)
{
    size_t bytes_before = roster_bytes();
    const Piece__Condition *same = condition_of("the filter failed", 7, "1");
    report(0, SIZE, same);
    assert_in_range(roster_bytes() - bytes_before, SIZE, 2 * SIZE);
    Welford__Status status = describe(same, true);
    assert_int_equal(status.n_warnings, 1);
    assert_string_equal(status.warnings[0], "on n0, n1, n2 and 9997 more: the filter failed");
    assert_int_equal(status.n_differences, 0);

    report(0, SIZE, condition_of(NULL, 7, "1"));
    assert_int_equal(roster.conditions.count, 1);
    assert_int_equal(describe(condition_of(NULL, 7, "1"), true).n_warnings, 0);
}

TEST(a_node_speaks_for_itself_and_with_no_job_for_no_other)
{
    report(0, 2, condition_of("old", 7, "1"));
    Welford__Status status = describe(condition_of("new", 7, "1"), true);
    assert_int_equal(status.n_warnings, 2);
    assert_string_equal(status.warnings[0], "on n0: old");
    assert_string_equal(status.warnings[1], "on n1: new");
    status = describe(condition_of("new", 8, "2"), false);
    assert_int_equal(status.n_warnings + status.n_differences, 1);
    assert_string_equal(status.warnings[0], "on n1: new");
}

TEST(different_warnings_are_bounded)
{
    for (uint32_t rank = 2; rank < 102; rank++)
        report(rank, 1, condition_of(roster.members.at[rank]->name, 7, "1"));
    Welford__Status status = describe(condition_of(NULL, 7, "1"), true);
    assert_int_equal(status.n_warnings, HOSTS_MAX_WARNINGS + 1);
    assert_contains(status.warnings[HOSTS_MAX_WARNINGS], "90 in all, such as on n12");
}

TEST(the_few_are_told_from_the_many)
{
    report(0, SIZE, condition_of(NULL, 7, "1"));
    report(0, 1, condition_of(NULL, 8, "2"));
    report(50, 2, condition_of(NULL, 9, "3"));
    report(60, 1, condition_of(NULL, 7, "4"));
    report(70, 1, condition_of(NULL, 7, "5"));
    report(80, 1, condition_of(NULL, 7, NULL));
    Welford__Status status = describe(condition_of(NULL, 7, "1"), true);
    assert_int_equal(status.n_warnings, 1);
    assert_contains(status.warnings[0],
                    "the tokens on n0, n50 and n51 differ from those on n1, n2, n3 and 9994 more.");
    assert_int_equal(status.n_differences, 1);
    assert_string_equal(status.differences[0],
                        "threads is 1 on n1, n2, n3 and 9991 more; 3 on n50 and n51; 2 on n0; "
                        "something else on n60 and n70");
}

#define WITH_ROSTER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_ROSTER(ten_thousand_hosts_with_one_warning_share_a_line_and_one_copy),
        WITH_ROSTER(a_node_speaks_for_itself_and_with_no_job_for_no_other),
        WITH_ROSTER(different_warnings_are_bounded),
        WITH_ROSTER(the_few_are_told_from_the_many),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
