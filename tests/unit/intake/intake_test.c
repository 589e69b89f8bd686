#include "daemon/native/parser/session.h"
#include "tests/unit/core.h"

static struct snapshot roomy = {.max_series = 1000};

static struct intake intake_over(struct snapshot *snapshot)
{
    return (struct intake){.fold = fold_choose("auto"), .snapshot = snapshot};
}

static uint32_t hold(struct intake *intake, const char *key)
{
    uint32_t slot;
    struct error error;
    assert_true(intake_hold(intake, text_of(key), &slot, &error));
    return slot;
}

static struct moments seal_one_series(struct intake *intake)
{
    struct seal *seal = intake_seal(intake);
    assert_int_equal(seal->changes.count, 1);
    struct changes_cursor cursor = {.changes = &seal->changes};
    struct moments moments = *changes_next(&cursor, &(struct text){0});
    seal_free(seal);
    return moments;
}

static void add_run(struct intake *intake, uint32_t slot, double *values, size_t count,
                    double weight)
{
    Welford__Run run = WELFORD__RUN__INIT;
    run.n_f64 = count;
    run.f64 = values;
    run.weighted_case = WELFORD__RUN__WEIGHTED_WEIGHT;
    run.weight = weight;
    intake_add_run(intake, slot, &run);
}

static uint64_t refused(const struct intake *intake, reason_t reason)
{
    return intake->refusals ? intake->refusals->reasons[reason].count : 0;
}

/* Small integers on a large offset: the exact M2 is easy, and a careless fold misses it. */
TEST(any_mix_of_paths_gives_the_exact_moments_and_the_newest_last)
{
    const double offset = 1e9;
    uint64_t seed = 1;
    struct intake intake = intake_over(&roomy);
    uint32_t slot = hold(&intake, "x"), ids[700] = {0};
    for (int seal = 0; seal < 200; seal++) {
        double values[LENGTH(ids)], n = 0, sum = 0, squares = 0, last = 0;
        for (uint32_t calls = 1 + random_below(&seed, 5); calls > 0; calls--) {
            uint32_t count = 1 + random_below(&seed, random_below(&seed, 2) ? 40 : LENGTH(ids));
            double weight = random_below(&seed, 4);
            for (uint32_t i = 0; i < count; i++) {
                double small = random_below(&seed, 100), times = weight > 0 ? weight : 1;
                n += times, sum += times * small, squares += times * small * small;
                last = values[i] = offset + small;
            }
            if (weight > 0)
                add_run(&intake, slot, values, count, weight);
            else
                intake_add_scattered(&intake, &slot, ids, values, count);
        }
        struct moments got = seal_one_series(&intake);
        double m2 = (n * squares - sum * sum) / n;
        assert_double_is(got.count.hi, n);
        assert_double_is(got.sum.hi, n * offset + sum);
        assert_double_is(got.last, last);
        assert_true(fabs(got.m2.hi - m2) <= 1e-13 * m2);
        assert_true(intake_is_empty(&intake));
    }
    assert_true(intake.counts.simd_samples > 0 && intake.counts.scalar_samples > 0);
    intake_free(&intake);
}

TEST(bad_samples_are_counted_by_reason_and_the_rest_of_their_run_stays)
{
    struct intake intake = intake_over(&roomy);
    uint32_t slot = hold(&intake, "x");
    double values[100] = {[0] = NAN, [7] = 5, [50] = 1e101, [99] = -INFINITY};
    add_run(&intake, slot, values, 100, 1);
    add_run(&intake, slot, values, 10, -1);
    Welford__Summary summary = WELFORD__SUMMARY__INIT;
    intake_add_summary(&intake, slot, &summary);

    assert_int_equal(refused(&intake, REASON(NOT_FINITE)), 2);
    assert_int_equal(refused(&intake, REASON(VALUE_TOO_LARGE)), 1);
    assert_int_equal(refused(&intake, REASON(BAD_WEIGHT)), 10);
    assert_int_equal(intake.refusals->total, 14);
    assert_contains(intake.refusals->reasons[REASON(NOT_FINITE)].message, "x: ");
    struct moments got = seal_one_series(&intake);
    assert_double_is(got.count.hi, 97);
    assert_double_is(got.sum.hi, 5);
    intake_free(&intake);
}

TEST(a_summary_without_extremes_leaves_them_and_last_alone)
{
    struct intake intake = intake_over(&roomy);
    uint32_t slot = hold(&intake, "x");
    Welford__Summary summary = WELFORD__SUMMARY__INIT;
    summary.count = 3, summary.mean = 10, summary.m2 = 8;
    intake_add(&intake, slot, 2);
    intake_add_summary(&intake, slot, &summary);
    struct moments got = seal_one_series(&intake);
    assert_double_is(got.mean.hi, 8);
    assert_double_is(got.m2.hi, 56);
    assert_double_is(got.max, 2);
    assert_double_is(got.last, 2);
    intake_free(&intake);
}

TEST(at_max_series_new_ones_are_refused_and_known_ones_go_on)
{
    struct replica replica = {.working.max_series = 2};
    apply_sample(&replica, "known", 0, 1);
    struct intake intake = intake_over(&replica.working);
    uint32_t first = hold(&intake, "first"), second = hold(&intake, "second");
    intake_add(&intake, first, 1);
    intake_add(&intake, second, 2);
    assert_double_is(seal_one_series(&intake).sum.hi, 1);

    /* A snapshot from before that seal leaves the place taken. */
    intake_set_snapshot(&intake, &replica.working, 0);
    intake_add(&intake, second, 2);
    apply_sample(&replica, "first", 0, 1);
    intake_set_snapshot(&intake, &replica.working, 1);
    intake_add(&intake, second, 2);
    intake_add(&intake, hold(&intake, "known"), 4);
    assert_double_is(seal_one_series(&intake).sum.hi, 4);
    assert_int_equal(refused(&intake, REASON(SERIES_LIMIT)), 3);

    replica.working.max_series = 3;
    intake_add(&intake, second, 2);
    assert_double_is(seal_one_series(&intake).sum.hi, 2);
    intake_free(&intake);
    replica_free(&replica);
}

TEST(removed_series_that_come_back_together_keep_to_max_series)
{
    static const char *const keys[] = {"a", "b", "c", "d", "e"};
    struct replica replica = {.working.max_series = 2};
    struct intake intake = intake_over(&replica.working);
    uint32_t slots[LENGTH(keys)];
    for (size_t i = 0; i < LENGTH(keys); i++) {
        intake_add(&intake, slots[i] = hold(&intake, keys[i]), 1);
        seal_one_series(&intake);
        apply_sample(&replica, keys[i], 0, 1);
        apply_removal(&replica, 0);
        intake_set_snapshot(&intake, &replica.working, intake.sequence);
    }
    for (size_t i = 0; i < LENGTH(keys); i++)
        intake_add(&intake, slots[i], 1);
    assert_int_equal(intake.changed.count, 2);
    assert_int_equal(refused(&intake, REASON(SERIES_LIMIT)), 3);
    intake_free(&intake);
    replica_free(&replica);
}

/* One node, whose seals may reach its delta late. */
struct lone_node {
    struct replica replica;
    struct snapshot *snapshot;
    struct intake intake;
    struct backlog backlog;
};

static void publish(struct lone_node *node, uint64_t sequence)
{
    struct snapshot *before = node->snapshot;
    node->snapshot = replica_publish(&node->replica);
    intake_set_snapshot(&node->intake, node->snapshot, sequence);
    snapshot_release(before);
    replica_collect(&node->replica);
}

static void apply_seal(struct lone_node *node, struct seal *seal)
{
    struct pieces parts = {0};
    changes_move(&seal->changes, &node->backlog, &node->replica);
    backlog_encode(&node->backlog, &parts);
    for (size_t i = 0; i < parts.count; i++)
        replica_apply(&node->replica, parts.at[i]);
    pieces_release(&parts);
    publish(node, seal->sequence + 1);
    seal_free(seal);
}

static double sum_of(const struct lone_node *node, const char *key)
{
    const struct key *found = snapshot_find(node->snapshot, text_of(key));
    return found ? snapshot_series(node->snapshot, found->id)->total.sum.hi : 0;
}

static void lone_node_free(struct lone_node *node)
{
    intake_free(&node->intake);
    backlog_free(&node->backlog);
    snapshot_release(node->snapshot);
    replica_free(&node->replica);
}

static void add_once(struct lone_node *node, const char *key, double value)
{
    uint32_t slot = hold(&node->intake, key);
    intake_add(&node->intake, slot, value);
    intake_release(&node->intake, slot);
}

TEST(a_known_series_goes_by_id_and_is_journalled_by_key)
{
    struct lone_node node = {.intake.fold = fold_choose("auto"), .replica.working.max_series = 9};
    apply_sample(&node.replica, "known", 0, 1);
    publish(&node, 0);
    add_once(&node, "new", 2);
    add_once(&node, "known", 4);
    struct seal *seal = intake_seal(&node.intake);
    assert_int_equal(chunks_count_ids(&seal->changes.by_id), 1);
    struct piece *piece = changes_pack(&(struct changes_cursor){.changes = &seal->changes});
    Piece__Part *part = piece_unpack(piece);
    assert_int_equal(part->n_ids, 0);
    assert_int_equal(part->keys.len, sizeof "known\0new");
    assert_memory_equal(part->keys.data, "known\0new", part->keys.len);
    assert_double_is(moments_column(part->moments)[0].last, 4);
    message_free(part);
    piece_release(piece);
    apply_seal(&node, seal);
    assert_double_is(sum_of(&node, "known"), 5);
    assert_double_is(sum_of(&node, "new"), 2);
    lone_node_free(&node);
}

/* Series are removed and their ids taken while they are in slots, idle, changed or sealed. */
TEST(no_sample_lands_in_the_series_that_took_its_id)
{
    enum {
        KEYS = 12
    };
    uint64_t seed = 1;
    struct lone_node node = {.intake.fold = fold_choose("auto"), .replica.working.max_series = 100};
    publish(&node, 0);
    double applied[KEYS] = {0}, sealed[KEYS] = {0}, folded[KEYS] = {0};
    struct seal *seal = NULL;
    for (int step = 0; step < 20000; step++) {
        uint32_t number = random_below(&seed, KEYS), action = random_below(&seed, 8);
        const char key[] = {(char)('a' + number), '\0'};
        const struct key *known = snapshot_find(node.snapshot, text_of(key));
        if (action < 4) {
            add_once(&node, key, step);
            folded[number] += step;
        } else if (action < 6 && known) {
            apply_removal(&node.replica, known->id);
            publish(&node, seal ? seal->sequence : node.intake.sequence);
            applied[number] = 0;
        } else if (action >= 6 && seal) {
            apply_seal(&node, seal);
            seal = NULL;
            for (size_t i = 0; i < KEYS; i++)
                applied[i] += sealed[i];
        } else if (action >= 6) {
            seal = intake_seal(&node.intake);
            memcpy(sealed, folded, sizeof folded);
            memset(folded, 0, sizeof folded);
        }
        assert_double_is(sum_of(&node, key), applied[number]);
    }
    assert_in_range(node.intake.slots.count, 1, KEYS);
    if (seal)
        seal_free(seal);
    lone_node_free(&node);
}

TEST(a_removed_series_with_an_id_needs_a_new_place)
{
    struct lone_node node = {.intake.fold = fold_choose("auto"), .replica.working.max_series = 1};
    apply_sample(&node.replica, "old", 0, 1);
    publish(&node, 0);
    uint32_t slot = hold(&node.intake, "old");
    intake_add(&node.intake, slot, 1);
    apply_seal(&node, intake_seal(&node.intake));
    apply_removal(&node.replica, 0);
    apply_sample(&node.replica, "new", 0, 1);
    publish(&node, node.intake.sequence);
    intake_add(&node.intake, slot, 1);
    assert_int_equal(refused(&node.intake, REASON(SERIES_LIMIT)), 1);
    assert_true(intake_is_empty(&node.intake));
    intake_release(&node.intake, slot);
    assert_int_equal(node.intake.unadmitted_bytes, 0);
    lone_node_free(&node);
}

TEST(a_seal_of_marks_leaves_the_samples_for_the_next)
{
    struct intake intake = intake_over(&roomy);
    intake_add(&intake, hold(&intake, "x"), 3);
    vec_push(&intake.marks, (struct stream_mark){.stream = 7});
    struct seal *seal = intake_seal_marks(&intake);
    assert_int_equal(seal->marks.count, 1);
    assert_int_equal(seal->changes.count, 0);
    seal_free(seal);
    assert_double_is(seal_one_series(&intake).sum.hi, 3);
    intake_free(&intake);
}

TEST(matching_names_get_the_node_tag_unless_they_have_one)
{
    struct arena arena = {0};
    struct error error;
    struct pattern pattern;
    assert_true(pattern_compile(&pattern, text_of("step.*s"), &arena, &error));
    struct intake intake = intake_over(&roomy);
    intake.node_tag = (struct node_tag){text_of("ash"), &pattern, 1};
    static const char *const cases[][2] = {
        {"other", "other"},
        {"step.ms", "step.ms\1node\2ash"},
        {"step.ms\1job\2x\1zone\2y", "step.ms\1job\2x\1node\2ash\1zone\2y"},
        {"step.ms\1node\2relayed", "step.ms\1node\2relayed"},
        {"step.x\1unit\2ms", "step.x\1unit\2ms"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        uint32_t slot = hold(&intake, cases[i][0]);
        assert_string_equal(intake.slots.at[slot].key->data, cases[i][1]);
    }

    char full[KEY_MAX_BYTES] = "step.ms";
    for (int tag = 0; tag < KEY_MAX_TAGS; tag++)
        snprintf(full + strlen(full), 8, "\1t%02d\2x", tag);
    assert_false(intake_hold(&intake, text_of(full), &(uint32_t){0}, &error));
    assert_int_equal(error.reason, REASON(TOO_MANY_TAGS));
    assert_contains(error.text, "--tag-by-node");
    intake_free(&intake);
    arena_free(&arena);
}

TEST(a_slot_outlives_its_holder_until_its_samples_are_in_a_snapshot)
{
    struct intake intake = intake_over(&roomy);
    uint32_t slot = hold(&intake, "x");
    intake_add(&intake, slot, 3);
    intake_release(&intake, slot);
    intake_release(&intake, hold(&intake, "unused"));
    assert_double_is(seal_one_series(&intake).sum.hi, 3);
    assert_int_equal(intake.index.count, 1);

    intake_set_snapshot(&intake, &roomy, 1);
    assert_int_equal(intake.index.count, 0);
    assert_int_equal(intake.unadmitted_bytes, 0);
    intake_release(&intake, hold(&intake, "y"));
    assert_int_equal(hold(&intake, "z"), slot);
    intake_add(&intake, slot, 5);
    assert_double_is(seal_one_series(&intake).sum.hi, 5);
    intake_free(&intake);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_mix_of_paths_gives_the_exact_moments_and_the_newest_last),
        cmocka_unit_test(bad_samples_are_counted_by_reason_and_the_rest_of_their_run_stays),
        cmocka_unit_test(a_summary_without_extremes_leaves_them_and_last_alone),
        cmocka_unit_test(at_max_series_new_ones_are_refused_and_known_ones_go_on),
        cmocka_unit_test(removed_series_that_come_back_together_keep_to_max_series),
        cmocka_unit_test(a_known_series_goes_by_id_and_is_journalled_by_key),
        cmocka_unit_test(no_sample_lands_in_the_series_that_took_its_id),
        cmocka_unit_test(a_removed_series_with_an_id_needs_a_new_place),
        cmocka_unit_test(a_seal_of_marks_leaves_the_samples_for_the_next),
        cmocka_unit_test(matching_names_get_the_node_tag_unless_they_have_one),
        cmocka_unit_test(a_slot_outlives_its_holder_until_its_samples_are_in_a_snapshot),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
