#include "tests/unit/store/rig.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATIENCE_US 60000000

struct rig rig;
static char folder[256];

void rig_pause(int64_t since_us, const char *condition)
{
    if (clock_monotonic_us() - since_us > PATIENCE_US)
        fail_msg("waited in vain for %s", condition);
    usleep(200);
}

void shell(const char *command)
{
    if (system(command) != 0) /* NOLINT(cert-env33-c) */
        fail_msg("%s failed", command);
}

int64_t rig_bytes(const char *file)
{
    struct stat found;
    return stat(file, &found) == 0 ? found.st_size : -1;
}

int rig_set_up(void **state)
{
    (void)state;
    rig = (struct rig){.setup = {"state", "main", "ash", "ash"}};
    disk = (struct disk){0};
    /* The folder's name has characters that are special in a URI. */
    snprintf(folder, sizeof folder, "/tmp/welford store?%%41#XXXXXX");
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static void free_receipts(void)
{
    for (size_t i = 0; i < rig.receipts.count; i++)
        tally_free(rig.receipts.at[i].refusals);
    vec_free(&rig.receipts);
}

int rig_tear_down(void **state)
{
    (void)state;
    rig_release();
    if (rig.store)
        rig_close();
    pieces_release(&rig.loaded);
    vec_free(&rig.streams);
    free_receipts();
    replica_free(&rig.source);
    shell("find . -mindepth 1 -delete");
    return rmdir(folder);
}

static void on_committed(void *context, struct seal *seal, uint64_t number)
{
    (void)context;
    seal_free(seal);
    rig.last_number = number;
    rig.committed++;
}

static void on_barrier(void *context)
{
    (void)context;
    for (unsigned number = ++rig.barriers; rig.hold == number;)
        usleep(200);
}

static void on_replayed(void *context, size_t store, uint64_t number, struct piece *piece)
{
    (void)context, (void)store;
    Piece__Part *part = piece_unpack(piece);
    const char *keys = (const char *)part->keys.data;
    for (size_t i = 0; i < part->n_moments / MOMENTS_DOUBLES; i++) {
        rig.replayed.series += keys_next(&keys).data[0] == 's';
        rig.replayed.sum += moments_column(part->moments)[i].sum.hi;
    }
    rig.replayed.first = rig.replayed.first ? rig.replayed.first : number;
    rig.replayed.last = number;
    message_free(part);
    piece_release(piece);
}

static void on_loaded(void *context, struct piece *piece)
{
    (void)context;
    vec_push(&rig.loaded, piece);
}

static void on_stored(void *context)
{
    (void)context;
    rig.stored++;
}

static void on_compacted(void *context)
{
    (void)context;
    rig.compacted++;
}

static void on_alive(void *context)
{
    (void)context;
    rig.alive++;
}

static void on_stream(void *context, const struct stream_mark *mark)
{
    (void)context;
    vec_push(&rig.streams, *mark);
}

static void on_receipt(void *context, const struct receipt *receipt)
{
    (void)context;
    vec_push(&rig.receipts, receipt_copy(receipt));
}

static void restore_readings(void *context, uint64_t number, struct piece *piece)
{
    (void)number;
    statsd_gauges_restore(context, piece);
    piece_release(piece);
}

static void save_readings(void *context, struct seal *const *seals, size_t count, bool all,
                          struct pieces *out)
{
    for (size_t i = 0; i < count; i++)
        statsd_gauges_note_seal(context, seals[i]);
    statsd_gauges_save(context, all, out);
}

static void on_abandoned(struct seal *seal)
{
    seal_free(seal);
    rig.abandoned++;
}

bool rig_try_open(void)
{
    if (!store_open(&rig.store, &rig.setup, &rig.error))
        return false;
    rig.streams.count = 0;
    assert_true(store_read_streams(rig.store, on_stream, NULL, &rig.error));
    free_receipts();
    assert_true(store_read_receipts(rig.store, on_receipt, NULL, &rig.error));
    statsd_gauges_init(&rig.gauges);
    assert_true(store_open_readings(
        rig.store, (struct readings_hooks){&rig.gauges, restore_readings, save_readings},
        &rig.error));
    if (rig.feed_memory) {
        feed_memory_free(rig.feed_memory);
        totals_init(&rig.feed_memory->totals, INFINITY);
        assert_true(store_open_feed(rig.store, rig.feed_memory, &rig.error));
    }
    store_start(rig.store, &(struct store_hooks){NULL, on_committed, on_barrier, on_replayed,
                                                 on_loaded, on_stored, on_compacted, on_alive});
    return true;
}

void rig_open(void)
{
    if (!rig_try_open())
        fail_msg("%s", rig.error.text);
}

void rig_close(void)
{
    store_stop(rig.store, on_abandoned);
    store_close(rig.store);
    statsd_gauges_free(&rig.gauges);
    rig.store = NULL;
}

void rig_reopen(void)
{
    rig_close();
    rig_open();
}

void rig_hold(void)
{
    unsigned next = rig.barriers + 1;
    if (!rig.hold)
        rig.hold = next;
    store_barrier(rig.store);
    rig.hold = next;
    await(rig.barriers == next);
}

void rig_release(void)
{
    rig.hold = 0;
}

void rig_kill(void)
{
    rig_hold();
    shell("cp -r state crashed");
    rig_release();
    rig_close();
    shell("rm -r state && mv crashed state");
    disk.full = disk.sync_fails = false;
    disk.fault_in = 0;
}

void rig_crash(void)
{
    rig_kill();
    rig_open();
}

const Piece__Report *rig_report(size_t place)
{
    assert_true(place < store_reports(rig.store)->n_reports);
    return store_reports(rig.store)->reports[place];
}

struct store_status rig_status(void)
{
    struct store_status status;
    store_status(rig.store, &status);
    return status;
}

struct seal *rig_seal(size_t series, double value, uint64_t stream, uint64_t batch)
{
    struct seal *seal = must_zalloc(sizeof *seal);
    seal->changes.span = span_of_us(0);
    for (size_t i = 0; i < series; i++) {
        char key[32];
        snprintf(key, sizeof key, "s%zu", i);
        *changes_add_key(&seal->changes, text_of(key), NO_SKETCH) = moments_of_sample(value, 1);
    }
    if (stream)
        vec_push(&seal->marks, (struct stream_mark){stream, batch, .refused = 10 * batch});
    return seal;
}

struct seal *rig_add_receipt(struct seal *seal, uint64_t key, uint64_t fed, uint64_t refused)
{
    struct receipt receipt = {{key, ~key}, .body = UINT64_MAX - key, fed, .accepted = fed / 2};
    tally_add(&receipt.refusals, &(struct error){REASON(MALFORMED_LINE), "no colon"}, refused);
    vec_push(&seal->receipts, (struct receipt_mark){.receipt = receipt});
    return seal;
}

void rig_commit(struct seal *seal)
{
    unsigned committed = rig.committed;
    store_commit(rig.store, seal);
    await(rig.committed > committed);
}

void rig_barrier(void)
{
    unsigned barriers = rig.barriers;
    store_barrier(rig.store);
    await(rig.barriers > barriers);
}

void rig_do(struct work work)
{
    unsigned answers = rig.stored + rig.compacted;
    store_work(rig.store, work);
    await(rig.stored + rig.compacted > answers);
}

struct replayed rig_replay(size_t store, uint64_t above)
{
    rig.replayed = (struct replayed){0};
    rig_do((struct work){WORK_REPLAY, .store = store, .delta = above});
    return rig.replayed;
}

struct piece *rig_piece(enum piece_kind kind, const char *text)
{
    struct piece *piece = piece_new(kind, strlen(text));
    memcpy(piece->data, text, piece->size);
    return piece;
}

/* An epoch of two pieces and maybe a roster. One piece is empty, and of a kind that does not exist
 * yet. */
struct work rig_log(uint64_t epoch, const char *roster)
{
    struct work work = {WORK_LOG, .epoch = epoch};
    char text[32];
    snprintf(text, sizeof text, "epoch %u", (unsigned)epoch);
    vec_push(&work.pieces, rig_piece(PIECE_EPOCH, text));
    vec_push(&work.pieces, rig_piece((enum piece_kind)31, ""));
    if (roster)
        vec_push(&work.pieces, rig_piece(PIECE_ROSTER, roster));
    return work;
}

struct work rig_settle(uint64_t generation, bool keeper)
{
    Piece__Settlement settlement = PIECE__SETTLEMENT__INIT;
    settlement.generation = generation;
    settlement.root_node = "ash";
    Piece__Plan plan = PIECE__PLAN__INIT;
    plan.settlement = &settlement;
    return (struct work){WORK_SETTLE, .piece = piece_pack(PIECE_PLAN, &plan), .is_keeper = keeper};
}

static void apply(struct piece *piece)
{
    replica_apply(&rig.source, piece);
    piece_release(piece);
}

struct snapshot *rig_snapshot(uint64_t epoch, size_t series)
{
    struct seal *seal = rig_seal(series, (double)epoch, 0, 0);
    struct backlog backlog = {0};
    struct pieces parts = {0};
    changes_move(&seal->changes, &backlog, &rig.source);
    backlog_encode(&backlog, &parts);
    for (size_t i = 0; i < parts.count; i++)
        apply(parts.at[i]);
    apply(rig_piece(PIECE_ROSTER, "first roster"));
    vec_free(&parts);
    backlog_free(&backlog);
    seal_free(seal);
    rig.source.working.epoch = epoch;
    return replica_publish(&rig.source);
}

size_t rig_load(size_t store, const struct snapshot *checkpoint)
{
    pieces_release(&rig.loaded);
    rig_do((struct work){WORK_LOAD, .store = store});
    struct snapshot_writer writer = {.snapshot = checkpoint};
    size_t count = 0;
    for (struct piece *piece; checkpoint && (piece = snapshot_write_next(&writer)); count++) {
        assert_true(count < rig.loaded.count);
        assert_int_equal(rig.loaded.at[count]->kind, piece->kind);
        assert_int_equal(rig.loaded.at[count]->size, piece->size);
        assert_true(memcmp(rig.loaded.at[count]->data, piece->data, piece->size) == 0);
        piece_release(piece);
    }
    return rig.loaded.count - count;
}

void assert_roster(const char *text)
{
    assert_int_equal(rig_report(0)->roster.len, strlen(text));
    assert_memory_equal(rig_report(0)->roster.data, text, strlen(text));
}
