/* The store's thread, as work.h and store.h describe it, with all the freedom that they leave.
 *
 * Commits, the tree's work and a compaction go on side by side. A write and its answer are two
 * events, so a crash can come before either; so are the writes to two stores of one rank. */
#include <inttypes.h>

#include "tests/sim/ledger.h"
#include "tests/sim/rank.h"

#define RETRY_US (50 * MS)

static void soon(struct rank *rank, void (*run)(struct world *, const struct event *))
{
    world_after(rank->world, world_delay(rank->world, MS), (struct event){run, .rank = rank});
}

static void after_write(struct rank *rank, void (*run)(struct world *, const struct event *))
{
    struct world *world = rank->world;
    world_after(world, rank->host->disk_lag_us + world_delay(world, world->setup.disk_us),
                (struct event){run, .rank = rank});
}

/* Returns true if the disk hangs, and the event is then tried again. */
static bool is_stuck(struct world *world, const struct event *event)
{
    bool hangs = event->rank->host->disk_hung && event->rank->store.disks[0]->durable;
    if (hangs)
        world_after(world, RETRY_US, *event);
    return hangs;
}

/* Applies the trims that wait for a write. Returns false if the disk fails, and the event is then
 * tried again. */
static bool begin_write(struct world *world, const struct event *event)
{
    struct model_store *store = &event->rank->store;
    if (!store->disks[0]->durable)
        return true;
    if (store->has_failed != event->rank->host->disk_failing)
        rank_wake(event->rank);
    store->has_failed = event->rank->host->disk_failing;
    if (store->has_failed) {
        REACH(world, FAILED_WRITE);
        world_after(world, RETRY_US, *event);
        return false;
    }
    REACH(world, WRITE);
    for (size_t i = 0; i < store->disk_count; i++) {
        REACHED(world, TRIMMED) += store->trims[i] > store->disks[i]->trimmed;
        disk_trim(store->disks[i], store->trims[i]);
    }
    return true;
}

/* ---- Commits ---- */

static void write_seals(struct world *world, const struct event *event);

static void pass_barrier(struct rank *rank)
{
    node_sealed(rank->node);
    rank_wake(rank);
}

static void answer_seals(struct world *world, const struct event *event)
{
    struct rank *rank = event->rank;
    struct model_store *store = &rank->store;
    for (size_t i = 0; i < store->written; i++) {
        struct seal *seal = store->seals.at[i];
        if (!seal) {
            pass_barrier(rank);
            continue;
        }
        ledger_answered(world, rank, seal);
        if (!changes_are_empty(&seal->changes)) {
            node_committed(rank->node, ++store->answered, &seal->changes);
            rank_wake(rank);
        }
        workers_committed(rank, seal);
    }
    vec_remove(&store->seals, 0, store->written);
    store->written = 0;
    if (store->seals.count == 1 && !store->seals.at[0]) {
        store->seals.count = 0;
        pass_barrier(rank);
    } else if (store->seals.count > 0) {
        after_write(rank, write_seals);
    }
    store->is_committing = store->seals.count > 0;
}

static void write_seals(struct world *world, const struct event *event)
{
    struct rank *rank = event->rank;
    struct model_store *store = &rank->store;
    if (is_stuck(world, event))
        return;
    if (store->is_barred)
        world_after(world, RETRY_US, *event);
    if (store->is_barred || !begin_write(world, event)) {
        for (size_t i = 0; i < store->seals.count; i++) {
            if (!store->seals.at[i]) {
                vec_remove(&store->seals, i, 1);
                pass_barrier(rank);
            }
        }
        return;
    }
    for (size_t i = 0; i < store->work.count; i++) {
        if (store->work.at[i].kind == WORK_BEGIN) {
            world_after(world, 5 * MS, *event);
            return;
        }
    }
    for (; store->written < store->seals.count; store->written++) {
        const struct seal *seal = store->seals.at[store->written];
        if (seal) {
            disk_commit(store->disks[0], seal);
            ledger_committed(world, store->disks[0], seal);
            if (world->observer)
                world->observer->committed(rank, seal);
        }
    }
    soon(rank, answer_seals);
}

/* The store has one thread, so a barrier also waits for other work that a bad disk holds up. */
void model_store_commit(struct rank *rank, struct seal *seal)
{
    bool is_held = rank->store.work.count > 0 && (rank->host->disk_hung || rank->host->disk_lag_us);
    if (!seal && rank->store.seals.count == 0 && !is_held) {
        pass_barrier(rank);
        return;
    }
    vec_push(&rank->store.seals, seal);
    if (!rank->store.is_committing)
        after_write(rank, write_seals);
    rank->store.is_committing = true;
}

/* ---- The tree's work ---- */

static void do_work(struct world *world, const struct event *event);

static void next_work(struct rank *rank)
{
    struct model_store *store = &rank->store;
    work_free(&store->work.at[0]);
    vec_remove(&store->work, 0, 1);
    store->progress = 0;
    if (store->work.count > 0)
        after_write(rank, do_work);
}

static void answer_work(struct world *world, const struct event *event)
{
    (void)world;
    next_work(event->rank);
    node_stored(event->rank->node);
    rank_wake(event->rank);
}

static void end_compaction(struct rank *rank, bool is_written)
{
    struct model_store *store = &rank->store;
    if (!store->compacting)
        return;
    if (is_written)
        disk_compact(store->disks[0], store->compacting);
    store->disks[0]->given_up = is_written ? 0 : store->disks[0]->given_up + 1;
    rank->world->reached[is_written ? REACHED_COMPACTED : REACHED_COMPACTION_GIVEN_UP]++;
    snapshot_release(store->compacting);
    store->compacting = NULL;
    node_compacted(rank->node);
    rank_wake(rank);
}

static void finish_compaction(struct world *world, const struct event *event)
{
    struct rank *rank = event->rank;
    if (event->number == rank->store.compactions && !is_stuck(world, event))
        end_compaction(rank,
                       !rank->host->disk_failing && !one_in(world, 8) && begin_write(world, event));
}

/* These do one step of their work, and return whether it was the last. */

static bool load(struct rank *rank, const struct work *work, size_t step)
{
    struct disk *disk = rank->store.disks[work->store];
    if (step == 0)
        rank->driver->stored(rank, work, disk);
    const struct pieces *pieces = step == 0 ? &disk->checkpoint : &disk->log.at[step - 1].pieces;
    for (size_t i = 0; i < pieces->count; i++)
        node_loaded(rank->node, piece_hold(pieces->at[i]));
    rank_wake(rank);
    return step == disk->log.count;
}

static bool replay(struct rank *rank, const struct work *work, size_t step)
{
    const struct disk *disk = rank->store.disks[work->store];
    check(work->delta >= disk->trimmed, "%s must replay what it has trimmed", disk->node);
    uint64_t number = work->delta + 1 + step;
    if (number > disk->last)
        return true;
    const struct pieces *record = &disk->journal.at[number - disk->trimmed - 1];
    for (size_t i = 0; i < record->count; i++) {
        if (record->at[i]->kind == PIECE_MERGED) {
            check(disk_record_after(record, number) >= work->delta,
                  "the watermark of %s lies within a merged delta", disk->node);
            REACH(rank->world, MERGE_REPLAYED);
            continue;
        }
        Piece__Part *part = piece_unpack(record->at[i]);
        node_replayed(rank->node, work->store, number, part);
        message_free(part);
    }
    REACH(rank->world, REPLAYED);
    REACHED(rank->world, ADOPTED_JOURNAL) += work->store > 0;
    return false;
}

static bool record(struct rank *rank, const struct work *work, size_t step)
{
    struct disk *disk = rank->store.disks[step];
    check(work->generation >= disk->next_generation, "%s sees a generation again", disk->node);
    end_compaction(rank, false);
    rank->driver->stored(rank, work, disk);
    disk->next_generation = work->generation + 1;
    return step + 1 == rank->store.disk_count;
}

static bool settle(struct rank *rank, const struct work *work, size_t step)
{
    struct disk *disk = rank->store.disks[step];
    piece_release(disk->plan);
    disk->plan = piece_hold(work->piece);
    if (work->kind == WORK_BEGIN)
        return true;
    if (step > 0 || !work->is_keeper)
        disk_drop_state(disk);
    rank->driver->stored(rank, work, disk);
    return step + 1 == rank->store.disk_count;
}

static bool checkpoint(struct rank *rank, const struct work *work)
{
    check(!rank->store.compacting, "rank %d checkpoints during a compaction", rank->number);
    disk_drop_state(rank->store.disks[0]);
    disk_compact(rank->store.disks[0], work->snapshot);
    rank->driver->stored(rank, work, rank->store.disks[0]);
    REACHED(rank->world, CAUGHT_UP) += rank->snapshot != NULL;
    return true;
}

/* A log may reach its limit once more for each compaction that was given up or is under way. */
static bool log_epoch(struct rank *rank, const struct work *work)
{
    struct disk *disk = rank->store.disks[0];
    if (rank->snapshot) {
        size_t limit = size_max(rank->world->setup.log_bytes, 2 * disk->most_state_bytes);
        check(disk_log_bytes(disk) <= (3 + 2 * disk->given_up) * limit,
              "the log of %s has grown to %zu bytes", disk->node, disk_log_bytes(disk));
    }
    disk_log(disk, work->epoch, &work->pieces);
    return true;
}

static bool do_step(struct rank *rank, const struct work *work, size_t step)
{
    switch (work->kind) {
    case WORK_RECORD:
        return record(rank, work, step);
    case WORK_LOAD:
        return load(rank, work, step);
    case WORK_CHECKPOINT:
        return checkpoint(rank, work);
    case WORK_BEGIN:
    case WORK_SETTLE:
        return settle(rank, work, step);
    case WORK_REPLAY:
        return replay(rank, work, step);
    default:
        return log_epoch(rank, work);
    }
}

static void do_work(struct world *world, const struct event *event)
{
    static const char *const names[] = {"begin",  "record", "load", "checkpoint",
                                        "settle", "replay", "log"};
    struct rank *rank = event->rank;
    struct model_store *store = &rank->store;
    const struct work *work = &store->work.at[0];
    if (is_stuck(world, event))
        return;
    if (work->kind == WORK_COMPACT) {
        check(!store->compacting, "rank %d compacts twice at once", rank->number);
        store->compacting = snapshot_hold(work->snapshot);
        world_after(world, world_delay(world, 3 * world->setup.interval_us),
                    (struct event){finish_compaction, rank, .number = ++store->compactions});
        next_work(rank);
        return;
    }
    if (work->kind != WORK_LOAD && work->kind != WORK_REPLAY && !begin_write(world, event))
        return;
    trace(world, "%s: %s %#" PRIx64 ", store %zu, step %zu", store->disks[0]->node,
          names[work->kind - WORK_BEGIN],
          work->snapshot ? work->snapshot->epoch : work->generation | work->epoch | work->delta,
          work->store, store->progress);
    if (do_step(rank, work, store->progress++))
        soon(rank, answer_work);
    else
        after_write(rank, do_work);
}

static void write_merge(struct world *world, const struct event *event)
{
    struct model_store *store = &event->rank->store;
    if (is_stuck(world, event))
        return;
    if (store->merge.pieces.count > 0 && !event->rank->host->disk_failing &&
        begin_write(world, event)) {
        trace(world, "%s merges up to delta %" PRIu64, store->disks[0]->node, store->merge.delta);
        disk_merge(store->disks[0], store->merge.delta, &store->merge.pieces);
        REACH(world, MERGED);
    }
    work_free(&store->merge);
}

void model_store_work(struct rank *rank, struct work work)
{
    struct model_store *store = &rank->store;
    if (work.kind == WORK_BAR) {
        store->is_barred = true;
        work_free(&work);
        return;
    }
    if (work.kind == WORK_MERGE) {
        work_free(&store->merge);
        store->merge = work;
        after_write(rank, write_merge);
        return;
    }
    if (work.kind == WORK_TRIM) {
        trace(rank->world, "%s may trim to delta %" PRIu64, store->disks[work.store]->node,
              work.delta);
        store->trims[work.store] = work.delta;
        if (!rank->host->disk_failing && !rank->host->disk_hung && one_in(rank->world, 2))
            begin_write(rank->world, &(struct event){.rank = rank});
        return;
    }
    vec_push(&store->work, work);
    if (store->work.count == 1)
        after_write(rank, do_work);
}

void model_store_free(struct rank *rank)
{
    struct model_store *store = &rank->store;
    for (size_t i = 0; i < store->seals.count; i++)
        if (store->seals.at[i])
            seal_free(store->seals.at[i]);
    for (size_t i = 0; i < store->work.count; i++)
        work_free(&store->work.at[i]);
    work_free(&store->merge);
    store->disks[0]->given_up += store->compacting != NULL;
    snapshot_release(store->compacting);
    vec_free(&store->seals);
    vec_free(&store->work);
    if (!store->disks[0]->durable)
        disk_free(store->disks[0]);
}
