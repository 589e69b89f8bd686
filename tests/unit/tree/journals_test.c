/* What a node keeps of its own samples while it has no job for weeks. */
#include "daemon/tree/state.h"
#include "tests/unit/core.h"

#define MAX_DELTAS 50
#define HISTORY_DELTAS 8
#define COMMITS 5000

static struct node *start_node(void)
{
    Piece__Report report = PIECE__REPORT__INIT, *list = &report;
    report.node = report.host = "ash";
    Piece__Reports reports = PIECE__REPORTS__INIT;
    reports.n_reports = 1;
    reports.reports = &list;
    Piece__Settings settings = PIECE__SETTINGS__INIT;
    struct node_setup setup = {.reports = &reports,
                               .settings = &settings,
                               .max_old_bytes = MAX_DELTAS * sizeof(struct moments)};
    struct node *node = node_new(&setup, (struct instant){0});
    node->journals.at[0].durable = true;
    node->replica.working.history.grid =
        (struct grid){{1, {6}, {10000}}, .archive_ms = 30 * DAY_MS};
    return node;
}

static struct piece *piece_of_commit(uint64_t number)
{
    return sample_piece("x", 0, 1, (int64_t)number * ARCHIVE_FINE_MS);
}

static double count_in(struct piece *piece)
{
    Piece__Part *part = piece_unpack(piece);
    double count = moments_column(part->moments)->count.hi;
    message_free(part);
    return count;
}

TEST(its_backlog_and_its_journal_stay_bounded_and_keep_every_sample)
{
    struct node *node = start_node();
    size_t journaled = 0;
    for (uint64_t number = 1; number <= COMMITS; number++) {
        struct changes changes = {0};
        vec_push(&changes.earlier, piece_of_commit(number));
        node_committed(node, number, &changes);
        journaled++;
        merge_journal_if_due(node);
        for (struct work work; node_next_work(node, &work); work_free(&work)) {
            assert_int_equal(work.kind, WORK_MERGE);
            journaled = work.pieces.count - 1;
            double count = 0;
            for (size_t i = 1; i < work.pieces.count; i++)
                count += count_in(work.pieces.at[i]);
            assert_double_is(count, (double)number);
        }
        assert_in_range(node->pending.deltas.count, 1, MAX_DELTAS + HISTORY_DELTAS);
        assert_in_range(journaled, 1, 2 * (MAX_DELTAS + HISTORY_DELTAS));
    }
    node_free(node);
}

TEST(a_replay_of_a_journal_that_many_processes_wrote_stays_bounded)
{
    struct node *node = start_node();
    node->job.replay_asked = true;
    node->journals.at[0].sent = COMMITS;
    for (uint64_t number = 1; number <= COMMITS; number++) {
        struct piece *piece = piece_of_commit(number);
        Piece__Part *part = piece_unpack(piece);
        node_replayed(node, 0, number, part);
        message_free(part);
        piece_release(piece);
        assert_in_range(node->replayed.deltas.count, 1, MAX_DELTAS + HISTORY_DELTAS);
    }
    struct pieces parts = {0};
    backlog_encode(&node->replayed, &parts);
    double count = 0;
    for (size_t i = 0; i < parts.count; i++)
        count += count_in(parts.at[i]);
    assert_double_is(count, COMMITS);
    pieces_release(&parts);
    node_free(node);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(its_backlog_and_its_journal_stay_bounded_and_keep_every_sample),
        cmocka_unit_test(a_replay_of_a_journal_that_many_processes_wrote_stays_bounded),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
