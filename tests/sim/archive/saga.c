/* Follows the nodes for the reference, sends them samples and deletes, and checks their folders. */
#include "tests/sim/archive/saga.h"

#include <dirent.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/store/files.h"
#include "daemon/tree/state.h"

/* A delete's id has the series that it matches in its low half, and is above any rank's own ids. */
#define DELETE_SHIFT 32

/* There is a file for each of 31 days and 72 hours, and while late samples come, a few more. */
#define SETTLED_FILES (31 + 72 + 2)
#define MOST_FILES (3 * SETTLED_FILES)
/* Unfiled samples wait for this many of a job's epochs at most. */
#define MOST_UNFILED_EPOCHS 60

/* ---- Following the nodes ---- */

void saga_reach(struct rank *rank, enum moment moment)
{
    struct saga *saga = saga_of(rank);
    if (saga->awaited == moment && !saga->victim && one_in(rank->world, 2))
        saga->victim = rank;
}

static void check_bounds(const struct snapshot *snapshot, const Piece__Catalog *catalog)
{
    check(catalog->n_files <= MOST_FILES, "the archive has %zu files", catalog->n_files);
    if (snapshot->retired.unfiled_count == 0)
        return;
    uint64_t since = size_max(snapshot->retired.unfiled[0].epoch,
                              snapshot->epoch >> EPOCH_SEQUENCE_BITS << EPOCH_SEQUENCE_BITS);
    check(snapshot->epoch - since <= MOST_UNFILED_EPOCHS,
          "%zu bytes have been unfiled since the epoch %#" PRIx64, snapshot->retired.unfiled_bytes,
          since);
}

static void note_catalog(struct rank *rank, const struct snapshot *snapshot)
{
    struct saga *saga = saga_of(rank);
    struct arena arena = {0};
    const Piece__Catalog *catalog = retired_read_catalog(&snapshot->retired, &arena);
    const Piece__Filing *filing = catalog->filing;
    check_bounds(snapshot, catalog);
    if (catalog->epoch == snapshot->epoch) {
        trace(rank->world, "the catalog has %zu files, %zu deletes and %zu recipes",
              catalog->n_files, catalog->n_deletions, filing ? filing->n_recipes : 0);
        if (filing && filing->epoch == snapshot->epoch)
            saga->met[filing->takes_unfiled ? MET_FILING : MET_MERGE]++;
        saga_reach(rank, filing ? AT_ORDERED : AT_LISTED);
    }
    arena_free(&arena);
}

/* The root is the first to send or log an epoch. */
static void note_epoch(struct rank *rank, const struct piece *piece)
{
    struct saga *saga = saga_of(rank);
    const struct snapshot *working = &rank->node->replica.working;
    if (rank->node->job.rank != 0 || rank->node->phase < PHASE_IDLE)
        return;
    Piece__Epoch *head = piece_unpack(piece);
    if (head->number == working->epoch && head->number > saga->newest_epoch) {
        series_set deleted = 0;
        for (size_t i = 0; i < head->n_results; i++) {
            const Piece__Result *result = head->results[i];
            if (result->command_id >> DELETE_SHIFT == 0)
                continue;
            check(!result->reason, "a delete fails: %s", result->error);
            deleted |= (series_set)result->command_id;
            MET(saga, DELETE)++;
            MET(saga, DELETE_OF_EXPIRED) += result->count == 0;
        }
        saga->newest_epoch = head->number;
        reference_add_state(&saga->reference, working, deleted);
        note_catalog(rank, working);
    }
    message_free(head);
}

static bool on_work(struct rank *rank, const struct work *work)
{
    struct saga *saga = saga_of(rank);
    if (work->kind == WORK_LOG)
        note_epoch(rank, work->pieces.at[0]);
    if (work->kind == WORK_SEND && work->piece->kind == PIECE_EPOCH)
        note_epoch(rank, work->piece);
    if (work->kind == WORK_COMPACT)
        saga_reach(rank, AT_COMPACTING);
    if (work->kind == WORK_CALL)
        archivist_receive(rank, work->piece);
    if (work->kind == WORK_REPLY)
        questions_take_reply(rank, work);
    if (work->kind == WORK_PUBLISH) {
        /* A store can have the state that a job began with, which is no epoch of a round. */
        if (work->snapshot->epoch > 0 && !reference_find(&saga->reference, work->snapshot->epoch))
            reference_add_state(&saga->reference, work->snapshot, 0);
        archivist_publish(rank, work->snapshot);
    }
    return work->kind == WORK_CALL || work->kind == WORK_REPLY ||
           (work->kind == WORK_RESULT && work->command_id >> DELETE_SHIFT);
}

static void on_start(struct rank *rank)
{
    vec_push(&saga_of(rank)->ranks, rank);
    archivist_start(rank);
}

static void on_end(struct rank *rank)
{
    struct saga *saga = saga_of(rank);
    for (size_t i = saga->ranks.count; i-- > 0;)
        if (saga->ranks.at[i] == rank)
            vec_remove(&saga->ranks, i, 1);
    reference_ended(&saga->reference, rank);
    questions_drop(rank);
    archivist_end(rank);
}

static void on_commit(struct rank *rank, const struct seal *seal)
{
    reference_committed(&saga_of(rank)->reference, rank, seal);
}

static void on_continue(struct world *world, unsigned job, const struct state_id *from)
{
    struct saga *saga = (struct saga *)world->observer;
    struct reference *reference = &saga->reference;
    vec_push(&reference->bases, (struct base){job, *from});
    const struct state *base = reference_resolve(reference, *from);
    const struct state *newest = reference_find(reference, saga->newest_epoch);
    MET(saga, UNDONE_EPOCH) += base && base->epoch < newest->epoch;
    MET(saga, UNDONE_CATALOG) += base && base->catalog_epoch < newest->catalog_epoch;
}

struct saga *saga_new(struct world *world, uint64_t *met)
{
    struct saga *saga = must_alloc(sizeof *saga);
    *saga = (struct saga){
        {on_start, on_end, on_work, on_commit, on_continue}, world, .awake = ALL_SERIES};
    saga->met = met;
    world->observer = &saga->observer;
    world->setup.receipts = false;
    for (size_t i = 0; i < MAX_HOSTS; i++)
        saga->archive_bytes[i] = UINT32_MAX;
    /* A sync costs nothing in memory. */
    snprintf(saga->folder, sizeof saga->folder, "%s/welford-sim-XXXXXX",
             access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
    assert_non_null(mkdtemp(saga->folder));
    return saga;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void saga_remove_folder(const char *folder)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void saga_free(struct saga *saga)
{
    saga_remove_folder(saga->folder);
    reference_free(&saga->reference);
    vec_free(&saga->ranks);
    vec_free(&saga->lost);
    free(saga);
}

/* ---- Clients ---- */

struct rank *saga_any_rank(struct saga *saga)
{
    size_t count = saga->ranks.count, first = count ? pick(saga->world, count) : 0;
    for (size_t i = 0; i < count; i++) {
        struct rank *rank = saga->ranks.at[(first + i) % count];
        if (rank->state == RANK_RUNNING && rank->snapshot && !rank->draining)
            return rank;
    }
    return NULL;
}

struct rank *saga_any_keeper(struct saga *saga)
{
    struct rank *rank = saga_any_rank(saga);
    while (!rank->snapshot->is_keeper)
        rank = saga_any_rank(saga);
    return rank;
}

static void add_sample(struct rank *rank, struct intake *intake, unsigned series, int64_t age_ms)
{
    struct saga *saga = saga_of(rank);
    enum series_type type = type_of(series);
    struct sample sample = {
        series, 1 + (int)pick(rank->world, type == SERIES_SET ? SET_MEMBERS : LARGEST_VALUE),
        intake->now_us - age_ms * MS, .is_late = age_ms > 2 * HOUR_MS};
    struct key_buffer key;
    series_key(series, &key);
    uint32_t slot;
    assert_true(intake_hold(intake, key_text(&key), &slot, &(struct error){0}));
    if (type == SERIES_SET)
        intake_add_member(intake, slot, (struct text){(const char *)&sample.value, sizeof(int)},
                          sample.time_us);
    else
        intake_add_dated(intake, slot, sample.value + (type == SERIES_GAUGE ? GAUGE_OFFSET : 0), 1,
                         sample.time_us);
    intake_release(intake, slot);
    assert_null(intake->refusals);
    reference_add(&saga->reference, rank, intake, sample);
    MET(saga, TOO_LATE) += age_ms > rank->world->setup.archive_ms + HOUR_MS;
}

/* Some reads are late by a minute to 40 days. A few of those fill in a stretch of time. */
static void send_samples(struct rank *rank)
{
    struct world *world = rank->world;
    struct worker *worker = worker_begin_read(rank);
    bool is_late = one_in(world, 12), is_backfill = is_late && one_in(world, 10);
    int64_t age_ms =
        is_late ? (int64_t)(MINUTE_MS * pow(40 * 24 * 60, random_unit(&world->random))) : 0;
    for (unsigned count = is_backfill ? 60 : 1 + pick(world, 6); count > 0; count--) {
        unsigned series = pick(world, SERIES_COUNT);
        if (saga_of(rank)->awake >> series & 1)
            add_sample(rank, &worker->intake, series, age_ms);
        age_ms += is_backfill ? pick(world, 20 * MINUTE_MS) : 0;
    }
    worker_end_read(rank, worker);
}

static void ask_to_delete(struct rank *rank)
{
    struct world *world = rank->world;
    Welford__Tag tag = WELFORD__TAG__INIT, *tags = &tag;
    tag.key = text_to_bytes(text_of("host"));
    tag.value = text_to_bytes((struct text){&"0123"[pick(world, SERIES_HOSTS)], 1});
    Welford__Delete body = WELFORD__DELETE__INIT;
    struct text name = text_of(one_in(world, 8) ? "*" : series_name(pick(world, SERIES_TYPES)));
    body.pattern = text_to_bytes(name);
    body.tags = &tags;
    body.n_tags = 1;
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_REMOVE;
    request.remove = &body;
    uint8_t packed[100];
    size_t size = welford__request__pack(&request, packed);
    series_set set = series_with(name, &tags, 1);
    trace(world, "%s asks to delete the series %#x", rank->host->name, set);
    node_command(rank->node, ++saga_of(rank)->calls << DELETE_SHIFT | set,
                 (struct text){(const char *)packed, size});
    rank_wake(rank);
}

void saga_live(struct saga *saga, int64_t duration_ms)
{
    struct world *world = saga->world;
    for (int64_t end_us = now_us(world) + duration_ms * MS; now_us(world) < end_us;) {
        int64_t until_us = int64_min(end_us, now_us(world) + pick(world, 10 * MINUTE_MS * MS));
        while (!saga->victim && world_step(world, until_us))
            continue;
        if (saga->victim)
            return;
        world->events.now_us = until_us;
        struct rank *rank = saga_any_rank(saga);
        if (!rank)
            continue;
        /* Without a disk, no watermark says which samples an epoch has. */
        if (rank->store.disks[0]->durable)
            send_samples(rank);
        unsigned series = pick(world, SERIES_COUNT);
        if (one_in(world, saga->awake >> series & 1 ? 60 : 20))
            saga->awake ^= 1u << series;
        if (one_in(world, saga->delete_odds))
            ask_to_delete(rank);
        if (one_in(world, 12))
            questions_ask(saga, NULL);
    }
}

/* ---- Folders ---- */

bool saga_has_lost(const struct saga *saga, const Piece__File *file)
{
    for (size_t i = 0; i < saga->lost.count; i++)
        if (saga->lost.at[i].from_ms == file->from_ms && saga->lost.at[i].to_ms == file->to_ms)
            return true;
    for (size_t i = 0; i < saga->ranks.count; i++)
        if (vault_find(&saga->ranks.at[i]->archivist->vault, file->digest))
            return false;
    return file->to_ms <= saga->room_from_ms;
}

/* A node that is no longer a keeper keeps a damaged file that no keeper has whole. */
static void check_folder(const struct rank *rank, const Piece__Catalog *catalog)
{
    const struct archivist *archivist = rank->archivist;
    size_t expected = 0, found = 0;
    for (size_t i = 0; i < catalog->n_files; i++)
        if (rank->snapshot->is_keeper || saga_has_lost(saga_of(rank), catalog->files[i]))
            expected += vault_find(&archivist->vault, catalog->files[i]->digest) != NULL;
    check(!rank->snapshot->is_keeper || archivist_has_all(rank), "%s lacks files",
          rank->host->name);
    DIR *folder = archivist->vault.path ? opendir(archivist->vault.path) : NULL;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        found += entry->d_name[0] != '.';
    if (folder)
        closedir(folder);
    check(found == expected, "%s has %zu files left over", rank->host->name, found - expected);
}

void saga_check_files(struct saga *saga)
{
    struct world *world = saga->world;
    /* A series that expires meanwhile leaves new samples to file. */
    size_t series;
    do {
        series = saga_any_keeper(saga)->snapshot->series_count;
        run_for(world, 4 * HOUR_MS * MS + 60 * world->setup.interval_us);
    } while (saga_any_keeper(saga)->snapshot->series_count < series);
    for (int tries = 0;; tries++) {
        struct arena arena = {0};
        const struct snapshot *snapshot = saga_any_keeper(saga)->snapshot;
        const Piece__Catalog *catalog = retired_read_catalog(&snapshot->retired, &arena);
        bool is_quiet = !catalog->filing && catalog->epoch + 4 < snapshot->epoch;
        check(is_quiet || tries < 20, "the filings do not end");
        if (is_quiet) {
            check(snapshot->retired.unfiled_count == 0 &&
                      (catalog->n_deletions == 0 || saga->lost.count > 0) &&
                      catalog->n_files <= SETTLED_FILES + saga->lost.count,
                  "%zu files, %zu deletes and %zu unfiled bytes stay", catalog->n_files,
                  catalog->n_deletions, snapshot->retired.unfiled_bytes);
            for (size_t i = 0; i < saga->ranks.count; i++)
                check_folder(saga->ranks.at[i], catalog);
        }
        arena_free(&arena);
        if (is_quiet)
            return;
        run_for(world, world->setup.interval_us);
    }
}
