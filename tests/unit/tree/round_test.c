/* A round between a root and a rank of a later version, which the simulator cannot play. */
#include "daemon/tree/node.h"
#include "tests/unit/core.h"

static struct node *nodes[2];
static uint64_t published_samples; /* of rank 1, in the root's newest roster */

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
        node_receive(nodes[work->rank], rank,
                     work->piece->kind == PIECE_CONTRIBUTION ? add_unknown_field(work->piece)
                                                             : piece_hold(work->piece));
    } else if (work->kind == WORK_SEAL) {
        node_sealed(nodes[rank]);
    } else if (work->kind == WORK_PUBLISH && rank == 0) {
        Piece__Roster *roster = piece_unpack(work->snapshot->roster);
        assert_int_equal(roster->members[1]->health->base.n_unknown_fields, 0);
        published_samples = roster->members[1]->health->samples;
        message_free(roster);
    } else if (work_is_for_store(work) && work->kind != WORK_TRIM) {
        node_stored(nodes[rank]);
    }
}

TEST(health_with_a_field_from_a_later_version_reaches_the_roster_without_it)
{
    for (int rank = 0; rank < 2; rank++)
        nodes[rank] = start_node(rank);
    node_health(nodes[1], 42, 0, false);
    for (int64_t ms = 0; ms < 100; ms++) {
        for (int rank = 0; rank < 2; rank++) {
            node_advance(nodes[rank], (struct instant){1000 * ms, ms});
            for (struct work work; node_next_work(nodes[rank], &work); work_free(&work))
                carry_out(rank, &work);
        }
    }
    assert_int_equal(published_samples, 42);
    for (int rank = 0; rank < 2; rank++)
        node_free(nodes[rank]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(health_with_a_field_from_a_later_version_reaches_the_roster_without_it),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
