#include "tests/sim/chronicle.h"

#include <inttypes.h>

#include "tests/sim/totals.h"

#define EXPIRY_LATENESS 16 /* a series expires at most --expire divided by this late */

/* What has happened to a batch, or to a shared series. Steps number the epochs along one line of
 * descent, across jobs. */
struct life {
    unsigned step;      /* the step that counted the batch, or last removed the series; or 0 */
    bool present;       /* whether the state has the batch's receipt, or the series */
    int64_t updated_ms; /* the time of that epoch, or of the last that added to the series */
    int64_t time_us;    /* of a batch's samples */
};

/* What the state should be after one epoch. */
struct chapter {
    unsigned job, step;
    uint64_t epoch;
    VEC(struct life) batches, shared;
};

struct deletion {
    uint32_t rank, series;
    uint64_t command_id, count;
    bool has_run;
};

struct chronicle {
    VEC(struct chapter) stored; /* the chapters that a store may have, and a later job may load */
    struct grid first_grid;
    bool has_grid, grid_changed; /* by a step of the wall clock or another --history */
    int64_t lag_ms;
};

struct story {
    struct world *world;
    unsigned job;
    struct chapter now;
    bool begun;
    int64_t first_ms;
    VEC(struct deletion) deletions;
};

static void chapter_free(struct chapter *chapter)
{
    vec_free(&chapter->batches);
    vec_free(&chapter->shared);
    *chapter = (struct chapter){0};
}

static struct chapter chapter_copy(const struct chapter *chapter)
{
    struct chapter copy = {chapter->job, chapter->step, .epoch = chapter->epoch};
    if (chapter->batches.count > 0)
        vec_append(&copy.batches, chapter->batches.at, chapter->batches.count);
    if (chapter->shared.count > 0)
        vec_append(&copy.shared, chapter->shared.at, chapter->shared.count);
    return copy;
}

struct chronicle *chronicle_new(void)
{
    return must_zalloc(sizeof(struct chronicle));
}

void chronicle_free(struct chronicle *chronicle)
{
    for (size_t i = 0; i < chronicle->stored.count; i++)
        chapter_free(&chronicle->stored.at[i]);
    vec_free(&chronicle->stored);
    free(chronicle);
}

static const struct chapter *find_chapter(const struct chronicle *chronicle, struct state_id id)
{
    for (size_t i = chronicle->stored.count; i-- > 0;)
        if (chronicle->stored.at[i].job == id.job && chronicle->stored.at[i].epoch <= id.epoch)
            return &chronicle->stored.at[i];
    return NULL;
}

static bool chapter_has(const struct chapter *chapter, size_t entry)
{
    return chapter && entry < chapter->batches.count && chapter->batches.at[entry].step > 0;
}

void chronicle_allow_wide_buckets(struct world *world)
{
    world->chronicle->grid_changed = true;
}

void chronicle_allow_lag(struct world *world, int64_t lag_ms)
{
    world->chronicle->lag_ms = int64_max(world->chronicle->lag_ms, lag_ms);
}

bool chronicle_has(const struct world *world, struct state_id id, size_t entry)
{
    return chapter_has(find_chapter(world->chronicle, id), entry);
}

struct story *story_new(struct world *world, unsigned job)
{
    return must_copy(&(struct story){world, .job = job}, sizeof(struct story));
}

void story_free(struct story *story)
{
    chapter_free(&story->now);
    vec_free(&story->deletions);
    free(story);
}

bool story_has(const struct story *story, size_t entry)
{
    return chapter_has(&story->now, entry);
}

/* ---- A snapshot against the account ---- */

/* Returns the ids of the series with this prefix, indexed by the number in their names. The caller
 * frees them. */
static uint32_t *find_ids(const struct snapshot *snapshot, const char *prefix, size_t count)
{
    uint32_t *ids = must_alloc(count * sizeof *ids);
    for (size_t i = 0; i < count; i++)
        ids[i] = NO_ID;
    struct order_cursor cursor;
    order_seek(&cursor, snapshot->order, text_of(prefix));
    for (const struct key *key; (key = order_next(&cursor)) && key->data[0] == prefix[0];)
        ids[strtoul(key->data + 1, NULL, 10)] = key->id;
    return ids;
}

static bool is_in_window(const struct window *window, const struct life *batch)
{
    return batch->step > 0 && (window->whole || batch->time_us >= window->from_ms * 1000);
}

/* Batches of the same microsecond have no order, so any of them may give `last`. */
static void check_last(struct story *story, const struct window *window, uint32_t series,
                       const struct moments *got)
{
    const struct chapter *now = &story->now;
    unsigned last_step = 0, newest_step = 0;
    for (size_t entry = 0; entry < now->batches.count; entry++) {
        const struct life *life = &now->batches.at[entry];
        const struct batch *batch = ledger_batch(story->world, entry);
        size_t end = is_in_window(window, life) && life->step > now->shared.at[series].step
                         ? batch->count
                         : 0;
        while (end > 0 && batch->ids[end - 1] != series)
            end--;
        if (end == 0)
            continue;
        check((double)life->time_us <= got->last_us,
              "the last of " SHARED_PREFIX "%u is older than " RECEIPT_PREFIX "%zu", series, entry);
        if ((double)life->time_us == got->last_us &&
            batch_sample(story->world, batch, end - 1) == got->last)
            last_step = life->step;
        newest_step = life->step > newest_step ? life->step : newest_step;
    }
    check(last_step > 0 || newest_step == 0, "the last of " SHARED_PREFIX "%u is no sample's",
          series);
    REACHED(story->world, LAST_CAME_EARLIER) += last_step < newest_step;
}

static void check_shared(struct story *story, const struct window *window)
{
    const struct chapter *now = &story->now;
    struct true_totals *totals = must_zalloc(now->shared.count * sizeof *totals);
    for (size_t entry = 0; entry < now->batches.count; entry++) {
        const struct life *life = &now->batches.at[entry];
        const struct batch *batch = ledger_batch(story->world, entry);
        for (size_t i = 0; is_in_window(window, life) && i < batch->count; i++)
            if (life->step > now->shared.at[batch->ids[i]].step)
                totals_add(story->world, totals, batch, i);
    }
    uint32_t *ids = find_ids(window->snapshot, SHARED_PREFIX, now->shared.count);
    for (size_t i = 0; i < now->shared.count; i++) {
        check((ids[i] != NO_ID) == now->shared.at[i].present, "the series " SHARED_PREFIX "%zu %s",
              i, ids[i] == NO_ID ? "is missing" : "should be gone");
        if (ids[i] == NO_ID)
            continue;
        const struct series *series = snapshot_series(window->snapshot, ids[i]);
        check(series->updated_ms == now->shared.at[i].updated_ms,
              "%s has the wrong time for its last sample",
              snapshot_key(window->snapshot, ids[i])->data);
        struct moments got = window_read(window, ids[i]);
        totals_check(story->world, totals, (uint32_t)i, window, ids[i]);
        check_last(story, window, (uint32_t)i, &got);
    }
    free(ids);
    free(totals);
}

/* The width of the finest tier that is sure to reach that far back, or 0 if none is. */
static int64_t width_at_age(struct tiers tiers, int64_t age_ms)
{
    int64_t width_ms = 0;
    for (; tiers.count > 0 && tiers_reach_ms(&tiers) >= age_ms; tiers.count--)
        width_ms = tiers.width_ms[tiers.count - 1];
    return width_ms;
}

static void check_bucket(struct story *story, const struct snapshot *snapshot, size_t entry,
                         uint32_t id)
{
    const struct history *history = &snapshot->history;
    const struct life *life = &story->now.batches.at[entry];
    int64_t time_ms = life->time_us / 1000, width_ms = 0;
    for (const struct bucket *bucket = history->buckets;
         bucket && bucket < history->buckets + history->bucket_count; bucket++) {
        bool is_its_span = bucket->span.from_ms <= time_ms && time_ms < bucket->span.to_ms;
        check(bucket->is_hollow || bucket_read(bucket, id).count.hi == is_its_span,
              RECEIPT_PREFIX "%zu is in the wrong bucket", entry);
        width_ms += is_its_span ? bucket->span.to_ms - bucket->span.from_ms : 0;
    }
    check((width_ms > 0) == (time_ms >= history->grid.from_ms),
          RECEIPT_PREFIX "%zu should%s be in a bucket", entry, width_ms ? " not" : "");
    /* A node whose clock is ahead takes samples for older than they are. */
    int64_t allowed_ms =
        story->world->chronicle->grid_changed || story->world->setup.wall_skew_us
            ? 0
            : width_at_age(history->grid.tiers,
                           snapshot->clock_ms - time_ms + story->world->chronicle->lag_ms);
    check(allowed_ms == 0 || (width_ms > 0 && width_ms <= allowed_ms),
          RECEIPT_PREFIX "%zu is in a bucket of %" PRId64 " ms, not %" PRId64, entry, width_ms,
          allowed_ms);
    if (life->step == story->now.step) {
        REACHED(story->world, TOO_OLD) += width_ms == 0;
        REACHED(story->world, LATE_BUCKET) +=
            width_ms > 0 && time_ms + width_ms < history->settled_ms;
    }
}

static void check_buckets(struct story *story, const struct snapshot *snapshot)
{
    const struct chapter *now = &story->now;
    uint32_t *ids = find_ids(snapshot, RECEIPT_PREFIX, now->batches.count);
    for (size_t entry = 0; entry < now->batches.count; entry++)
        if (ids[entry] != NO_ID)
            check_bucket(story, snapshot, entry, ids[entry]);
    free(ids);
}

static void note_grid(struct chronicle *chronicle, const struct grid *grid)
{
    if (!chronicle->has_grid)
        chronicle->first_grid = *grid;
    chronicle->has_grid = true;
    chronicle->grid_changed |= grid->origin_unix_ms != chronicle->first_grid.origin_unix_ms ||
                               grid->tiers.count != chronicle->first_grid.tiers.count;
}

static void check_state(struct story *story, const struct snapshot *snapshot)
{
    struct window window = window_of_last(snapshot, 0);
    check_shared(story, &window);
    note_grid(story->world->chronicle, &snapshot->history.grid);
    if (!history_is_on(&snapshot->history))
        return;
    check_buckets(story, snapshot);
    uint64_t seed = snapshot->epoch + (uint64_t)snapshot->clock_ms;
    uint32_t reach_ms = (uint32_t)tiers_reach_ms(&snapshot->history.grid.tiers);
    window = window_of_last(snapshot, 1 + random_below(&seed, 2 * reach_ms));
    for (uint32_t id = 0; id < ledger_batch_count(story->world) + story->world->setup.series; id++)
        if (walk_at(&window, id))
            walk_reach_back(walk_at(&window, id));
    check_shared(story, &window);
    REACH(story->world, WINDOW);
    REACHED(story->world, CLIPPED_WINDOW) += window_is_clipped(&window);
}

/* ---- What an epoch did ---- */

static void count_batch(struct story *story, size_t entry, int64_t clock_ms)
{
    struct chapter *now = &story->now;
    check(!now->batches.at[entry].step, RECEIPT_PREFIX "%zu is counted again", entry);
    const struct batch *batch = ledger_batch(story->world, entry);
    now->batches.at[entry] =
        (struct life){now->step, true, clock_ms, int64_min(batch->time_us, clock_ms * 1000 + 999)};
    for (size_t i = 0; i < batch->count; i++) {
        struct life *series = &now->shared.at[batch->ids[i]];
        REACHED(story->world, SERIES_BACK) += !series->present && series->step > 0;
        *series = (struct life){series->step, true, .updated_ms = clock_ms};
    }
}

/* Whether a series that was there, and that nobody deleted, has expired. */
static bool expires(struct story *story, const struct snapshot *snapshot, struct life *life,
                    bool is_gone)
{
    int64_t expire_ms = snapshot->expire_ms, idle_ms = snapshot->clock_ms - life->updated_ms;
    if (!life->present)
        return false;
    check(!is_gone || (expire_ms > 0 && idle_ms >= expire_ms),
          "a series is gone after %" PRId64 " ms with no sample", idle_ms);
    check(is_gone || expire_ms == 0 || idle_ms < expire_ms + expire_ms / EXPIRY_LATENESS ||
              snapshot->clock_ms < story->first_ms + expire_ms,
          "a series stays after %" PRId64 " ms with no sample", idle_ms);
    REACHED(story->world, EXPIRED) += is_gone;
    life->present = !is_gone;
    return is_gone;
}

static void read_receipts(struct story *story, const struct snapshot *snapshot)
{
    struct chapter *now = &story->now;
    uint32_t *ids = find_ids(snapshot, RECEIPT_PREFIX, now->batches.count);
    for (size_t entry = 0; entry < now->batches.count; entry++) {
        if (ids[entry] != NO_ID) {
            double count = snapshot_series(snapshot, ids[entry])->total.count.hi;
            check(count == 1, RECEIPT_PREFIX "%zu is counted %g times", entry, count);
            if (!now->batches.at[entry].present)
                count_batch(story, entry, snapshot->clock_ms);
        }
        expires(story, snapshot, &now->batches.at[entry], ids[entry] == NO_ID);
    }
    free(ids);
}

static struct deletion *find_deletion(const struct story *story, uint32_t rank, uint64_t command_id)
{
    for (size_t i = 0; i < story->deletions.count; i++)
        if (story->deletions.at[i].rank == rank && story->deletions.at[i].command_id == command_id)
            return &story->deletions.at[i];
    return NULL;
}

static void run_deletions(struct story *story, const Piece__Epoch *epoch)
{
    struct chapter *now = &story->now;
    for (size_t i = 0; i < epoch->n_results; i++) {
        struct deletion *deletion =
            find_deletion(story, epoch->results[i]->rank, epoch->results[i]->command_id);
        if (!deletion)
            continue;
        check(!deletion->has_run, "a delete runs twice");
        deletion->has_run = true;
        for (uint32_t series = 0; series < now->shared.count; series++) {
            if (deletion->series != series && deletion->series != ALL_SHARED)
                continue;
            deletion->count += now->shared.at[series].present;
            REACHED(story->world, DELETED) += now->shared.at[series].present;
            now->shared.at[series] = (struct life){.step = now->step};
        }
    }
}

static void expire_shared(struct story *story, const struct snapshot *snapshot)
{
    struct chapter *now = &story->now;
    uint32_t *ids = find_ids(snapshot, SHARED_PREFIX, now->shared.count);
    for (size_t i = 0; i < now->shared.count; i++)
        if (expires(story, snapshot, &now->shared.at[i], ids[i] == NO_ID))
            now->shared.at[i].step = now->step;
    free(ids);
}

/* ---- Events ---- */

static void open_chapter(struct story *story, uint64_t epoch)
{
    struct chapter *now = &story->now;
    now->job = story->job;
    now->epoch = epoch;
    now->step++;
    vec_extend(&now->batches, ledger_batch_count(story->world));
    vec_extend(&now->shared, story->world->setup.series);
}

void story_epoch(struct story *story, const struct snapshot *snapshot, const Piece__Epoch *head)
{
    if (!story->world->setup.receipts || (story->begun && story->now.epoch == snapshot->epoch))
        return;
    if (!story->begun)
        story->first_ms = snapshot->clock_ms;
    story->begun = true;
    open_chapter(story, snapshot->epoch);
    read_receipts(story, snapshot);
    if (head)
        run_deletions(story, head);
    expire_shared(story, snapshot);
    check_state(story, snapshot);
    if (head)
        vec_push(&story->world->chronicle->stored, chapter_copy(&story->now));
}

void story_continue(struct story *story, struct state_id from)
{
    const struct chapter *chapter = find_chapter(story->world->chronicle, from);
    if (chapter)
        story->now = chapter_copy(chapter);
    if (story->world->observer)
        story->world->observer->continued(story->world, story->job, &from);
}

void story_recovered(struct story *story, const struct snapshot *snapshot)
{
    struct world *world = story->world;
    if (!world->setup.receipts || story->now.job == story->job)
        return;
    open_chapter(story, snapshot->epoch);
    uint32_t *ids = find_ids(snapshot, RECEIPT_PREFIX, story->now.batches.count);
    for (size_t entry = 0; entry < story->now.batches.count; entry++)
        check((ids[entry] != NO_ID) == story->now.batches.at[entry].present,
              "the recovered state is wrong about " RECEIPT_PREFIX "%zu", entry);
    free(ids);
    check_state(story, snapshot);
    REACHED(world, HISTORY_RECOVERED) += snapshot->history.bucket_count > 1;
    vec_push(&world->chronicle->stored, chapter_copy(&story->now));
}

void story_asked(struct story *story, int rank, uint64_t command_id, uint32_t series)
{
    vec_push(&story->deletions,
             (struct deletion){(uint32_t)rank, series, .command_id = command_id});
}

bool story_has_run(const struct story *story, int rank, uint64_t command_id)
{
    const struct deletion *deletion = find_deletion(story, (uint32_t)rank, command_id);
    return deletion && deletion->has_run;
}

bool story_answered(const struct story *story, int rank, const struct work *result,
                    const struct snapshot *snapshot)
{
    const struct deletion *deletion = find_deletion(story, (uint32_t)rank, result->command_id);
    if (!deletion)
        return false;
    check(result->result.count == deletion->count,
          "a delete reports %" PRIu64 " series, not %" PRIu64, result->result.count,
          deletion->count);
    if (snapshot->epoch > result->result.epoch || deletion->series == ALL_SHARED)
        return true;
    uint32_t *ids = find_ids(snapshot, SHARED_PREFIX, story->world->setup.series);
    check(ids[deletion->series] == NO_ID, SHARED_PREFIX "%u is there after its delete",
          deletion->series);
    free(ids);
    return true;
}
