/* What a rank's news does to the roster. The rank is of a later version, which the simulator cannot
 * play. */
#include "daemon/tree/node.h"
#include "tests/unit/core.h"

static struct node *nodes[2];
static uint64_t published_samples; /* of rank 1, in the root's newest roster */
static size_t published_conditions, rosters_sent, logged_epochs;

static struct node *start_node(int rank)
{
    Piece__Report report = PIECE__REPORT__INIT, *list = &report;
    report.node = report.host = rank ? "birch" : "ash";
    report.store = 100 + (uint64_t)rank;
    Piece__Reports reports = PIECE__REPORTS__INIT;
    reports.n_reports = 1;
    reports.reports = &list;
    Piece__Settings settings = PIECE__SETTINGS__INIT;
    settings.interval_ms = 10;
    settings.stall_timeout_ms = 60000;
    settings.max_series = 10;
    struct node_setup setup = {.reports = &reports, .settings = &settings, .patience_us = 500000};
    struct node *node = node_new(&setup, (struct instant){0});
    Piece__Join join = PIECE__JOIN__INIT;
    join.rank = (uint32_t)rank;
    join.size = 2;
    node_join(node, &join, 7, (struct instant){0});
    return node;
}

static struct piece *add_unknown_field(struct piece *piece)
{
    Piece__Contribution *head = piece_unpack(piece);
    for (size_t i = 0; i < head->n_health; i++) {
        ProtobufCMessageUnknownField field = {1000, PROTOBUF_C_WIRE_TYPE_VARINT, 1,
                                              must_copy("\1", 1)};
        head->health[i]->base.unknown_fields = must_copy(&field, sizeof field);
        head->health[i]->base.n_unknown_fields = 1;
    }
    struct piece *changed = piece_pack(PIECE_CONTRIBUTION, head);
    message_free(head);
    return changed;
}

static void carry_out(int rank, const struct work *work)
{
    if (work->kind == WORK_SEND) {
        rosters_sent += work->piece->kind == PIECE_ROSTER;
        if (work->piece->kind == PIECE_EPOCH) {
            Piece__Epoch *epoch = piece_unpack(work->piece);
            logged_epochs += (bool)epoch->logged;
            message_free(epoch);
        }
        node_receive(nodes[work->rank], rank,
                     work->piece->kind == PIECE_CONTRIBUTION ? add_unknown_field(work->piece)
                                                             : piece_hold(work->piece));
    } else if (work->kind == WORK_SEAL) {
        node_sealed(nodes[rank]);
    } else if (work->kind == WORK_PUBLISH && rank == 0) {
        Piece__Roster *roster = piece_unpack(work->snapshot->roster);
        assert_int_equal(roster->members[1]->health->base.n_unknown_fields, 0);
        published_samples = roster->members[1]->health->samples;
        published_conditions = roster->n_conditions;
        message_free(roster);
    } else if (work_is_for_store(work) && work->kind != WORK_TRIM) {
        node_stored(nodes[rank]);
    }
}

static void run_100_ms(int64_t from_ms)
{
    for (int64_t ms = from_ms; ms < from_ms + 100; ms++) {
        for (int rank = 0; rank < 2; rank++) {
            node_advance(nodes[rank], (struct instant){1000 * ms, 1000 * ms});
            for (struct work work; node_next_work(nodes[rank], &work); work_free(&work))
                carry_out(rank, &work);
        }
    }
}

static int set_up(void **state)
{
    (void)state;
    logged_epochs = 0;
    for (int rank = 0; rank < 2; rank++)
        nodes[rank] = start_node(rank);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    for (int rank = 0; rank < 2; rank++)
        node_free(nodes[rank]);
    return 0;
}

TEST(health_with_a_field_from_a_later_version_reaches_the_roster_without_it)
{
    node_health(nodes[1], 42, 0, false);
    run_100_ms(0);
    assert_int_equal(published_samples, 42);
}

TEST(a_condition_travels_only_when_it_changes_and_is_never_logged)
{
    Piece__Condition condition = PIECE__CONDITION__INIT;
    condition.tokens = 1;
    for (int rank = 0; rank < 2; rank++)
        node_set_condition(nodes[rank], &condition);
    run_100_ms(0);
    assert_int_equal(published_conditions, 1);
    assert_int_equal(logged_epochs, 1);

    rosters_sent = logged_epochs = 0;
    node_set_condition(nodes[1], &condition);
    run_100_ms(100);
    assert_int_equal(rosters_sent, 0);
    condition.tokens = 2;
    node_set_condition(nodes[1], &condition);
    run_100_ms(200);
    assert_int_equal(published_conditions, 2);
    assert_int_equal(rosters_sent, 1);
    assert_int_equal(logged_epochs, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            health_with_a_field_from_a_later_version_reaches_the_roster_without_it, set_up,
            tear_down),
        cmocka_unit_test_setup_teardown(
            a_condition_travels_only_when_it_changes_and_is_never_logged, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
