/* Windows and timelines against a list of every sample, on a virtual clock. */
#include <inttypes.h>

#include "daemon/query/statistics.h"
#include "daemon/query/timeline.h"
#include "daemon/replica/retiring.h"
#include "tests/unit/core.h"
#include "tests/unit/windows.h"

#define SERIES 7
#define UNIX_MS INT64_C(1800000000000)

struct sample {
    int64_t clock_ms, value;
};

struct model {
    uint64_t seed;
    int64_t clock_ms, whole_since_ms; /* since then the history has had its present shape */
    int64_t origin_ms;                /* the wall clock's time at 0 */
    VEC(struct sample) samples[SERIES];

    /* The second gets no heartbeats, as a log holds none. */
    struct replica live, quiet;
    struct pieces disk; /* a checkpoint, and then the log */
    struct snapshot *held;
    uint64_t held_digest;
};

static struct tiers tiers_of(const char *text)
{
    struct tiers tiers;
    assert_true(tiers_parse(text_of(text), &tiers, &(struct error){0}));
    return tiers;
}

static uint32_t id_of(const struct replica *replica, unsigned series)
{
    const char key[] = {(char)('a' + series), '\0'};
    return index_find(&replica->index, text_of(key), index_hash(text_of(key)));
}

static void log_piece(struct model *model, struct piece *piece)
{
    replica_apply(&model->live, piece);
    replica_apply(&model->quiet, piece);
    vec_push(&model->disk, piece);
}

static void begin_epoch(struct model *model, int64_t clock_ms, bool logged)
{
    Piece__Epoch epoch = PIECE__EPOCH__INIT;
    epoch.clock_ms = model->clock_ms = clock_ms;
    epoch.unix_ms = model->origin_ms + clock_ms;
    if (logged)
        log_piece(model, piece_pack(PIECE_EPOCH, &epoch));
    else
        replica_begin_epoch(&model->live, &epoch);
}

static void push_dated(struct model *model, unsigned series, int64_t value, int64_t time_ms)
{
    const char key[] = {(char)('a' + series), '\0'};
    uint32_t id = id_of(&model->live, series);
    log_piece(model, sample_piece(id == NO_ID ? key : NULL, id, (double)value, time_ms));
    vec_push(&model->samples[series], (struct sample){time_ms, value});
}

static void push(struct model *model, unsigned series, int64_t value)
{
    push_dated(model, series, value, model->clock_ms);
}

static void delete_series(struct model *model, unsigned series)
{
    uint32_t id = id_of(&model->live, series);
    Piece__Removed removed = PIECE__REMOVED__INIT;
    removed.n_ids = id != NO_ID;
    removed.ids = &id;
    log_piece(model, piece_pack(PIECE_REMOVED, &removed));
    model->samples[series].count = 0;
}

static void checkpoint(struct model *model)
{
    pieces_release(&model->disk);
    struct snapshot_writer writer = {.snapshot = &model->live.working};
    for (struct piece *piece; (piece = snapshot_write_next(&writer));)
        vec_push(&model->disk, piece);
}

static uint64_t digest_of(const struct snapshot *snapshot)
{
    const struct history *history = &snapshot->history;
    uint64_t digest = (uint64_t)history->grid.from_ms;
    for (uint32_t bucket = 0; bucket < history->bucket_count; bucket++) {
        struct time_span span = history->buckets[bucket].span;
        digest = XXH3_64bits_withSeed(&span, sizeof span, digest);
        for (uint32_t id = 0; id < SERIES; id++) {
            struct moments found = bucket_read(&history->buckets[bucket], id);
            digest = XXH3_64bits_withSeed(&found, sizeof found, digest);
        }
    }
    return digest;
}

static void let_go(struct model *model)
{
    if (model->held)
        assert_int_equal(digest_of(model->held), model->held_digest);
    snapshot_release(model->held);
    model->held = NULL;
}

static void start(struct model *model, const char *spec)
{
    let_go(model);
    struct tiers tiers = tiers_of(spec);
    if (memcmp(tiers.buckets, model->live.working.history.grid.tiers.buckets,
               sizeof tiers.buckets) != 0)
        model->whole_since_ms = model->clock_ms + 1;
    struct replica *replicas[] = {&model->live, &model->quiet};
    for (size_t i = 0; i < LENGTH(replicas); i++) {
        replica_free(replicas[i]);
        *replicas[i] = (struct replica){.working.history.grid.tiers = tiers};
        for (size_t at = 0; at < model->disk.count; at++)
            replica_apply(replicas[i], model->disk.at[at]);
        replica_set_retention(replicas[i], tiers, 0);
    }
    checkpoint(model);
}

static void model_free(struct model *model)
{
    let_go(model);
    replica_free(&model->live);
    replica_free(&model->quiet);
    pieces_release(&model->disk);
    for (unsigned series = 0; series < SERIES; series++)
        vec_free(&model->samples[series]);
}

/* Holds `got` to the samples from `from_ms` to `last_ms`, and returns how many they are. */
static int64_t check_span(const struct model *model, unsigned series, int64_t from_ms,
                          int64_t last_ms, const Welford__Bucket *got)
{
    int64_t count = 0, sum = 0, squares = 0;
    double min = NAN, max = NAN;
    for (size_t i = 0; i < model->samples[series].count; i++) {
        struct sample sample = model->samples[series].at[i];
        if (sample.clock_ms < from_ms || sample.clock_ms > last_ms)
            continue;
        count++;
        sum += sample.value;
        squares += sample.value * sample.value;
        min = fmin(min, (double)sample.value);
        max = fmax(max, (double)sample.value);
    }
    if (got->count != (double)count)
        fail_msg("%g samples from %" PRId64 " to %" PRId64 " ms, not %" PRId64, got->count, from_ms,
                 last_ms, count);
    if (count > 0) {
        double mean = (double)sum / got->count;
        double m2 = (double)(count * squares - sum * sum) / got->count;
        assert_true(fabs(got->mean - mean) <= 1e-13 * mean && fabs(got->m2 - m2) <= 1e-13 * m2);
        assert_true(got->min == min && got->max == max);
    }
    return count;
}

static void check_series(const struct model *model, const struct window *window, unsigned series)
{
    uint32_t id = id_of(&model->live, series);
    assert_int_equal(id == NO_ID, model->samples[series].count == 0);
    if (id == NO_ID)
        return;
    struct arena arena = {0};
    struct spans timeline = {0};
    timeline_lay_out(&timeline, window, 0);
    struct group group =
        group_of_series(walk_at(window, id), &(struct grouping){.timeline = &timeline});
    const Welford__Statistics *got =
        statistics_describe(&group, window, &timeline, &(struct detail){0}, &arena);
    group_free(&group, (uint32_t)timeline.count);
    vec_free(&timeline);
    int64_t left = check_span(model, series, window->from_ms, model->clock_ms,
                              &(Welford__Bucket){.count = got->count,
                                                 .mean = got->mean,
                                                 .m2 = got->m2,
                                                 .min = got->min,
                                                 .max = got->max});
    struct sample newest = {.clock_ms = INT64_MIN};
    for (size_t i = 0; i < model->samples[series].count; i++)
        if (model->samples[series].at[i].clock_ms >= newest.clock_ms)
            newest = model->samples[series].at[i];
    assert_double_is(snapshot_series(window->snapshot, id)->total.last, (double)newest.value);
    if (left > 0)
        assert_double_is(got->last, (double)newest.value);
    int64_t after_ms = window->from_ms;
    for (size_t i = 0; i < got->n_buckets; i++) {
        int64_t from_ms = got->buckets[i]->from_unix_ms - model->origin_ms;
        int64_t to_ms = got->buckets[i]->to_unix_ms - model->origin_ms;
        assert_true(after_ms <= from_ms && from_ms <= to_ms && to_ms <= model->clock_ms);
        /* The newest bucket may end with the epoch, and then includes it. */
        const struct bucket *last = &window->snapshot->history.buckets[window->end - 1];
        bool is_open = i + 1 == got->n_buckets && last->span.to_ms > model->clock_ms &&
                       bucket_read(last, id).count.hi > 0;
        left -= check_span(model, series, from_ms, to_ms - !is_open, got->buckets[i]);
        after_ms = to_ms;
    }
    assert_int_equal(left, 0);
    arena_free(&arena);
}

static void check_window(const struct model *model, int64_t length_ms)
{
    const struct snapshot *snapshot = &model->live.working;
    struct window window = window_of_last(snapshot, length_ms);
    int64_t asked_ms = model->clock_ms - length_ms;
    assert_int_equal(window_is_clipped(&window), window.from_ms > asked_ms);
    if (length_ms <= tiers_reach_ms(&snapshot->history.grid.tiers) &&
        asked_ms >= model->whole_since_ms)
        assert_false(window_is_clipped(&window));
    for (unsigned series = 0; series < SERIES; series++)
        check_series(model, &window, series);
}

static uint32_t pick(struct model *model, uint32_t bound)
{
    return random_below(&model->seed, bound);
}

static void run_epoch(struct model *model)
{
    static const uint32_t longest_gaps_ms[] = {1, 3, 3, 12, 12, 12, 12, 12, 40, 40, 200};
    uint32_t gap_ms =
        pick(model, 200) ? longest_gaps_ms[pick(model, LENGTH(longest_gaps_ms))] : 3000;
    bool logged = pick(model, 2);
    if (logged && pick(model, 50) == 0)
        model->origin_ms += pick(model, 1000);
    begin_epoch(model, model->clock_ms + pick(model, gap_ms), logged);
    if (!logged)
        return;
    for (uint32_t left = pick(model, 4); left > 0; left--)
        push_dated(model, pick(model, SERIES), 1 + pick(model, 1000),
                   model->clock_ms -
                       (pick(model, 2) ? 0 : pick(model, pick(model, 2) ? 20 : 1500)));
    if (pick(model, 20) == 0)
        delete_series(model, pick(model, SERIES));
    assert_int_equal(digest_of(&model->live.working), digest_of(&model->quiet.working));
}

TEST(a_window_holds_exactly_the_samples_of_its_stated_span)
{
    static const char *const specs[] = {"3x10ms,4x30ms,5x120ms", "2x7ms", "1x500ms",
                                        "4x1ms,1x50ms,2x50ms", "off"};
    for (uint64_t seed = 1; seed <= 100; seed++) {
        struct model model = {.seed = seed, .origin_ms = UNIX_MS + (int64_t)seed};
        const char *spec = specs[seed % LENGTH(specs)];
        start(&model, spec);
        begin_epoch(&model, 0, true);
        for (int epoch = 0; epoch < 600; epoch++) {
            run_epoch(&model);
            if (model.live.working.history.grid.tiers.count > 0)
                check_window(&model, 1 + pick(&model, pick(&model, 2) ? 50 : 1200));
            snapshot_release(replica_publish(&model.live));
            replica_collect(&model.live);
            if (pick(&model, 30) == 0) {
                let_go(&model);
                model.held = replica_publish(&model.live);
                model.held_digest = digest_of(model.held);
            }
            if (pick(&model, 40) == 0)
                checkpoint(&model);
            if (pick(&model, 40) == 0)
                start(&model, spec = pick(&model, 2) ? spec : specs[pick(&model, LENGTH(specs))]);
        }
        model_free(&model);
    }
}

TEST(a_window_is_no_longer_than_its_oldest_bucket_makes_it)
{
    struct model model = {0};
    start(&model, "6x10s,10x1m,12x5m");
    for (int64_t clock_ms = 0; clock_ms < 3 * 3600000; clock_ms += 7000) {
        begin_epoch(&model, clock_ms, true);
        push(&model, 0, 1);
        assert_in_range(model.live.working.history.bucket_count, 1, 6 + 10 + 12 + 1);
        static const int64_t lengths_ms[][2] = {{60000, 10000}, {600000, 60000}, {3600000, 300000}};
        for (size_t i = 0; i < LENGTH(lengths_ms) && clock_ms > 3600000; i++)
            assert_in_range(clock_ms -
                                window_of_last(&model.live.working, lengths_ms[i][0]).from_ms,
                            lengths_ms[i][0], lengths_ms[i][0] + lengths_ms[i][1] - 1);
    }
    struct window longer = window_of_last(&model.live.working, 2 * INT64_C(3600000));
    assert_true(window_is_clipped(&longer));
    check_window(&model, INT64_MAX);
    model_free(&model);
}

TEST(buckets_begin_on_multiples_of_their_width_in_utc)
{
    struct model model = {.origin_ms = UNIX_MS + 123456};
    start(&model, "6x10s,10x1m,12x5m");
    for (int64_t clock_ms = 0; clock_ms < 2 * 3600000; clock_ms += 7000) {
        begin_epoch(&model, clock_ms, true);
        push(&model, 0, 1);
    }
    const struct history *history = &model.live.working.history;
    for (uint32_t i = 0; i < history->bucket_count; i++) {
        int64_t width_ms = i < 12 ? 300000 : i < 22 ? 60000 : 10000;
        assert_int_equal((model.origin_ms + history->buckets[i].span.from_ms) % width_ms, 0);
    }
    assert_int_equal(history->bucket_count, 6 + 10 + 12 + 1);
    model_free(&model);
}

TEST(a_sample_from_before_the_first_start_never_widens_another_series)
{
    struct model model = {.origin_ms = UNIX_MS + 123456};
    start(&model, "6x10s,10x1m,12x5m");
    Piece__Epoch first = PIECE__EPOCH__INIT;
    first.unix_ms = model.origin_ms;
    first.history_from_ms = -3600000;
    log_piece(&model, piece_pack(PIECE_EPOCH, &first));
    push(&model, 0, 1);
    for (int64_t clock_ms = 7000; clock_ms < 1800000; clock_ms += 7000) {
        begin_epoch(&model, clock_ms, true);
        push_dated(&model, 1, 1, -1 - clock_ms % 100000);
        struct window window = window_of_last(&model.live.working, 3600000);
        walk_reach_back(walk_at(&window, id_of(&model.live, 0)));
        assert_int_equal(window.from_ms, 0);
    }
    model_free(&model);
}

TEST(a_part_across_the_start_of_the_history_moves_that_start)
{
    struct model model = {0};
    start(&model, "5x1s");
    begin_epoch(&model, 0, true);
    begin_epoch(&model, 10000, true);
    push_dated(&model, 0, 1, 6500);
    push_dated(&model, 0, 2, 8500);
    struct history *history = &model.live.working.history;
    struct buckets left = {0};
    assert_null(history_open(&model.live.cow, history, (struct time_span){4900, 6100}, &left));
    assert_int_equal(left.count, 1);
    retire_buckets(&model.live, &left, 0);
    assert_int_equal(window_of_last(&model.live.working, 5000).from_ms, 7000);
    assert_int_equal(history->bucket_count, 1);
    model_free(&model);
}

TEST(a_finer_history_takes_effect_at_the_restart)
{
    struct model model = {0};
    start(&model, "2x1h");
    begin_epoch(&model, 5000, true);
    push(&model, 0, 1);
    checkpoint(&model);
    start(&model, "60x1s");
    begin_epoch(&model, 9000, true);
    push(&model, 0, 2);
    assert_int_equal(window_of_last(&model.live.working, 2000).from_ms, 7000);
    check_window(&model, 2000);
    model_free(&model);
}

TEST(a_bucket_of_many_pieces_is_read_back_and_shrinks_with_its_series)
{
    enum {
        COUNT = 3 * COW_TABLE_ITEMS
    };
    struct model model = {0};
    start(&model, "5x1s");
    begin_epoch(&model, 0, true);
    static uint32_t ids[COUNT];
    for (uint32_t id = 0; id < COUNT; id++) {
        struct key *key = numbered_key(ids[id] = id);
        apply_sample(&model.live, key->data, 0, id);
        free(key);
    }
    begin_epoch(&model, 1000, true);
    apply_sample(&model.live, NULL, COUNT - 1, 7);
    begin_epoch(&model, 2000, true);
    checkpoint(&model);
    start(&model, "5x1s");
    begin_epoch(&model, 2001, true);

    const struct history *history = &model.live.working.history;
    assert_int_equal(history->bucket_count, 2);
    assert_int_equal(history->buckets[1].stored_count, 1);
    for (uint32_t id = 0; id < COUNT; id++)
        assert_double_is(bucket_read(&history->buckets[0], id).last, id);
    Piece__Removed removed = PIECE__REMOVED__INIT;
    removed.n_ids = COUNT - 2;
    removed.ids = ids;
    log_piece(&model, piece_pack(PIECE_REMOVED, &removed));
    assert_int_equal(history->buckets[0].stored_count, 2);
    assert_double_is(bucket_read(&history->buckets[0], COUNT - 3).count.hi, 0);
    assert_double_is(bucket_read(&history->buckets[0], COUNT - 2).last, COUNT - 2);
    model_free(&model);
}

TEST(tiers_are_read_as_people_write_them)
{
    static const char *const same[] = {"6x10s,10x1m,12x5m", " 6 X 10s , 10x60s,\t12x300000ms "};
    for (size_t i = 0; i < LENGTH(same); i++) {
        struct tiers tiers = tiers_of(same[i]);
        assert_int_equal(tiers.count, 3);
        assert_int_equal(tiers.buckets[2], 12);
        assert_int_equal(tiers.width_ms[1], 60000);
        assert_int_equal(tiers_reach_ms(&tiers), 3970000);
    }
    assert_int_equal(tiers_of("OFF").count, 0);
    assert_int_equal(tiers_of("512x1s").buckets[0], 512);
}

TEST(bad_tiers_are_refused_with_the_cause)
{
    static const char *const cases[][2] = {
        {"", "not COUNTxWIDTH"},
        {"5m", "not COUNTxWIDTH"},
        {"0x1s", "not COUNTxWIDTH"},
        {"6x10s,", "not COUNTxWIDTH"},
        {"6x10", "unit"},
        {"6x0s", "wider than 0"},
        {"6x10s,4x15s", "\"4x15s\" is not a multiple"},
        {"6x1m,6x10s", "not a multiple"},
        {"500x1s,13x1m", "more than 512 buckets"},
        {"4294967297x1s", "more than 512 buckets"},
        {"1x1s,1x1s,1x1s,1x1s,1x1s,1x1s,1x1s,1x1s,1x1s", "more than 8 widths"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct error error;
        assert_false(tiers_parse(text_of(cases[i][0]), &(struct tiers){0}, &error));
        assert_contains(error.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_holds_exactly_the_samples_of_its_stated_span),
        cmocka_unit_test(a_window_is_no_longer_than_its_oldest_bucket_makes_it),
        cmocka_unit_test(buckets_begin_on_multiples_of_their_width_in_utc),
        cmocka_unit_test(a_sample_from_before_the_first_start_never_widens_another_series),
        cmocka_unit_test(a_part_across_the_start_of_the_history_moves_that_start),
        cmocka_unit_test(a_finer_history_takes_effect_at_the_restart),
        cmocka_unit_test(a_bucket_of_many_pieces_is_read_back_and_shrinks_with_its_series),
        cmocka_unit_test(tiers_are_read_as_people_write_them),
        cmocka_unit_test(bad_tiers_are_refused_with_the_cause),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
