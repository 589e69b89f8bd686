#include "tests/sim/ledger.h"

#include <inttypes.h>
#include <stdio.h>

#include "tests/sim/chronicle.h"
#include "tests/sim/digest.h"
#include "tests/sim/totals.h"

struct ledger {
    VEC(struct batch) batches;
    size_t open;
    uint64_t acknowledgements;
    VEC(uint64_t) restored_stores;
    bool rewound;
    /* The last jobs in which any store settled, and any rank served. */
    unsigned settled_job, served_job;

    /* The current job's first epoch, and a digest of the root's snapshot for each epoch from it
     * on. */
    uint64_t first_epoch;
    VEC(struct digest) digests;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `batch` */
#define FOR_BATCHES(batch, ledger)                                                                 \
    for (struct batch *batch = (ledger)->batches.at;                                               \
         (batch) && (batch) < (ledger)->batches.at + (ledger)->batches.count; (batch)++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct ledger *ledger_new(void)
{
    return must_zalloc(sizeof(struct ledger));
}

void ledger_free(struct ledger *ledger)
{
    FOR_BATCHES (batch, ledger) {
        free(batch->ids);
        free(batch->values);
    }
    vec_free(&ledger->batches);
    vec_free(&ledger->restored_stores);
    vec_free(&ledger->digests);
    free(ledger);
}

size_t ledger_add_batch(struct world *world)
{
    struct batch batch = {.count = 1 + pick(world, world->setup.batch_samples)};
    batch.is_run = batch.count < 100 && one_in(world, 2);
    if (world->setup.longest_age_us && one_in(world, 5))
        batch.age_us = world_delay(world, world->setup.longest_age_us);
    batch.ids = must_alloc(batch.count * sizeof *batch.ids);
    batch.values = must_alloc(batch.count * sizeof *batch.values);
    for (size_t i = 0; i < batch.count; i++) {
        batch.ids[i] = batch.is_run && i > 0 ? batch.ids[0] : pick(world, world->setup.series);
        batch.values[i] = 1 + pick(world, LARGEST_VALUE);
    }
    vec_push(&world->ledger->batches, batch);
    world->ledger->open++;
    return world->ledger->batches.count - 1;
}

size_t ledger_batch_count(const struct world *world)
{
    return world->ledger->batches.count;
}

const struct batch *ledger_batch(const struct world *world, size_t entry)
{
    return &world->ledger->batches.at[entry];
}

size_t ledger_open_batches(const struct world *world)
{
    return world->ledger->open;
}

uint64_t ledger_acknowledgements(const struct world *world)
{
    return world->ledger->acknowledgements;
}

size_t ledger_counted(const struct world *world)
{
    size_t count = 0;
    FOR_BATCHES (batch, world->ledger)
        count += batch->seen_in != 0;
    return count;
}

bool ledger_is_rewound(const struct world *world)
{
    return world->ledger->rewound;
}

bool ledger_was_restored(const struct world *world, uint64_t store)
{
    for (size_t i = 0; i < world->ledger->restored_stores.count; i++)
        if (world->ledger->restored_stores.at[i] == store)
            return true;
    return false;
}

/* ---- A batch's way ---- */

void ledger_read(const struct rank *rank, size_t entry, const struct intake *intake)
{
    struct world *world = rank->world;
    struct batch *batch = &world->ledger->batches.at[entry];
    batch->time_us = intake->now_us - batch->age_us;
    batch->read_job = world->job.number;
    batch->read_store = rank->store.disks[0]->id;
    batch->intake = intake;
    batch->sequence = intake->sequence;
}

typedef VEC(size_t) entries;

/* The batches whose receipts the seal has. The caller frees the list. */
static entries batches_in(const struct seal *seal)
{
    entries found = {0};
    struct changes_cursor cursor = {.changes = &seal->changes};
    for (struct piece *piece; (piece = changes_pack(&cursor)); piece_release(piece)) {
        Piece__Part *part = piece_unpack(piece);
        const char *keys = (const char *)part->keys.data;
        for (size_t i = 0; i < part_series_count(part); i++) {
            const char *key = keys_next(&keys).data;
            if (key[0] == RECEIPT_PREFIX[0])
                vec_push(&found, strtoul(key + 1, NULL, 10));
        }
        message_free(part);
    }
    return found;
}

void ledger_committed(struct world *world, const struct disk *disk, const struct seal *seal)
{
    entries found = batches_in(seal);
    for (size_t i = 0; i < found.count; i++) {
        struct batch *batch = &world->ledger->batches.at[found.at[i]];
        trace(world, "%s commits " RECEIPT_PREFIX "%zu in delta %" PRIu64, disk->node, found.at[i],
              disk->last);
        check(!batch->store, "%s commits " RECEIPT_PREFIX "%zu a second time", disk->node,
              found.at[i]);
        batch->store = disk->id;
        batch->delta = disk->last;
        batch->excused = !disk->durable;
    }
    vec_free(&found);
}

/* With no disk, the seal that acknowledges a batch may leave its samples for a later one. */
void ledger_answered(struct world *world, const struct rank *rank, const struct seal *seal)
{
    if (!world->setup.receipts)
        return;
    FOR_BATCHES (batch, world->ledger) {
        if (batch->read_job != world->job.number || batch->sequence != seal->sequence ||
            batch->intake != &rank->workers[seal->worker].intake)
            continue;
        batch->answered = ++world->ledger->acknowledgements;
        batch->answered_job = world->job.number;
        batch->excused |= !rank->store.disks[0]->durable;
    }
}

void ledger_acknowledged(struct world *world, size_t entry)
{
    world->ledger->batches.at[entry].acknowledged = true;
    world->ledger->open--;
}

void ledger_doubted(struct world *world, size_t entry)
{
    trace(world, RECEIPT_PREFIX "%zu is in doubt", entry);
    world->ledger->open--;
}

/* ---- What may be lost ---- */

static void forget_epochs_after(struct ledger *ledger, uint64_t epoch)
{
    FOR_BATCHES (batch, ledger)
        if (batch->held_since > epoch)
            batch->held_since = 0;
}

static void rewind_history(struct ledger *ledger)
{
    ledger->rewound = true;
    forget_epochs_after(ledger, 0);
}

void ledger_destroyed(struct world *world, uint64_t store, uint64_t last, bool restored)
{
    FOR_BATCHES (batch, world->ledger) {
        if (batch->store == store && batch->delta > last) {
            batch->store = batch->delta = 0;
            batch->excused = true;
        }
    }
    if (restored) {
        vec_push(&world->ledger->restored_stores, store);
        world->ledger->rewound = true;
    }
}

void ledger_noted(struct world *world, const char *note)
{
    if (strncmp(note, "lost: ", 6) != 0)
        return;
    check(world->job.flags == ACCEPT_LOSS, "without --accept-loss: %s", note);
    rewind_history(world->ledger);
    char node[NAME_SIZE];
    int from = 0;
    if (sscanf(note, "lost: the samples that %23s took in its deltas %n", node, &from) != 1)
        return;
    REACH(world, LOST_DELTAS);
    char *to;
    uint64_t first = strtoull(note + from, &to, 10), last = strtoull(to + strlen(" to "), NULL, 10);
    FOR_DISKS (disk, world) {
        if (!disk->durable || strcmp(disk->node, node) != 0)
            continue;
        FOR_BATCHES (batch, world->ledger)
            batch->excused |=
                batch->store == disk->id && batch->delta >= first && batch->delta <= last;
    }
}

bool ledger_would_fork(const struct world *world)
{
    const struct ledger *ledger = world->ledger;
    bool knows_start = false, knows_state = false;
    FOR_DISKS (disk, world) {
        knows_start |= disk->recorded_job >= ledger->settled_job;
        knows_state |= disk->settled_job >= ledger->served_job && disk->settled_job > 0;
    }
    return ledger->settled_job > 0 && !(knows_start && knows_state);
}

void ledger_planned(struct world *world)
{
    struct ledger *ledger = world->ledger;
    uint64_t stored_epoch = 0;
    bool restored = false, forks = ledger_would_fork(world);
    FOR_DISKS (disk, world) {
        if (disk->settled_job >= ledger->served_job && disk->stored_epoch > stored_epoch)
            stored_epoch = disk->stored_epoch;
        restored |= disk->restored;
    }
    REACHED(world, FORKED) += forks;
    REACHED(world, RESTORED_JOINS) += restored;
    REACHED(world, TAKE_OVER) += world->job.flags == TAKE_OVER;
    REACHED(world, ACCEPT_LOSS) += world->job.flags == ACCEPT_LOSS;
    if (forks || restored)
        rewind_history(ledger);
    else if (world->job.flags)
        forget_epochs_after(ledger, stored_epoch);
}

void ledger_job_ended(struct world *world)
{
    struct ledger *ledger = world->ledger;
    if (world->job.settled > 0)
        ledger->settled_job = world->job.number;
    if (world->job.serving > 0 && world->job.durable)
        ledger->served_job = world->job.number;
    FOR_BATCHES (batch, ledger)
        batch->seen_in = 0;
    ledger->digests.count = 0;
}

/* ---- Epochs ---- */

void ledger_check_all(struct world *world, const struct snapshot *snapshot)
{
    struct true_totals *totals = must_zalloc(world->setup.series * sizeof *totals);
    FOR_BATCHES (batch, world->ledger)
        for (size_t i = 0; i < batch->count; i++)
            totals_add(world, totals, batch, i);
    const struct window window = window_of_last(snapshot, 0);
    struct order_cursor cursor;
    order_seek(&cursor, snapshot->order, text_of(SHARED_PREFIX));
    for (const struct key *key; (key = order_next(&cursor));) {
        uint32_t series = (uint32_t)strtoul(key->data + 1, NULL, 10);
        totals_check(world, totals, series, &window, key->id);
        totals[series].count = 0;
    }
    for (unsigned id = 0; id < world->setup.series; id++)
        check(totals[id].count == 0, "the series " SHARED_PREFIX "%u is missing", id);
    free(totals);
}

static void note_counted(const struct world *world, uint64_t epoch)
{
    FOR_BATCHES (batch, world->ledger) {
        if (!story_has(world->job.story, (size_t)(batch - world->ledger->batches.at)))
            continue;
        batch->seen_in = batch->seen_in ? batch->seen_in : epoch;
        if (world->job.durable && !batch->held_since)
            batch->held_since = epoch;
    }
}

static void check_recovered(const struct world *world)
{
    struct ledger *ledger = world->ledger;
    FOR_BATCHES (batch, ledger) {
        if (batch->seen_in)
            continue;
        ptrdiff_t entry = batch - ledger->batches.at;
        check(!batch->held_since || ledger->rewound,
              RECEIPT_PREFIX "%td was in the epoch %#" PRIx64 ", and is gone", entry,
              batch->held_since);
        batch->held_since = 0;
        FOR_DISKS (disk, world) {
            if (batch->store != disk->id)
                continue;
            check(batch->excused,
                  RECEIPT_PREFIX "%td is in delta %" PRIu64 " of %s, and is not recovered", entry,
                  batch->delta, disk->node);
        }
    }
}

void ledger_published(const struct rank *rank)
{
    struct world *world = rank->world;
    struct ledger *ledger = world->ledger;
    const struct snapshot *snapshot = rank->snapshot;
    if (rank->number > 0) {
        uint64_t place = snapshot->epoch - ledger->first_epoch;
        check(
            place < ledger->digests.count && digest_has_epoch(&ledger->digests.at[place], snapshot),
            "rank %d differs from the root in the epoch %#" PRIx64, rank->number, snapshot->epoch);
        return;
    }
    trace(world, "epoch %#" PRIx64 " has %zu series", snapshot->epoch, snapshot->series_count);
    REACH(world, EPOCH);
    bool is_first = ledger->digests.count == 0;
    if (is_first) {
        check(snapshot->epoch > ledger->first_epoch || !world->job.durable || ledger->rewound,
              "the epoch %#" PRIx64 " is used again", snapshot->epoch);
        ledger->first_epoch = snapshot->epoch;
    }
    vec_push(&ledger->digests, digest_of(snapshot));
    if (!world->setup.receipts)
        return;
    story_epoch(world->job.story, snapshot, NULL);
    note_counted(world, snapshot->epoch);
    if (is_first && world->job.durable)
        check_recovered(world);
}

void ledger_check_fresh(const struct rank *rank, uint64_t acknowledgements)
{
    const struct ledger *ledger = rank->world->ledger;
    FOR_BATCHES (batch, ledger)
        if (batch->answered_job == rank->world->job.number && batch->answered <= acknowledgements)
            check(batch->seen_in && batch->seen_in <= rank->snapshot->epoch,
                  "a fresh answer of rank %d lacks " RECEIPT_PREFIX "%td", rank->number,
                  batch - ledger->batches.at);
}

void ledger_check_acknowledged(const struct world *world)
{
    FOR_BATCHES (batch, world->ledger)
        check(batch->seen_in || !batch->acknowledged || batch->excused,
              RECEIPT_PREFIX "%td was acknowledged, and is lost",
              batch - world->ledger->batches.at);
}
