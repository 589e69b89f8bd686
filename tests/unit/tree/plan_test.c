/* The parts of a plan that the simulator's scenarios do not look at: the choice of keepers, the
 * expected hosts, and the last generation. */
#include "daemon/tree/plan.h"
#include "tests/unit/core.h"

#define MOST 8

static Piece__Report reports[MOST], *list[MOST];
static Piece__Join join;
static struct roster roster;
static struct error error;

/* The reports come in reverse order of rank. A host in capitals has no state folder. */
static struct planning planning_for(char *const *hosts)
{
    size_t count = 0;
    while (hosts[count])
        count++;
    for (uint32_t rank = 0; rank < count; rank++) {
        Piece__Report *report = list[count - 1 - rank] = &reports[rank];
        piece__report__init(report);
        report->rank = rank;
        report->store = 100 + rank;
        report->node = report->host = hosts[rank];
        report->path = hosts[rank][0] >= 'a' ? "/state" : "";
    }
    piece__join__init(&join);
    join.size = (uint32_t)count;
    static Piece__Settings settings = PIECE__SETTINGS__INIT;
    return (struct planning){&join,           .job_id = 7, .settings = &settings,
                             .reports = list, count,       .roster = &roster};
}

static void planning_free(struct planning *planning)
{
    arena_free(&planning->arena);
    roster_free(&roster);
}

TEST(keepers_are_the_first_rank_of_the_first_three_hosts_with_a_state_folder)
{
    struct planning planning = planning_for((char *[]){"a", "a", "B", "c", "a", "d", "e", NULL});
    assert_true(plan_make(&planning, &error));
    assert_int_equal(planning.plan.n_keepers, 3);
    assert_memory_equal(planning.plan.keepers, ((uint32_t[]){0, 3, 5}), 3 * sizeof(uint32_t));
    assert_int_equal(planning.plan.settlement->root_store, 100);
    assert_int_equal(planning.plan.settlement->cluster, 7);
    planning_free(&planning);
}

TEST(hosts_of_the_hostfile_are_expected_once)
{
    struct planning planning = planning_for((char *[]){"A", "B", NULL});
    join.expected_hosts = (char *[]){"B", "C", "C"};
    join.n_expected_hosts = 3;
    assert_true(plan_make(&planning, &error));
    assert_int_equal(planning.plan.n_keepers, 0);
    assert_int_equal(roster.members.count, 3);
    assert_string_equal(roster.members.at[2]->name, "C");
    assert_false(roster.members.at[2]->present);
    planning_free(&planning);
}

TEST(the_generation_is_above_any_seen_until_epochs_would_pass_2_to_the_53)
{
    const uint64_t last = (UINT64_C(1) << (53 - EPOCH_SEQUENCE_BITS)) - 1;
    struct planning planning = planning_for((char *[]){"a", "b", NULL});
    reports[1].next_generation = last;
    assert_true(plan_make(&planning, &error));
    assert_int_equal(planning.plan.settlement->generation, last);
    planning_free(&planning);

    reports[1].next_generation++;
    assert_false(plan_make(&planning, &error));
    assert_contains(error.text, "use a new --state-dir");
    planning_free(&planning);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keepers_are_the_first_rank_of_the_first_three_hosts_with_a_state_folder),
        cmocka_unit_test(hosts_of_the_hostfile_are_expected_once),
        cmocka_unit_test(the_generation_is_above_any_seen_until_epochs_would_pass_2_to_the_53),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
