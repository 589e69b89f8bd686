#include "tests/sim/chronicle.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/query/window.h"
#include "tests/sim/ledger.h"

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
};

struct chronicle {
    VEC(struct chapter) stored; /* the chapters that a store may have, and a later job may load */
    struct chapter now;
    struct grid first_grid;
    bool has_grid, grid_changed; /* by a step of the wall clock or another --history */

    /* These are about the current job. */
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
    chapter_free(&chronicle->now);
    vec_free(&chronicle->stored);
    vec_free(&chronicle->deletions);
    free(chronicle);
}

bool chronicle_has(const struct world *world, size_t entry)
{
    const struct chapter *now = &world->chronicle->now;
    return entry < now->batches.count && now->batches.at[entry].step > 0;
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
static void check_last(struct world *world, const struct window *window, uint32_t series,
                       const struct moments *got)
{
    const struct chapter *now = &world->chronicle->now;
    unsigned last_step = 0, newest_step = 0;
    for (size_t entry = 0; entry < now->batches.count; entry++) {
        const struct life *life = &now->batches.at[entry];
        const struct batch *batch = ledger_batch(world, entry);
        size_t end = is_in_window(window, life) && life->step > now->shared.at[series].step
                         ? batch->count
                         : 0;
        while (end > 0 && batch->ids[end - 1] != series)
            end--;
        if (end == 0)
            continue;
        check((double)life->time_us <= got->last_us,
              "the last of " SHARED_PREFIX "%u is older than " RECEIPT_PREFIX "%zu", series, entry);
        if ((double)life->time_us == got->last_us && batch->values[end - 1] == got->last)
            last_step = life->step;
        newest_step = life->step > newest_step ? life->step : newest_step;
    }
    check(last_step > 0 || newest_step == 0, "the last of " SHARED_PREFIX "%u is no sample's",
          series);
    REACHED(world, LAST_CAME_EARLIER) += last_step < newest_step;
}

static void check_shared(struct world *world, const struct window *window)
{
    const struct chapter *now = &world->chronicle->now;
    struct totals *totals = must_zalloc(now->shared.count * sizeof *totals);
    for (size_t entry = 0; entry < now->batches.count; entry++) {
        const struct life *life = &now->batches.at[entry];
        const struct batch *batch = ledger_batch(world, entry);
        for (size_t i = 0; is_in_window(window, life) && i < batch->count; i++)
            if (life->step > now->shared.at[batch->ids[i]].step)
                totals_add(&totals[batch->ids[i]], batch->values[i]);
    }
    uint32_t *ids = find_ids(window->snapshot, SHARED_PREFIX, now->shared.count);
    for (size_t i = 0; i < now->shared.count; i++) {
        check((ids[i] != NO_ID) == now->shared.at[i].present, "the series " SHARED_PREFIX "%zu %s",
              i, ids[i] == NO_ID ? "is missing" : "should be gone");
        if (ids[i] == NO_ID)
            continue;
        const struct series *series = snapshot_series(window->snapshot, ids[i]);
        check(series->updated_ms == now->shared.at[i].updated_ms,
              "%s has the wrong time for its last sample", series->key->data);
        struct moments got = window_read(window, ids[i]);
        totals_check(series->key->data, &got, &totals[i]);
        check_last(world, window, (uint32_t)i, &got);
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

static void check_bucket(struct world *world, const struct snapshot *snapshot, size_t entry,
                         uint32_t id)
{
    const struct history *history = &snapshot->history;
    const struct life *life = &world->chronicle->now.batches.at[entry];
    int64_t time_ms = life->time_us / 1000, width_ms = 0;
    for (const struct bucket *bucket = history->buckets;
         bucket && bucket < history->buckets + history->bucket_count; bucket++) {
        bool is_its_span = bucket->span.from_ms <= time_ms && time_ms < bucket->span.to_ms;
        check(bucket_read(bucket, id).count.hi == is_its_span,
              RECEIPT_PREFIX "%zu is in the wrong bucket", entry);
        width_ms += is_its_span ? bucket->span.to_ms - bucket->span.from_ms : 0;
    }
    check((width_ms > 0) == (time_ms >= history->grid.from_ms),
          RECEIPT_PREFIX "%zu should%s be in a bucket", entry, width_ms ? " not" : "");
    /* A node whose clock is ahead takes samples for older than they are. */
    int64_t allowed_ms = world->chronicle->grid_changed || world->setup.wall_skew_us
                             ? 0
                             : width_at_age(history->grid.tiers, snapshot->clock_ms - time_ms);
    check(allowed_ms == 0 || (width_ms > 0 && width_ms <= allowed_ms),
          RECEIPT_PREFIX "%zu is in a bucket of %" PRId64 " ms, not %" PRId64, entry, width_ms,
          allowed_ms);
    if (life->step == world->chronicle->now.step) {
        REACHED(world, TOO_OLD) += width_ms == 0;
        REACHED(world, LATE_BUCKET) += width_ms > 0 && time_ms + width_ms < history->settled_ms;
    }
}

static void check_buckets(struct world *world, const struct snapshot *snapshot)
{
    const struct chapter *now = &world->chronicle->now;
    uint32_t *ids = find_ids(snapshot, RECEIPT_PREFIX, now->batches.count);
    for (size_t entry = 0; entry < now->batches.count; entry++)
        if (ids[entry] != NO_ID)
            check_bucket(world, snapshot, entry, ids[entry]);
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

static void check_state(struct world *world, const struct snapshot *snapshot)
{
    struct window window = window_open(snapshot, 0);
    check_shared(world, &window);
    note_grid(world->chronicle, &snapshot->history.grid);
    if (!history_is_on(&snapshot->history))
        return;
    check_buckets(world, snapshot);
    uint64_t seed = snapshot->epoch + (uint64_t)snapshot->clock_ms;
    uint32_t reach_ms = (uint32_t)tiers_reach_ms(&snapshot->history.grid.tiers);
    window = window_open(snapshot, 1 + random_below(&seed, 2 * reach_ms));
    for (uint32_t id = 0; id < ledger_batch_count(world) + world->setup.series; id++)
        window_reach_back(&window, id);
    check_shared(world, &window);
    REACH(world, WINDOW);
    REACHED(world, CLIPPED_WINDOW) += window_is_clipped(&window);
}

/* ---- What an epoch did ---- */

static void count_batch(struct world *world, size_t entry, int64_t clock_ms)
{
    struct chapter *now = &world->chronicle->now;
    check(!now->batches.at[entry].step, RECEIPT_PREFIX "%zu is counted again", entry);
    const struct batch *batch = ledger_batch(world, entry);
    now->batches.at[entry] =
        (struct life){now->step, true, clock_ms, int64_min(batch->time_us, clock_ms * 1000 + 999)};
    for (size_t i = 0; i < batch->count; i++) {
        struct life *series = &now->shared.at[batch->ids[i]];
        REACHED(world, SERIES_BACK) += !series->present && series->step > 0;
        *series = (struct life){series->step, true, .updated_ms = clock_ms};
    }
}

/* Whether a series that was there, and that nobody deleted, has expired. */
static bool expires(struct world *world, const struct snapshot *snapshot, struct life *life,
                    bool is_gone)
{
    int64_t expire_ms = world->setup.expire_ms, idle_ms = snapshot->clock_ms - life->updated_ms;
    if (!life->present)
        return false;
    check(!is_gone || (expire_ms > 0 && idle_ms >= expire_ms),
          "a series is gone after %" PRId64 " ms with no sample", idle_ms);
    check(is_gone || expire_ms == 0 || idle_ms < expire_ms + expire_ms / EXPIRY_LATENESS ||
              snapshot->clock_ms < world->chronicle->first_ms + expire_ms,
          "a series stays after %" PRId64 " ms with no sample", idle_ms);
    REACHED(world, EXPIRED) += is_gone;
    life->present = !is_gone;
    return is_gone;
}

static void read_receipts(struct world *world, const struct snapshot *snapshot)
{
    struct chapter *now = &world->chronicle->now;
    uint32_t *ids = find_ids(snapshot, RECEIPT_PREFIX, now->batches.count);
    for (size_t entry = 0; entry < now->batches.count; entry++) {
        if (ids[entry] != NO_ID) {
            double count = snapshot_series(snapshot, ids[entry])->total.count.hi;
            check(count == 1, RECEIPT_PREFIX "%zu is counted %g times", entry, count);
            if (!now->batches.at[entry].present)
                count_batch(world, entry, snapshot->clock_ms);
        }
        expires(world, snapshot, &now->batches.at[entry], ids[entry] == NO_ID);
    }
    free(ids);
}

static struct deletion *find_deletion(struct chronicle *chronicle, uint32_t rank,
                                      uint64_t command_id)
{
    for (size_t i = 0; i < chronicle->deletions.count; i++)
        if (chronicle->deletions.at[i].rank == rank &&
            chronicle->deletions.at[i].command_id == command_id)
            return &chronicle->deletions.at[i];
    return NULL;
}

static void run_deletions(struct world *world, const struct piece *head)
{
    struct chapter *now = &world->chronicle->now;
    Piece__Epoch *epoch = piece_unpack(head);
    for (size_t i = 0; i < epoch->n_results; i++) {
        struct deletion *deletion =
            find_deletion(world->chronicle, epoch->results[i]->rank, epoch->results[i]->command_id);
        for (uint32_t series = 0; deletion && series < now->shared.count; series++) {
            if (deletion->series != series && deletion->series != ALL_SHARED)
                continue;
            deletion->count += now->shared.at[series].present;
            REACHED(world, DELETED) += now->shared.at[series].present;
            now->shared.at[series] = (struct life){.step = now->step};
        }
    }
    message_free(epoch);
}

static void expire_shared(struct world *world, const struct snapshot *snapshot)
{
    struct chapter *now = &world->chronicle->now;
    uint32_t *ids = find_ids(snapshot, SHARED_PREFIX, now->shared.count);
    for (size_t i = 0; i < now->shared.count; i++)
        if (expires(world, snapshot, &now->shared.at[i], ids[i] == NO_ID))
            now->shared.at[i].step = now->step;
    free(ids);
}

/* ---- Events ---- */

static void open_chapter(struct world *world, uint64_t epoch)
{
    struct chapter *now = &world->chronicle->now;
    now->job = world->job.number;
    now->epoch = epoch;
    now->step++;
    vec_extend(&now->batches, ledger_batch_count(world));
    vec_extend(&now->shared, world->setup.series);
}

void chronicle_epoch(struct world *world, const struct snapshot *snapshot, const struct piece *head)
{
    struct chronicle *chronicle = world->chronicle;
    if (!world->setup.receipts || (chronicle->begun && chronicle->now.epoch == snapshot->epoch))
        return;
    if (!chronicle->begun)
        chronicle->first_ms = snapshot->clock_ms;
    chronicle->begun = true;
    open_chapter(world, snapshot->epoch);
    read_receipts(world, snapshot);
    if (head)
        run_deletions(world, head);
    expire_shared(world, snapshot);
    check_state(world, snapshot);
    if (head)
        vec_push(&chronicle->stored, chapter_copy(&chronicle->now));
}

void chronicle_loaded(struct world *world, const struct disk *disk)
{
    struct chronicle *chronicle = world->chronicle;
    for (size_t i = chronicle->stored.count; i-- > 0;) {
        const struct chapter *chapter = &chronicle->stored.at[i];
        if (chapter->job == disk->checkpoint_job && chapter->epoch <= disk->stored_epoch) {
            chronicle->now = chapter_copy(chapter);
            return;
        }
    }
}

void chronicle_recovered(struct world *world, const struct snapshot *snapshot)
{
    struct chronicle *chronicle = world->chronicle;
    if (!world->setup.receipts || chronicle->now.job == world->job.number)
        return;
    open_chapter(world, snapshot->epoch);
    uint32_t *ids = find_ids(snapshot, RECEIPT_PREFIX, chronicle->now.batches.count);
    for (size_t entry = 0; entry < chronicle->now.batches.count; entry++)
        check((ids[entry] != NO_ID) == chronicle->now.batches.at[entry].present,
              "the recovered state is wrong about " RECEIPT_PREFIX "%zu", entry);
    free(ids);
    check_state(world, snapshot);
    REACHED(world, HISTORY_RECOVERED) += snapshot->history.bucket_count > 1;
    vec_push(&chronicle->stored, chapter_copy(&chronicle->now));
}

void chronicle_asked(const struct rank *rank, uint64_t command_id, uint32_t series)
{
    vec_push(&rank->world->chronicle->deletions,
             (struct deletion){(uint32_t)rank->number, series, .command_id = command_id});
}

bool chronicle_answered(const struct rank *rank, uint64_t command_id, struct work_result result)
{
    const struct deletion *deletion =
        find_deletion(rank->world->chronicle, (uint32_t)rank->number, command_id);
    if (!deletion)
        return false;
    check(result.count == deletion->count, "a delete reports %" PRIu64 " series, not %" PRIu64,
          result.count, deletion->count);
    char key[16];
    snprintf(key, sizeof key, SHARED_PREFIX "%u", deletion->series);
    check(!snapshot_find(rank->snapshot, text_of(key)), "%s is there after its delete", key);
    return true;
}

void chronicle_job_ended(struct world *world)
{
    chapter_free(&world->chronicle->now);
    world->chronicle->begun = false;
    world->chronicle->deletions.count = 0;
}
