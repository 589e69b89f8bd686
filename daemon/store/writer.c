#include "daemon/store/writer.h"

#include <assert.h>

#include "daemon/base/log.h"
#include "daemon/base/system.h"
#include "daemon/store/files.h"
#include "daemon/store/journal.h"
#include "daemon/store/migrate.h"
#include "daemon/store/space.h"

#define ALIVE_US 100000
#define IDLE_US 400000
#define SLOW_US 2000000
#define RETRY_US 250000
#define COMPLAIN_US 60000000
/* The trim of a small journal waits a usual interval for the next seals, to share their sync. */
#define SMALL_JOURNAL_BYTES (64u << 10)
#define TRIM_WAIT_US 1100000

static bool is_null(const struct writer *writer)
{
    return writer->stores.dbs.count == 0;
}

static struct db *own(const struct writer *writer)
{
    return writer->stores.dbs.at[0];
}

static void show_life(void *context)
{
    struct writer *writer = context;
    int64_t now_us = clock_monotonic_us();
    if (writer->alive_us && now_us - writer->alive_us >= SLOW_US)
        writer->was_slow_us = now_us;
    if (now_us - writer->alive_us >= ALIVE_US) {
        writer->alive_us = now_us;
        writer->hooks.alive(writer->hooks.context);
    }
}

/* A disk that is slow at every write thus stays slow in between. */
bool writer_is_slow(const struct writer *writer)
{
    int64_t now_us = clock_monotonic_us(), alive_us = writer->alive_us;
    return !is_null(writer) && alive_us &&
           (now_us - alive_us >= SLOW_US || now_us - writer->was_slow_us < SLOW_US);
}

static void measure_journal(struct writer *writer)
{
    uint64_t bytes = shelf_bytes(own(writer), SHELF_JOURNAL);
    if (db_finish(own(writer), &(struct error){0}))
        writer->status.journal_bytes = bytes;
}

void writer_start(struct writer *writer)
{
    writer->last = writer->stores.reports.at[0]->last;
    vec_extend(&writer->trims, writer->stores.dbs.count);
    for (size_t i = 0; i < writer->stores.dbs.count; i++) {
        writer->stores.dbs.at[i]->progress = show_life;
        writer->stores.dbs.at[i]->progress_context = writer;
    }
    if (!is_null(writer))
        measure_journal(writer);
}

/* ---- Failures ---- */

static void end_compaction(struct writer *writer)
{
    if (!writer->compacting)
        return;
    writer->has_unfinished = !writer->compaction.done;
    snapshot_release(writer->compacting);
    writer->compacting = NULL;
    writer->hooks.compacted(writer->hooks.context);
}

/* Sets the status from the first kind of write that is failing, and logs the change. A disk that
 * fails and recovers over and over logs at most two lines a minute. */
static void update_status(struct writer *writer)
{
    struct store_status *status = &writer->status;
    status->failing = false;
    status->error = (struct error){0};
    for (int i = 0; i < WRITE_KIND_COUNT && !status->failing; i++)
        if ((status->failing = writer->retries[i].failing))
            status->error = writer->retries[i].error;
    int64_t now_us = clock_monotonic_us();
    if (status->failing && now_us >= writer->complain_us) {
        log_error("%s. Acknowledgements wait until it can be written", status->error.text);
        writer->complain_us = now_us + COMPLAIN_US;
        writer->complained = true;
    } else if (!status->failing && writer->complained) {
        log_info("store %s can be written again", status->path);
        writer->complained = false;
    }
}

static bool may_try(const struct retry *retry)
{
    return !retry->failing || clock_monotonic_us() >= retry->due_us;
}

/* Records the outcome of a write, and returns `written`. After a failure, whose error the caller
 * has put in `retry`, it frees what space it can and sets the time of the next attempt. */
static bool note_outcome(struct writer *writer, struct retry *retry, bool written)
{
    if (written && !retry->failing)
        return true;
    retry->failing = !written;
    if (!written) {
        end_compaction(writer);
        for (size_t i = 0; i < writer->stores.dbs.count; i++)
            space_reclaim(writer->stores.dbs.at[i]);
        retry->due_us = clock_monotonic_us() + RETRY_US;
    }
    update_status(writer);
    return written;
}

void writer_add_work(struct writer *writer, struct work work)
{
    if (work.kind == WORK_BAR) {
        struct retry *retry = &writer->retries[WRITE_BARRED];
        *retry = (struct retry){.failing = true, .due_us = INT64_MAX};
        error_format(&retry->error, REASON(FAILED), "%s", work.text);
        work_free(&work);
        update_status(writer);
    } else if (work.kind == WORK_MERGE) {
        work_free(&writer->merge);
        writer->merge = work;
    } else if (work.kind != WORK_TRIM) {
        vec_push(&writer->work, work);
    } else if (!is_null(writer)) {
        if (work.store == 0 && writer->trims.at[0] == 0)
            writer->trim_due_us = clock_monotonic_us() + TRIM_WAIT_US;
        writer->trims.at[work.store] = work.delta;
    }
}

/* ---- Seals ---- */

static bool trim_waits(const struct writer *writer)
{
    return writer->trims.at[0] > 0 && writer->status.journal_bytes <= SMALL_JOURNAL_BYTES &&
           !writer->status.failing && clock_monotonic_us() < writer->trim_due_us;
}

static bool has_content(const struct writer *writer)
{
    for (size_t i = 0; i < writer->seals.count; i++)
        if (!changes_are_empty(&writer->seals.at[i]->changes) ||
            writer->seals.at[i]->marks.count > 0 || writer->seals.at[i]->receipts.count > 0 ||
            !feed_marks_are_empty(&writer->seals.at[i]->feed_marks))
            return true;
    return false;
}

/* Seals keep their order until they are committed, so each attempt gives them the same numbers, and
 * replaces whatever an earlier one left. */
static bool write_seals(struct writer *writer, struct error *error)
{
    uint64_t last = writer->last, bytes = 0;
    bool trims = trim_waits(writer);
    db_begin(own(writer));
    if (trims)
        journal_trim(own(writer), writer->trims.at[0]);
    for (size_t i = 0; i < writer->seals.count; i++) {
        const struct seal *seal = writer->seals.at[i];
        bytes += journal_add(own(writer), seal, changes_are_empty(&seal->changes) ? 0 : ++last);
    }
    readings_write(&writer->readings, own(writer), writer->seals.at, writer->seals.count);
    struct feed_shelves written = feed_shelves_write(writer->feed_shelves, own(writer),
                                                     writer->seals.at, writer->seals.count);
    if (!db_commit(own(writer), error))
        return false;
    readings_committed(&writer->readings);
    feed_shelves_committed(&writer->feed_shelves, written);
    writer->status.journal_bytes += bytes;
    if (trims) {
        writer->trims.at[0] = 0;
        measure_journal(writer);
    }
    return true;
}

static bool awaits_beginning(const struct writer *writer)
{
    for (size_t i = 0; i < writer->work.count; i++)
        if (writer->work.at[i].kind == WORK_BEGIN)
            return true;
    return false;
}

void writer_commit(struct writer *writer)
{
    show_life(writer);
    struct retry *retry = &writer->retries[WRITE_SEALS];
    if (has_content(writer)) {
        if (writer->retries[WRITE_BARRED].failing || awaits_beginning(writer))
            return;
        if (!is_null(writer) &&
            !(may_try(retry) && note_outcome(writer, retry, write_seals(writer, &retry->error))))
            return;
        writer->status.commits++;
    }
    for (size_t i = 0; i < writer->seals.count; i++) {
        struct seal *seal = writer->seals.at[i];
        writer->hooks.committed(writer->hooks.context, seal,
                                changes_are_empty(&seal->changes) ? 0 : ++writer->last);
    }
    writer->seals.count = 0;
}

/* ---- Work that is done in order ---- */

/* Writes the Settlement of the Plan, inside a transaction. */
static void put_settlement(struct db *db, const struct piece *piece)
{
    Piece__Plan *plan = piece_unpack(piece);
    shelf_put_message(db, SHELF_SETTLEMENT, 0, plan->settlement);
    message_free(plan);
}

/* Does WORK_BEGIN or WORK_RECORD, or only migrates for a WORK_LOAD. One of these is a process's
 * first write. */
static bool record(struct writer *writer, const struct work *work, struct error *error)
{
    for (size_t i = 0; i < writer->stores.dbs.count; i++) {
        struct db *db = writer->stores.dbs.at[i];
        /* A commit whose sync failed in the last process may be only in the kernel's cache. This
         * writes it anew, before anything relies on it. */
        if (!writer->has_recorded && !space_empty_wal(db, error))
            return false;
        db_begin(db);
        migrate(db);
        if (work->kind == WORK_BEGIN && i == 0)
            put_settlement(db, work->piece);
        if (work->kind == WORK_RECORD && work->generation >= db->state.next_generation)
            db->state.next_generation = work->generation + 1;
        if (!db_commit(db, error))
            return false;
    }
    writer->has_recorded = true;
    return true;
}

static bool settle(struct writer *writer, const struct work *work, struct error *error)
{
    bool written = true;
    for (size_t i = 0; written && i < writer->stores.dbs.count; i++) {
        struct db *db = writer->stores.dbs.at[i];
        db_begin(db);
        put_settlement(db, work->piece);
        if (i > 0 || !work->is_keeper)
            checkpoint_drop_with_log(db);
        written = db_commit(db, error);
        sqlite3_db_release_memory(db->sqlite); /* its cache is full of what the recovery read */
    }
    return written;
}

static void give_piece(void *context, uint64_t number, struct piece *piece)
{
    const struct writer *writer = context;
    const struct work *work = &writer->work.at[0];
    if (work->kind == WORK_LOAD)
        writer->hooks.loaded(writer->hooks.context, piece);
    else
        writer->hooks.replayed(writer->hooks.context, work->store, number, piece);
}

/* Reads for WORK_LOAD or WORK_REPLAY. A failure ends the process, since the pieces that the node
 * already has cannot be taken back. The store was sound when it was opened, and the next start
 * checks it again. */
static void read_or_end(struct writer *writer, const struct work *work)
{
    struct db *db = writer->stores.dbs.at[work->store];
    if (work->kind == WORK_LOAD)
        checkpoint_read_with_log(db, give_piece, writer);
    else
        journal_read(db, work->delta, give_piece, writer);
    struct error error;
    if (!db_finish(db, &error))
        log_fatal("read %s", error.text);
}

/* Logs all the epochs at the head of the work in one transaction, and sets `count` to their
 * number. */
static bool log_epochs(struct writer *writer, size_t *count, struct error *error)
{
    const struct work *work = writer->work.at;
    db_begin(own(writer));
    for (*count = 0; *count < writer->work.count && work[*count].kind == WORK_LOG; ++*count)
        checkpoint_log_epoch(own(writer), work[*count].epoch, &work[*count].pieces);
    return db_commit(own(writer), error);
}

static bool write_checkpoint(struct writer *writer, const struct work *work, size_t *count,
                             struct error *error)
{
    end_compaction(writer);
    writer->has_unfinished = false; /* the first slice drops those of an unfinished checkpoint */
    writer->checkpoint.writer.snapshot = work->snapshot;
    if (!checkpoint_advance(own(writer), &writer->checkpoint, error))
        return false;
    *count = writer->checkpoint.done;
    if (writer->checkpoint.done)
        writer->checkpoint = (struct checkpoint){0};
    return true;
}

static void begin_compaction(struct writer *writer, struct work *work)
{
    end_compaction(writer);
    writer->has_unfinished = false;
    writer->compacting = snapshot_hold(work->snapshot);
    writer->compaction = (struct checkpoint){{.snapshot = work->snapshot}, .compacts = true};
}

/* Does the first work item, or a slice of it. The caller sets `count` to 1, and this changes it if
 * another number of items was finished. */
static bool do_first(struct writer *writer, size_t *count, struct error *error)
{
    struct work *work = &writer->work.at[0];
    switch (work->kind) {
    case WORK_BEGIN:
        return record(writer, work, error);
    case WORK_RECORD:
        end_compaction(writer);
        writer->recovering = true;
        return record(writer, work, error);
    case WORK_SETTLE:
        writer->recovering = false;
        return settle(writer, work, error);
    case WORK_LOG:
        return log_epochs(writer, count, error);
    case WORK_CHECKPOINT:
        return write_checkpoint(writer, work, count, error);
    case WORK_COMPACT:
        begin_compaction(writer, work);
        return true;
    default:
        assert(work->kind == WORK_LOAD || work->kind == WORK_REPLAY);
        if (migrate_is_due(writer->stores.dbs.at[work->store]) && !record(writer, work, error))
            return false;
        read_or_end(writer, work);
        return true;
    }
}

static void advance_work(struct writer *writer)
{
    struct retry *retry = &writer->retries[WRITE_WORK];
    size_t count = 1;
    if (writer->work.count == 0 || !may_try(retry) ||
        !note_outcome(writer, retry, is_null(writer) || do_first(writer, &count, &retry->error)))
        return;
    for (size_t i = 0; i < count; i++) {
        enum work_kind kind = writer->work.at[i].kind;
        work_free(&writer->work.at[i]);
        if (kind != WORK_COMPACT)
            writer->hooks.stored(writer->hooks.context);
    }
    vec_remove(&writer->work, 0, count);
}

/* ---- Work that is done beside the ordered work ---- */

static bool write_trims(struct writer *writer, struct error *error)
{
    for (size_t i = 0; i < writer->trims.count; i++) {
        bool drops_slices = i == 0 && writer->has_unfinished;
        if ((writer->trims.at[i] == 0 || (i == 0 && trim_waits(writer))) && !drops_slices)
            continue;
        struct db *db = writer->stores.dbs.at[i];
        db_begin(db);
        journal_trim(db, writer->trims.at[i]);
        if (drops_slices)
            checkpoint_drop_unfinished(db);
        if (!db_commit(db, error))
            return false;
        writer->trims.at[i] = 0;
        if (i == 0) {
            writer->has_unfinished = false;
            measure_journal(writer);
        }
    }
    return true;
}

/* A merge is tried only once. The deltas are as good unmerged, and the tree asks again if they go
 * on growing. */
static void write_merge(struct writer *writer)
{
    db_begin(own(writer));
    journal_merge(own(writer), writer->merge.delta, &writer->merge.pieces);
    if (db_commit(own(writer), &(struct error){0}))
        measure_journal(writer);
    work_free(&writer->merge);
}

/* A compaction is given up at its first failure, since it takes disk space that commits need
 * more. */
static void advance_compaction(struct writer *writer)
{
    struct error error;
    bool written = checkpoint_advance(own(writer), &writer->compaction, &error);
    if (!written && clock_monotonic_us() >= writer->warn_us) {
        log_warning("%s. Its log grows until there is room for a checkpoint", error.text);
        writer->warn_us = clock_monotonic_us() + COMPLAIN_US;
    }
    if (!written || writer->compaction.done)
        end_compaction(writer);
}

/* Each commit checks the files too. This check is for a store that is idle. */
static void watch_files(struct writer *writer)
{
    struct retry *retry = &writer->retries[WRITE_FILES];
    if (is_null(writer) || clock_monotonic_us() < retry->due_us)
        return;
    retry->due_us = clock_monotonic_us() + RETRY_US;
    files_check(own(writer));
    note_outcome(writer, retry, db_finish(own(writer), &retry->error));
}

int64_t writer_work(struct writer *writer)
{
    watch_files(writer);
    advance_work(writer);
    if (writer->compacting)
        advance_compaction(writer);
    if (writer->merge.pieces.count > 0)
        write_merge(writer);
    struct retry *trims = &writer->retries[WRITE_TRIMS];
    if (may_try(trims))
        note_outcome(writer, trims, write_trims(writer, &trims->error));

    int64_t now_us = clock_monotonic_us();
    if (!is_null(writer) && (writer->recovering || writer->compacting || writer->checkpoint.place))
        space_keep_free_pages(own(writer), now_us);
    bool more = writer->compacting || (writer->work.count && !writer->retries[WRITE_WORK].failing);
    for (size_t i = 0; i < writer->stores.dbs.count; i++)
        more |= space_tidy(writer->stores.dbs.at[i], now_us);
    int64_t next_us = more ? now_us : writer->alive_us + IDLE_US;
    for (int i = 0; i < WRITE_KIND_COUNT; i++)
        if (writer->retries[i].failing && writer->retries[i].due_us < next_us)
            next_us = writer->retries[i].due_us;
    return next_us;
}

void writer_stop(struct writer *writer)
{
    /* Logging the epochs that wait is quick, and spares the next start some work. */
    while (writer->work.count > 0 && writer->work.at[0].kind == WORK_LOG &&
           !writer->retries[WRITE_WORK].failing)
        advance_work(writer);
    end_compaction(writer);
    writer->trim_due_us = 0;
    write_trims(writer, &(struct error){0});
    for (size_t i = 0; i < writer->work.count; i++)
        work_free(&writer->work.at[i]);
    vec_free(&writer->work);
    vec_free(&writer->trims);
    work_free(&writer->merge);
    readings_free(&writer->readings);
    for (size_t i = 0; i < writer->stores.dbs.count; i++)
        writer->stores.dbs.at[i]->progress = NULL;
}
