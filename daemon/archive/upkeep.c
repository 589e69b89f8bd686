#include "daemon/archive/upkeep.h"

#include "daemon/query/coverage.h"

/* A node that is no keeper steps only with its checker. Its report then takes this long to reach
 * the others. */
#define REPORT_INTERVALS 10

void upkeep_init(struct upkeep *upkeep, const struct upkeep_setup *setup)
{
    *upkeep = (struct upkeep){
        .setup = *setup,
        .room.most_bytes = setup->most_bytes,
        .filer = {&upkeep->room, .draft = {setup->vault, .name = "making"}},
        .fetch = {setup->switchboard, .draft = {setup->vault, .name = "fetching"}},
    };
}

void upkeep_free(struct upkeep *upkeep)
{
    filer_follow(&upkeep->filer, NULL);
    fetch_end(&upkeep->fetch);
    checker_free(&upkeep->checker);
    vec_free(&upkeep->leftovers);
    arena_free(&upkeep->holding.arena);
    arena_free(&upkeep->arena);
}

/* ---- Following the catalog ---- */

/* Nothing is written before a job has taken the node in, since a start may yet refuse its store. */
static void begin_first_job(struct upkeep *upkeep)
{
    draft_discard(&upkeep->filer.draft);
    draft_discard(&upkeep->fetch.draft);
    for (const char *const *path = upkeep->setup.adopted; path && *path; path++)
        vault_adopt(upkeep->setup.vault, *path);
}

/* Another job's state may have another filing under the same number, after a take-over. */
static void follow(struct upkeep *upkeep, const struct snapshot *snapshot)
{
    bool is_new_job = !upkeep->catalog || (snapshot->epoch ^ upkeep->epoch) >> EPOCH_SEQUENCE_BITS;
    if (!upkeep->catalog)
        begin_first_job(upkeep);
    if (is_new_job) {
        upkeep->joined_ms = snapshot->clock_ms;
        filer_follow(&upkeep->filer, NULL);
        fetch_end(&upkeep->fetch);
    }
    upkeep->epoch = snapshot->epoch;
    if (is_new_job || snapshot->retired.catalog_epoch != upkeep->catalog->epoch) {
        arena_reset(&upkeep->arena);
        upkeep->catalog = retired_read_catalog(&snapshot->retired, &upkeep->arena);
    }
    filer_follow(&upkeep->filer, snapshot->is_keeper ? upkeep->catalog->filing : NULL);
}

/* ---- Files that go ---- */

static bool is_listed(const struct upkeep *upkeep, uint64_t digest)
{
    for (size_t i = 0; i < upkeep->catalog->n_files; i++)
        if (upkeep->catalog->files[i]->digest == digest)
            return true;
    return false;
}

static bool is_made(const struct filer *filer, uint64_t digest)
{
    for (size_t i = 0; i < filer->made.count; i++)
        if (filer->made.at[i].digest == digest)
            return true;
    return false;
}

static uint64_t unneeded_since(const struct upkeep *upkeep, uint64_t digest)
{
    for (size_t i = 0; i < upkeep->leftovers.count; i++)
        if (upkeep->leftovers.at[i].digest == digest)
            return upkeep->leftovers.at[i].epoch;
    return upkeep->epoch;
}

/* A file stays until no later job can go back to a catalog that lists it. */
static void remove_leftovers(struct upkeep *upkeep, const struct snapshot *snapshot)
{
    struct vault *vault = upkeep->setup.vault;
    __typeof__(upkeep->leftovers) waiting = {0};
    for (size_t i = vault->volumes.count; i-- > 0;) {
        uint64_t digest = vault->volumes.at[i]->digest;
        if (is_listed(upkeep, digest) || is_made(&upkeep->filer, digest))
            continue;
        uint64_t epoch = unneeded_since(upkeep, digest);
        if (epoch <= snapshot->stored_epoch)
            vault_remove(vault, digest);
        else
            vec_push(&waiting, (struct leftover){digest, epoch});
    }
    vec_free(&upkeep->leftovers);
    upkeep->leftovers = waiting;
}

static bool keepers_have(const Piece__Roster *roster, const Piece__Catalog *catalog,
                         const Piece__File *file)
{
    size_t copies = 0;
    for (size_t i = 0; i < roster->n_members; i++) {
        const Piece__Holding *holding = roster->members[i]->holding;
        if (!roster->members[i]->keeper)
            continue;
        if (!holding || holding->catalog_epoch != catalog->epoch)
            return false;
        if (!holding_lacks(holding, file->digest))
            copies++;
        else if (file->to_ms > holding->room_from_ms)
            return false;
    }
    return copies > 0;
}

/* A node that is no longer a keeper may have the only copy, until the keepers have fetched it. */
static void hand_over(struct upkeep *upkeep, const Piece__Roster *roster)
{
    for (size_t i = 0; i < upkeep->catalog->n_files; i++)
        if (keepers_have(roster, upkeep->catalog, upkeep->catalog->files[i]))
            vault_remove(upkeep->setup.vault, upkeep->catalog->files[i]->digest);
}

/* ---- Files that come ---- */

/* The newest file that it lacks and has room for, and that another node has. It passes over one
 * that has just failed, which would hold up the others. */
static const Piece__File *choose_fetch(const struct upkeep *upkeep, const struct snapshot *snapshot,
                                       const Piece__Roster *roster, uint32_t *rank)
{
    const Piece__Holding *own = upkeep->holding.message;
    const Piece__File *newest = NULL;
    for (size_t i = 0; i < upkeep->catalog->n_files; i++) {
        const Piece__File *file = upkeep->catalog->files[i];
        if (file->to_ms > upkeep->room.from_ms && (!newest || file->to_ms > newest->to_ms) &&
            holding_lacks(own, file->digest) && file->digest != upkeep->fetch.failed_digest &&
            fetch_find_node(&upkeep->fetch, snapshot, roster, file->digest, rank))
            newest = file;
    }
    return newest;
}

static void begin_fetch(struct upkeep *upkeep, const struct snapshot *snapshot,
                        const Piece__Roster *roster, int64_t now_ms)
{
    struct vault *vault = upkeep->setup.vault;
    uint32_t rank;
    const Piece__File *file = choose_fetch(upkeep, snapshot, roster, &rank);
    upkeep->fetch.failed_digest = 0;
    if (!file)
        return;
    room_measure(&upkeep->room, vault);
    if (room_make(&upkeep->room, vault, upkeep->catalog, file->bytes, file->to_ms))
        fetch_begin(&upkeep->fetch, snapshot, file, rank, now_ms);
}

void upkeep_receive(struct upkeep *upkeep, const Piece__Call *call, int64_t now_ms)
{
    fetch_receive(&upkeep->fetch, call, now_ms, &upkeep->filer.error);
}

/* A smaller --archive-size applies at once. It tries again for the files that had no room once a
 * day, and as soon as a short disk has been cleared. */
static void review_room(struct upkeep *upkeep, int64_t now_ms)
{
    struct room *room = &upkeep->room;
    if (now_ms < upkeep->room_due_ms && !room_has_grown(room, upkeep->setup.vault))
        return;
    upkeep->room_due_ms = now_ms + DAY_MS;
    *room = (struct room){.most_bytes = room->most_bytes};
    room_measure(room, upkeep->setup.vault);
    room_make(room, upkeep->setup.vault, upkeep->catalog, 0, INT64_MAX);
}

/* ---- A step ---- */

static void report(struct upkeep *upkeep, const struct snapshot *snapshot)
{
    bool has_heard_all = snapshot->clock_ms - upkeep->joined_ms >=
                         CHECKER_LIST_MS + REPORT_INTERVALS * snapshot->interval_ms;
    struct holding_facts facts = {snapshot,       upkeep->catalog,        upkeep->setup.vault,
                                  &upkeep->filer, &upkeep->checker.error, has_heard_all};
    if (holding_update(&upkeep->holding, &facts))
        upkeep->setup.report(upkeep->setup.switchboard.context, upkeep->holding.message);
}

/* One draft is written at a time. Where room may be short, it waits for the leftovers to go, or it
 * would cost an old file in their place. */
static bool write_next(struct upkeep *upkeep, struct snapshot *snapshot, int64_t now_ms)
{
    fetch_watch(&upkeep->fetch, now_ms);
    bool is_short = 2 * vault_bytes(upkeep->setup.vault) > upkeep->room.budget_bytes;
    if (fetch_is_open(&upkeep->fetch) || (upkeep->leftovers.count > 0 && is_short))
        return false;
    review_room(upkeep, now_ms);
    if (upkeep->filer.is_busy) {
        filer_step(&upkeep->filer, snapshot, upkeep->catalog);
        return true;
    }
    report(upkeep, snapshot);
    if (upkeep->holding.message->n_lacking > 0 && now_ms >= upkeep->fetch.due_ms) {
        struct arena arena = {0};
        begin_fetch(upkeep, snapshot, coverage_read_roster(snapshot, &arena), now_ms);
        arena_free(&arena);
    }
    return false;
}

int64_t upkeep_step(struct upkeep *upkeep, struct snapshot *snapshot, int64_t now_ms)
{
    struct vault *vault = upkeep->setup.vault;
    int64_t due_ms = checker_step(&upkeep->checker, vault, now_ms);
    if (!snapshot || snapshot->has_no_job || !vault->path)
        return due_ms;
    follow(upkeep, snapshot);
    remove_leftovers(upkeep, snapshot);
    if (snapshot->is_keeper && snapshot->history.grid.archive_ms > 0) {
        due_ms = write_next(upkeep, snapshot, now_ms) ? now_ms : due_ms;
    } else if (vault->volumes.count > 0) {
        struct arena arena = {0};
        hand_over(upkeep, coverage_read_roster(snapshot, &arena));
        arena_free(&arena);
    } else if (!upkeep->holding.message) {
        return due_ms;
    }
    report(upkeep, snapshot);
    return due_ms;
}
