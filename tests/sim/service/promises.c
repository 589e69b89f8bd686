/* What the cluster has promised, and whether it keeps that. audit.h lists the rules. */
#include <inttypes.h>

#include "tests/sim/service/audit.h"

#define NO_BATCH SIZE_MAX

/* What has become of a batch. */
struct fate {
    const struct launch *trimmed_by; /* the first job that let its journal drop it, or NULL */
    bool is_store_lost;
    bool is_reported; /* a job has named its delta as lost */
};

struct confirmation {
    const struct launch *launch;
    uint64_t epoch;
};

struct promises {
    VEC(struct fate) fates; /* by the batch's place in the ledger */
    VEC(struct confirmation) deletes;
};

struct promises *promises_new(void)
{
    return must_zalloc(sizeof(struct promises));
}

void promises_free(struct promises *promises)
{
    vec_free(&promises->fates);
    vec_free(&promises->deletes);
    free(promises);
}

static struct fate *fate_of(const struct service *service, size_t entry)
{
    vec_extend(&service->promises->fates, entry + 1);
    return &service->promises->fates.at[entry];
}

/* ---- Events ---- */

/* When a job promises something, that must already be on the disks of most of its voters. Once a
 * node has left, those disks may have moved on. */
static void check_on_most_disks(const struct launch *launch, size_t entry, uint64_t epoch)
{
    if (!launch->plan || launch->left > 0)
        return;
    size_t holders = 0;
    for (size_t i = 0; i < launch->plan->n_voters; i++) {
        const struct disk *disk =
            launch->seats[launch->plan->voters[i]].process->rank.store.disks[0];
        struct state_id state = audit_state_on(disk);
        holders += !disk->durable ||
                   (entry == NO_BATCH ? state.job == launch->number && state.epoch >= epoch
                                      : chronicle_has(launch->service->world, state, entry));
    }
    check(2 * holders > launch->plan->settlement->n_voters,
          "job %u %s that only %zu of its voters have stored", launch->number,
          entry == NO_BATCH ? "confirms a delete" : "trims a batch", holders);
}

void promises_trimmed(struct launch *launch, uint64_t store, uint64_t delta)
{
    struct service *service = launch->service;
    for (size_t entry = 0; entry < ledger_batch_count(service->world); entry++) {
        const struct batch *batch = ledger_batch(service->world, entry);
        struct fate *fate = fate_of(service, entry);
        if (batch->store != store || batch->delta > delta || fate->trimmed_by)
            continue;
        fate->trimmed_by = launch;
        if (story_has(launch->story, entry))
            check_on_most_disks(launch, entry, 0);
        SEEN(service, TRIM_PROMISED)++;
    }
}

/* With no disk, a batch can be acknowledged while its samples are still in the worker. */
void promises_store_lost(struct service *service, uint64_t store, uint64_t last)
{
    for (size_t entry = 0; entry < ledger_batch_count(service->world); entry++) {
        const struct batch *batch = ledger_batch(service->world, entry);
        fate_of(service, entry)->is_store_lost |=
            batch->read_store == store && (last == 0 || batch->delta > last);
    }
}

void promises_loss_reported(struct service *service, uint64_t store, uint64_t first, uint64_t last)
{
    for (size_t entry = 0; entry < ledger_batch_count(service->world); entry++) {
        const struct batch *batch = ledger_batch(service->world, entry);
        fate_of(service, entry)->is_reported |=
            batch->store == store && batch->delta >= first && batch->delta <= last;
    }
}

static void keep_confirmation(const struct launch *launch, uint64_t epoch)
{
    check_on_most_disks(launch, NO_BATCH, epoch);
    vec_push(&launch->service->promises->deletes, (struct confirmation){launch, epoch});
}

void promises_result(struct process *process, const struct work *result)
{
    struct service *service = process->site->service;
    check(process->commands.count > 0, "%s has a result for no command", process->rank.host->name);
    struct open_command command = process->commands.at[0];
    vec_remove(&process->commands, 0, 1);
    bool has_run =
        command.launch && story_has_run(command.launch->story, command.rank, result->command_id);
    if (result->text && strstr(result->text, "was not sent")) {
        check(!has_run, "a delete that was not sent has run");
        SEEN(service, COMMAND_NOT_SENT)++;
    } else if (!command.is_delete) {
        SEEN(service, NODE_FORGOTTEN) += !result->text;
    } else if (result->text) {
        assert_contains(result->text, "may or may not");
        SEEN(service, DELETE_IN_DOUBT)++;
    } else {
        check(has_run, "a delete is confirmed, and has not run");
        story_answered(command.launch->story, command.rank, result, process->rank.snapshot);
        if (result->result.count > 0)
            keep_confirmation(command.launch, result->result.epoch);
        SEEN(service, DELETE_CONFIRMED)++;
    }
}

/* ---- Checks ---- */

/* Whether `launch` must keep what `earlier` has promised. A root that hung can publish its first
 * epoch after a later job has. */
static bool is_bound_by(const struct launch *launch, const struct launch *earlier)
{
    return !launch->service->is_forked && !launches_are_apart(launch, earlier) &&
           earlier->generation <= launch->generation && earlier != launch;
}

static bool descends_from(const struct launch *launch, struct confirmation confirmation)
{
    for (; launch; launch = audit_launch(launch->service, launch->base.job))
        if (launch->base.job == confirmation.launch->number)
            return launch->base.epoch >= confirmation.epoch;
    return false;
}

/* A take-over must go on from the newest state that it can reach. */
static void check_not_at_hand(const struct launch *launch, size_t entry)
{
    const struct seat *source = &launch->seats[launch->plan->source_rank];
    uint64_t generation = fate_of(launch->service, entry)->trimmed_by->generation;
    for (const struct seat *seat = launch->seats; seat < launch->seats + launch->size; seat++)
        check(launch->service->is_forked || !seat->is_offered ||
                  seat->offer_take_overs < source->offer_take_overs ||
                  seat->offer.epoch >> EPOCH_SEQUENCE_BITS < generation ||
                  !chronicle_has(launch->service->world, seat->offer, entry),
              "job %u gives up " RECEIPT_PREFIX "%zu, which %s has", launch->number, entry,
              seat->site->host->name);
}

static void check_kept(const struct launch *launch)
{
    const struct promises *promises = launch->service->promises;
    for (size_t entry = 0; entry < promises->fates.count; entry++) {
        const struct launch *promiser = promises->fates.at[entry].trimmed_by;
        check(!promiser || !is_bound_by(launch, promiser) || story_has(launch->story, entry),
              RECEIPT_PREFIX "%zu was trimmed in job %u, and job %u lacks it", entry,
              promiser->number, launch->number);
    }
    for (size_t i = 0; i < promises->deletes.count; i++) {
        struct confirmation confirmation = promises->deletes.at[i];
        check(!is_bound_by(launch, confirmation.launch) || descends_from(launch, confirmation),
              "a delete was confirmed in job %u, and job %u undoes it", confirmation.launch->number,
              launch->number);
    }
}

void promises_check_start(struct launch *launch)
{
    const struct promises *promises = launch->service->promises;
    check_kept(launch);
    for (size_t entry = 0; entry < promises->fates.count; entry++)
        if (promises->fates.at[entry].trimmed_by && !story_has(launch->story, entry))
            check_not_at_hand(launch, entry);
}

/* Whether the job may lack the batch: its store was lost before the cluster had it safe, or a
 * take-over abandoned it. That must be reported, unless the store that could show it is lost too.
 */
static bool is_excused(const struct launch *launch, size_t entry)
{
    const struct fate *fate = fate_of(launch->service, entry);
    if (!fate->trimmed_by)
        return fate->is_store_lost;
    return (launch->service->is_forked || launches_are_apart(launch, fate->trimmed_by)) &&
           (fate->is_reported || fate->is_store_lost);
}

static bool has_store(const struct seat *seat, uint64_t store)
{
    for (size_t i = 0; i < HOST_MAX_RANKS; i++)
        if (seat->stores[i].id == store)
            return true;
    return false;
}

void promises_check_fresh(struct process *process, uint64_t acknowledgements)
{
    const struct launch *launch = process->seat->launch;
    struct service *service = launch->service;
    struct state_id state = {launch->number, process->rank.snapshot->epoch};
    Piece__Roster *roster = piece_unpack(process->rank.snapshot->roster);
    for (const struct seat *seat = launch->seats; seat < launch->seats + launch->size; seat++) {
        bool is_late = member_is_late(roster->members[seat->rank]);
        SEEN(service, FRESH_WITHOUT_LATE) += is_late;
        for (size_t entry = 0; !is_late && entry < ledger_batch_count(service->world); entry++) {
            const struct batch *batch = ledger_batch(service->world, entry);
            if (batch->answered && batch->answered <= acknowledgements &&
                has_store(seat, batch->read_store))
                check(chronicle_has(service->world, state, entry) || is_excused(launch, entry),
                      "a fresh answer of %s lacks " RECEIPT_PREFIX "%zu", process->rank.host->name,
                      entry);
        }
    }
    message_free(roster);
    SEEN(service, FRESH_CHECKED)++;
}

size_t promises_check_end(struct launch *launch)
{
    struct service *service = launch->service;
    size_t lost = 0;
    check_kept(launch);
    for (size_t entry = 0; entry < ledger_batch_count(service->world); entry++) {
        if (!ledger_batch(service->world, entry)->acknowledged || story_has(launch->story, entry))
            continue;
        check(is_excused(launch, entry), RECEIPT_PREFIX "%zu was acknowledged, and is lost", entry);
        service->seen[fate_of(service, entry)->is_reported ? SEEN_LOST_AND_REPORTED
                                                           : SEEN_LOST_WITH_STORE]++;
        lost++;
    }
    return lost;
}
