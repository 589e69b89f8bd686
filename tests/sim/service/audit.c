#include "tests/sim/service/audit.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/tree/state.h"

struct launch *audit_launch(const struct service *service, unsigned number)
{
    for (size_t i = service->launches.count; i-- > 0;)
        if (service->launches.at[i]->number == number)
            return service->launches.at[i];
    return NULL;
}

/* Returns NULL for an epoch of a plain job. */
static const struct epoch_record *record_of(const struct service *service, struct state_id id)
{
    const struct launch *launch = audit_launch(service, id.job);
    if (!launch || !launch->plan)
        return NULL;
    check(sequence_of(id.epoch) < launch->epochs.count, "job %u has made no epoch %#" PRIx64,
          id.job, id.epoch);
    return &launch->epochs.at[sequence_of(id.epoch)];
}

static struct state_id identify(const struct snapshot *state, uint64_t *take_overs)
{
    Piece__Roster *roster = piece_unpack(state->roster);
    struct state_id id = {(unsigned)roster->job, state->epoch};
    *take_overs = roster->take_overs;
    message_free(roster);
    return id;
}

static void check_bits(const struct service *service, const struct snapshot *state,
                       const char *name)
{
    struct state_id id = identify(state, &(uint64_t){0});
    const struct epoch_record *record = record_of(service, id);
    check(!record || digest_has_state(&record->digest, state),
          "%s has other bits than job %u had in the epoch %#" PRIx64, name, id.job, id.epoch);
}

void audit_upgrade(struct service *service)
{
    struct world *world = service->world;
    struct launch *launch = must_alloc(sizeof *launch);
    *launch = (struct launch){service, .number = world->job.number};
    launch->story = story_new(world, launch->number);
    launch->cluster = disk_cluster(rank_of(world, 0)->store.disks[0]);
    launch->generation = rank_of(world, 0)->snapshot->epoch >> EPOCH_SEQUENCE_BITS;
    vec_push(&service->launches, launch);
    FOR_DISKS (disk, world)
        if (disk->durable)
            promises_trimmed(launch, disk->id, disk->trimmed);
        else
            promises_store_lost(service, disk->id, 0);
    SEEN(service, UPGRADED)++;
}

void audit_joining(struct seat *seat, const Piece__Join *join)
{
    struct service *service = seat->launch->service;
    const struct node *node = seat->process->rank.node;
    if (join->n_expected_hosts > 0)
        seat->launch->first_host = site_of(service, join->expected_hosts[0][0]);
    const struct model_store *store = &seat->process->rank.store;
    for (size_t i = 0; i < store->disk_count; i++) {
        seat->stores[i].id = store->disks[i]->id;
        memcpy(seat->stores[i].node, store->disks[i]->node, NAME_SIZE);
    }
    if (node_view(node).settlement)
        seat->settlement = message_copy(node_view(node).settlement);
    if (node->has_state) {
        seat->offer = identify(node->whole, &seat->offer_take_overs);
        seat->is_offer_trimmed = node->whole->is_trimmed;
        seat->is_offer_whole = node->is_replica_whole;
        seat->is_offered = seat->settlement && !store->is_barred;
        check_bits(service, node->whole, name_of(seat->process));
    }
    FOR_SITES (site, service)
        SEEN(service, JOBS_AT_ONCE) += seat->rank == 0 && site->process && site->process->seat &&
                                       site->process->seat->launch != seat->launch;
}

/* ---- Epochs ---- */

static void record_epoch(struct launch *launch, const struct snapshot *snapshot)
{
    const struct epoch_record *before = launch->epochs.count > 0
                                            ? &launch->epochs.at[launch->epochs.count - 1]
                                            : record_of(launch->service, launch->base);
    check(snapshot->epoch == (launch->generation << EPOCH_SEQUENCE_BITS) + launch->epochs.count,
          "job %u skips to the epoch %#" PRIx64, launch->number, snapshot->epoch);
    check(!before || before->clock_ms <= snapshot->clock_ms, "the clock of job %u goes back",
          launch->number);
    vec_push(&launch->epochs, (struct epoch_record){digest_of(snapshot), snapshot->clock_ms});
}

/* The root has the job's state. By now it has also logged all that it has to say of the plan. */
static void begin_job(struct launch *launch, const struct snapshot *state)
{
    plans_check(launch);
    story_recovered(launch->story, state);
    record_epoch(launch, state);
}

void audit_advanced(struct process *process)
{
    const struct node *node = process->rank.node;
    struct seat *seat = process->seat;
    struct disk *disk = process->rank.store.disks[0];
    disk->most_state_bytes = size_max(disk->most_state_bytes, snapshot_bytes(node->whole));
    if (!seat)
        return;
    struct launch *launch = seat->launch;
    if (seat->rank == 0 && !launch->plan && node->recovery.plan && node->recovery.plan->settlement)
        plans_take(launch, node->recovery.plan);
    if (seat->rank == 0 && launch->plan && launch->epochs.count == 0 &&
        identify(node->whole, &(uint64_t){0}).job == launch->number)
        begin_job(launch, node->whole);
    /* A node with no disk trims its shares with no work that would show it. */
    for (size_t i = 0; i < node->journals.count; i++) {
        if (node->journals.at[i].trimmed > process->trimmed[i])
            promises_trimmed(launch, node->journals.at[i].store, node->journals.at[i].trimmed);
        process->trimmed[i] = node->journals.at[i].trimmed;
    }
}

static bool is_intact(const struct launch *launch)
{
    return launch->epochs.count > 1 && launch->size > 0 && launch->left == 0;
}

/* Once a node has left a job, that job can finish only the round that it is in. */
static void check_alone_in_cluster(struct launch *launch)
{
    struct service *service = launch->service;
    for (size_t i = 0; i < service->launches.count; i++) {
        const struct launch *other = service->launches.at[i];
        if (other == launch || other->cluster != launch->cluster || other->epochs.count <= 1)
            continue;
        SEEN(service, BOTH_SIDES_SERVE) += is_intact(other) && is_intact(launch);
        if (service->is_forked || launches_are_apart(launch, other))
            continue;
        check(!is_intact(other) || !is_intact(launch), "jobs %u and %u advance one cluster",
              other->number, launch->number);
        check(other->generation != launch->generation, "jobs %u and %u have the same generation",
              other->number, launch->number);
    }
}

/* The root of one node sends no epoch, but it has run every command that it was given. */
static Piece__Epoch *head_of(const struct process *root)
{
    const struct launch *launch = root->seat->launch;
    if (launch->size > 1)
        return piece_unpack(root->epoch_sent);
    struct arena arena = {0};
    Piece__Epoch head = PIECE__EPOCH__INIT;
    head.logged = true;
    head.results = ARENA_ARRAY(&arena, Piece__Result *, root->commands.count);
    for (size_t i = 0; i < root->commands.count; i++) {
        Piece__Result *result = arena_message(&arena, &piece__result__descriptor);
        result->command_id = root->rank.results + 1 + i;
        if (!story_has_run(launch->story, 0, result->command_id))
            head.results[head.n_results++] = result;
    }
    Piece__Epoch *copy = message_copy(&head);
    arena_free(&arena);
    return copy;
}

static void make_epoch(struct process *root)
{
    struct launch *launch = root->seat->launch;
    const struct snapshot *snapshot = root->rank.snapshot;
    trace(root->rank.world, "job %u: epoch %#" PRIx64 " has %zu series", launch->number,
          snapshot->epoch, snapshot->series_count);
    record_epoch(launch, snapshot);
    if (launch->epochs.count == 2) {
        SEEN(launch->service, JOB_SERVED)++;
        check_alone_in_cluster(launch);
        plans_check_notices(launch, snapshot);
        promises_check_start(launch);
    }
    Piece__Epoch *head = head_of(root);
    story_epoch(launch->story, snapshot, head->logged || head->n_results > 0 ? head : NULL);
    message_free(head);
}

/* Only a take-over may go on from a trimmed state. */
static void check_whole(const struct launch *launch, const struct process *process)
{
    const struct snapshot *snapshot = process->rank.snapshot;
    bool is_hollow = history_held_from_ms(&snapshot->history) > snapshot->history.grid.from_ms;
    SEEN(launch->service, HISTORY_TRIMMED) += is_hollow;
    if (!snapshot->holds_history)
        check(history_bytes(&snapshot->history) <= launch->service->world->setup.history_bytes,
              "%s keeps more than --history-memory", name_of(process));
    else if (is_hollow)
        check(launch->take_overs > 0 || launch->service->is_forked,
              "%s holds the history, and lacks buckets", name_of(process));
}

void audit_published(struct process *process)
{
    struct service *service = process->site->service;
    struct rank *rank = &process->rank;
    const struct snapshot *snapshot = rank->snapshot;
    if (snapshot->is_clock_guessed) {
        check(rank->epoch == 0, "%s goes back to its stored state", name_of(process));
        SEEN(service, LOADED_OWN_STATE) += snapshot->epoch > 0;
        check_bits(service, snapshot, name_of(process));
        return;
    }
    check(process->seat, "%s publishes an epoch with no job", name_of(process));
    struct launch *launch = process->seat->launch;
    if (process->seat->rank == 0)
        make_epoch(process);
    else
        check(digest_has_epoch(
                  &record_of(service, (struct state_id){launch->number, snapshot->epoch})->digest,
                  snapshot),
              "%s differs from the root in the epoch %#" PRIx64, name_of(process), snapshot->epoch);
    check_whole(launch, process);
    bool is_first = sequence_of(snapshot->epoch) == 1;
    check(is_first || snapshot->epoch == rank->epoch + 1, "%s skips an epoch", name_of(process));
    check(rank->epoch == 0 || snapshot->clock_ms >= rank->clock_ms,
          "the clock goes back by %" PRId64 " ms on %s", rank->clock_ms - snapshot->clock_ms,
          name_of(process));
    launch->serving += is_first;
    rank->epoch = snapshot->epoch;
    rank->clock_ms = snapshot->clock_ms;
}

/* ---- Stores ---- */

struct state_id audit_state_on(const struct disk *disk)
{
    if (!disk->roster)
        return (struct state_id){0};
    Piece__Roster *roster = piece_unpack(disk->roster);
    struct state_id id = {(unsigned)roster->job, disk->stored_epoch};
    message_free(roster);
    return id;
}

void audit_disk(struct service *service, const struct disk *disk)
{
    if (!disk->roster)
        return;
    struct replica replica = {0};
    Piece__Roster *roster = piece_unpack(disk->roster);
    struct tiers *tiers = &replica.working.history.grid.tiers;
    for (; tiers->count < roster->settings->n_history_counts; tiers->count++) {
        tiers->buckets[tiers->count] = roster->settings->history_counts[tiers->count];
        tiers->width_ms[tiers->count] = roster->settings->history_widths_ms[tiers->count];
    }
    replica.working.max_series = roster->settings->max_series;
    message_free(roster);
    replica_apply(&replica, disk->roster);
    for (size_t i = 0; i <= disk->log.count; i++) {
        const struct pieces *pieces = i == 0 ? &disk->checkpoint : &disk->log.at[i - 1].pieces;
        for (size_t k = 0; k < pieces->count; k++)
            replica_apply(&replica, pieces->at[k]);
    }
    struct snapshot *state = replica_publish(&replica);
    char name[2 * NAME_SIZE];
    snprintf(name, sizeof name, "the disk of %s", disk->node);
    check_bits(service, state, name);
    snapshot_release(state);
    replica_free(&replica);
    SEEN(service, DISK_READ_BACK)++;
}

void audit_barred(struct process *process)
{
    struct service *service = process->site->service;
    bool was_restored = false;
    for (size_t i = 0; i < process->rank.store.disk_count; i++)
        was_restored |= ledger_was_restored(service->world, process->rank.store.disks[i]->id);
    check(was_restored, "the store of %s is barred, and is no copy", name_of(process));
    SEEN(service, BARRED)++;
}

/* ---- Leaving ---- */

void audit_left(struct process *process, const char *cause)
{
    struct service *service = process->site->service;
    const struct seat *seat = process->seat;
    const struct node *node = process->rank.node;
    check(seat, "%s leaves no job", name_of(process));
    bool has_served = seat->launch->epochs.count > 1;
    SEEN(service, STALL) += strncmp(cause, "stall", strlen("stall")) == 0;
    SEEN(service, LEFT_PLANNING) += !seat->launch->plan && !seat->launch->refusal[0];
    SEEN(service, LEFT_RELOADING) += !has_served && node->has_state && !node->is_replica_whole;
    SEEN(service, LEFT_RECOVERING) += !has_served && seat->launch->epochs.count == 1;
    SEEN(service, LEFT_MID_EPOCH) += has_served && !node->is_replica_whole;
}
