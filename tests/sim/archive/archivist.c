/* Drives a node's reader and upkeep as archive/archive.c does. Each step is an event, so a crash
 * can come between any two. An idle upkeep wakes only for an epoch, and not every two seconds. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/store/files.h"
#include "tests/sim/archive/saga.h"

#define STEP_US (20 * MS)
/* Listing the folder would take half of the run, so only one step in this many does. */
#define LIST_ODDS 32

static void send_call(void *context, struct piece *call)
{
    struct rank *rank = context;
    node_call(rank->node, call);
    rank_wake(rank);
}

struct switchboard archivist_switchboard(struct rank *rank)
{
    return (struct switchboard){send_call, rank};
}

static void report(void *context, const Piece__Holding *holding)
{
    struct rank *rank = context;
    int64_t room_ms = holding->room_from_ms ? rank->snapshot->clock_ms - holding->room_from_ms : 0;
    trace(rank->world,
          "%s lacks %zu files, has room for %" PRId64
          " hours, and has made %zu for the filing %#" PRIx64,
          rank->host->name, holding->n_lacking, room_ms / HOUR_MS, holding->n_made,
          holding->filing_epoch);
    node_set_holding(rank->node, holding);
    rank_wake(rank);
}

/* ---- The two threads ---- */

static void wake(struct rank *rank, int64_t *at_us, int64_t wait_us,
                 void (*run)(struct world *, const struct event *))
{
    int64_t due_us = now_us(rank->world) + wait_us + world_delay(rank->world, STEP_US);
    if (due_us >= *at_us)
        return;
    *at_us = due_us;
    events_add(&rank->world->events, due_us, (struct event){run, .rank = rank});
}

static void read_step(struct world *world, const struct event *event)
{
    struct rank *rank = event->rank;
    struct archivist *archivist = rank->archivist;
    if (now_us(world) < archivist->read_us)
        return;
    archivist->read_us = INT64_MAX;
    int64_t time_us = instant_of(rank).us;
    int64_t due_us = reader_step(&archivist->reader, rank->snapshot, time_us);
    if (due_us == INT64_MAX)
        return;
    saga_reach(rank, AT_ANSWERING);
    wake(rank, &archivist->read_us, due_us - time_us, read_step);
}

static void check_room(struct rank *rank)
{
    struct saga *saga = saga_of(rank);
    const struct upkeep *upkeep = &rank->archivist->upkeep;
    uint64_t bytes = vault_bytes(&rank->archivist->vault) +
                     vault_disk_bytes(upkeep->filer.draft.size) +
                     vault_disk_bytes(upkeep->fetch.draft.size);
    check(bytes <= upkeep->setup.most_bytes, "the archive of %s takes %" PRIu64 " bytes",
          rank->host->name, bytes);
    if (upkeep->room.from_ms <= saga->room_from_ms)
        return;
    uint64_t listed_bytes = 0;
    for (size_t i = 0; i < upkeep->catalog->n_files; i++)
        listed_bytes += vault_disk_bytes(upkeep->catalog->files[i]->bytes);
    check(10 * listed_bytes > 7 * upkeep->setup.most_bytes,
          "%s gives up files of an archive of only %" PRIu64 " bytes", rank->host->name,
          listed_bytes);
    saga->room_from_ms = upkeep->room.from_ms;
    MET(saga, OUT_OF_ROOM)++;
}

static void write_step(struct world *world, const struct event *event)
{
    struct rank *rank = event->rank;
    struct archivist *archivist = rank->archivist;
    struct upkeep *upkeep = &archivist->upkeep;
    if (now_us(world) < archivist->write_us)
        return;
    archivist->write_us = INT64_MAX;
    int64_t time_ms = instant_of(rank).us / 1000;
    if (archivist->vault.is_listed && !saga_of(rank)->may_be_damaged && !one_in(world, LIST_ODDS))
        upkeep->checker.list_due_ms = time_ms + CALL_WAIT_MS;
    bool was_busy = upkeep->filer.is_busy;
    size_t files = archivist->vault.volumes.count;
    int64_t due_ms = upkeep_step(upkeep, rank->snapshot, time_ms);
    check_room(rank);
    bool is_fetching = fetch_is_open(&upkeep->fetch);
    if (is_fetching)
        saga_reach(rank, AT_FETCHING);
    else if (upkeep->filer.is_busy && archivist->vault.volumes.count > files)
        saga_reach(rank, AT_MAKING);
    else if (!upkeep->filer.is_busy && (was_busy || archivist->vault.volumes.count > files))
        saga_reach(rank, AT_MADE);
    if (due_ms <= time_ms || is_fetching || upkeep->fetch.due_ms > time_ms)
        wake(rank, &archivist->write_us, (due_ms - time_ms) * MS, write_step);
}

void archivist_publish(struct rank *rank, const struct snapshot *snapshot)
{
    struct archivist *archivist = rank->archivist;
    if (archivist->reader.visits.count > 0)
        wake(rank, &archivist->read_us, 0, read_step);
    wake(rank, &archivist->write_us, snapshot->holds_history ? 0 : 2 * SECOND, write_step);
}

void archivist_receive(struct rank *rank, const struct piece *piece)
{
    struct archivist *archivist = rank->archivist;
    Piece__Call *call = piece_unpack(piece);
    if (call->kind != CALL(CHUNK)) {
        reader_receive(&archivist->reader, call, instant_of(rank).us);
        wake(rank, &archivist->read_us, 0, read_step);
        return;
    }
    MET(saga_of(rank), FETCH) += call->data.len > 0;
    upkeep_receive(&archivist->upkeep, call, instant_of(rank).us / 1000);
    message_free(call);
    wake(rank, &archivist->write_us, 0, write_step);
}

bool archivist_has_all(const struct rank *rank)
{
    const struct upkeep *upkeep = &rank->archivist->upkeep;
    if (!upkeep->catalog || upkeep->epoch + 1 < rank->snapshot->epoch || !rank->snapshot->is_keeper)
        return false;
    for (size_t i = 0; i < upkeep->catalog->n_files; i++) {
        const Piece__File *file = upkeep->catalog->files[i];
        const struct volume *volume = vault_find(&rank->archivist->vault, file->digest);
        if (!saga_has_lost(saga_of(rank), file) && file->to_ms > upkeep->room.from_ms &&
            (!volume || volume->is_damaged))
            return false;
    }
    return true;
}

/* ---- Starts, crashes and damage ---- */

static char *store_path(const struct rank *rank, size_t store)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%016" PRIx64, rank->store.disks[store]->id);
    char *path = path_join(saga_of(rank)->folder, name);
    mkdir(path, 0700);
    return path;
}

void archivist_start(struct rank *rank)
{
    struct archivist *archivist = rank->archivist = must_zalloc(sizeof *archivist);
    char *path = rank->store.disks[0]->durable ? store_path(rank, 0) : NULL;
    vault_init(&archivist->vault, path);
    free(path);
    for (size_t i = 1; i < rank->store.disk_count; i++)
        archivist->adopted[i - 1] = store_path(rank, i);
    archivist->reader =
        (struct reader){&archivist->vault, .switchboard = archivist_switchboard(rank)};
    upkeep_init(&archivist->upkeep,
                &(struct upkeep_setup){
                    &archivist->vault, saga_of(rank)->archive_bytes[rank->host->name[0] - 'a'],
                    (const char *const *)archivist->adopted, archivist_switchboard(rank), report});
    archivist->read_us = archivist->write_us = INT64_MAX;
    wake(rank, &archivist->write_us, 0, write_step);
}

/* These files are so small that one step writes each, so no step ends with half of one. */
static void leave_half_written(struct draft *draft)
{
    struct draft half = {draft->vault, .name = draft->name};
    assert_true(draft_write(&half, text_of(VOLUME_TITLE "and no more"), &(struct error){0}));
    close(half.descriptor);
    free(half.hash);
}

void archivist_end(struct rank *rank)
{
    struct archivist *archivist = rank->archivist;
    struct upkeep *upkeep = &archivist->upkeep;
    bool is_making = upkeep->filer.is_busy, is_fetching = fetch_is_open(&upkeep->fetch);
    reader_free(&archivist->reader);
    upkeep_free(upkeep);
    if (is_making || is_fetching)
        leave_half_written(is_fetching ? &upkeep->fetch.draft : &upkeep->filer.draft);
    vault_free(&archivist->vault);
    for (size_t i = 0; i < HOST_MAX_RANKS; i++)
        free(archivist->adopted[i]);
    free(archivist);
    rank->archivist = NULL;
}

void archivist_spoil(struct rank *rank, uint64_t digest)
{
    struct world *world = rank->world;
    const struct volume *volume = vault_find(&rank->archivist->vault, digest);
    if (!volume)
        return;
    unsigned kind = pick(world, 4);
    off_t offset = pick(world, volume_size(volume));
    trace(world, "%s is spoiled in way %u at %jd", volume->path, kind, (intmax_t)offset);
    int descriptor = open(volume->path, O_RDWR | O_CLOEXEC);
    char byte = 0;
    assert_int_equal(pread(descriptor, &byte, 1, offset), 1);
    byte ^= 0x10;
    assert_true(kind == 0   ? unlink(volume->path) == 0
                : kind == 1 ? ftruncate(descriptor, offset) == 0
                            : pwrite(descriptor, &byte, 1, offset) == 1);
    close(descriptor);
}
