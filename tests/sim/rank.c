/* Drives a node as cluster/ does. */
#include "tests/sim/rank.h"

#include <stdio.h>

#include "tests/sim/chronicle.h"
#include "tests/sim/client.h"
#include "tests/sim/ledger.h"

#define POLL_US 2000

struct instant instant_of(const struct rank *rank)
{
    int64_t us = now_us(rank->world);
    return (struct instant){us + rank->number * 77 * SECOND,
                            rank->world->wall_offset_ms * MS + us +
                                rank->number * rank->world->setup.wall_skew_us};
}

static void answer_questions(struct rank *rank)
{
    while (rank->tickets - rank->questions.count < rank->snapshot->fresh_ticket) {
        rank->driver->answered(rank, rank->questions.at[0]);
        vec_remove(&rank->questions, 0, 1);
        REACH(rank->world, FRESH_ANSWER);
    }
}

static void publish(struct rank *rank, const struct work *work)
{
    struct snapshot *before = rank->snapshot, *snapshot = work->snapshot;
    rank->snapshot = snapshot_hold(snapshot);
    rank->store.disks[0]->most_state_bytes =
        size_max(rank->store.disks[0]->most_state_bytes, snapshot_bytes(snapshot));
    rank->driver->worked(rank, work);
    workers_publish(rank);
    snapshot_release(before);
    answer_questions(rank);
    if (!before)
        clients_connect(rank);
}

static void carry_out(struct rank *rank, struct work *work)
{
    if (work->text)
        trace(rank->world, "%s: %s", rank->store.disks[0]->node, work->text);
    if (rank->world->observer && rank->world->observer->worked(rank, work)) {
        work_free(work);
        return;
    }
    if (work->kind == WORK_SEAL) {
        workers_seal(rank);
        model_store_commit(rank, NULL);
    }
    rank->draining |= work->kind == WORK_DRAIN;
    if (work->kind == WORK_RESULT) {
        check(work->command_id == ++rank->results, "rank %d has a result out of turn",
              rank->number);
        rank->result = work->result;
    }
    if (work->kind == WORK_PUBLISH)
        publish(rank, work);
    else
        rank->driver->worked(rank, work);
    if (work_is_for_store(work))
        model_store_work(rank, *work);
    else
        work_free(work);
}

static void advance(struct world *world, const struct event *event);

static void wake_at(struct rank *rank, int64_t at_us)
{
    if (at_us >= rank->wake_us)
        return;
    rank->wake_us = at_us;
    events_add(&rank->world->events, at_us,
               (struct event){advance, rank, .number = (uint64_t)at_us});
}

static void advance(struct world *world, const struct event *event)
{
    struct rank *rank = event->rank;
    if (event->number != (uint64_t)rank->wake_us)
        return;
    rank->wake_us = INT64_MAX;
    struct instant now = instant_of(rank);
    node_health(rank->node, rank->samples, 0, rank->store.has_failed || rank->store.is_barred);
    int64_t wait_us = node_advance(rank->node, now) - now.us;
    if (rank->driver->advanced)
        rank->driver->advanced(rank);
    for (struct work work; node_next_work(rank->node, &work);)
        carry_out(rank, &work);
    check(wait_us > 0 || rank->state == RANK_ENDED, "rank %d would spin", rank->number);
    wake_at(rank, now_us(world) + int64_min(wait_us, 3600 * SECOND));
}

void rank_wake(struct rank *rank)
{
    wake_at(rank, now_us(rank->world) + world_delay(rank->world, POLL_US));
}

void rank_start(struct rank *rank, struct node_setup setup)
{
    struct world *world = rank->world;
    struct arena arena = {0};
    Piece__Report *list[HOST_MAX_RANKS];
    Piece__Reports reports = PIECE__REPORTS__INIT;
    for (reports.reports = list; reports.n_reports < rank->store.disk_count; reports.n_reports++)
        list[reports.n_reports] = disk_report(rank->store.disks[reports.n_reports], &arena);
    setup.reports = &reports;
    setup.process = random_next(&world->random) | 1;
    setup.patience_us = world->setup.patience_us;
    setup.log_bytes = world->setup.log_bytes;
    setup.history_bytes = world->setup.history_bytes;
    setup.merge_after_us = world->setup.merge_after_us;
    rank->node = node_new(&setup, instant_of(rank));
    arena_free(&arena);
    rank->host->ranks[rank->place] = rank;
    rank->store.answered = rank->store.disks[0]->last;
    rank->wake_us = INT64_MAX;
    workers_start(rank);
    if (world->observer)
        world->observer->started(rank);
    rank_wake(rank);
}

void rank_free(struct rank *rank)
{
    rank->state = RANK_ENDED;
    rank->host->ranks[rank->place] = NULL;
    if (rank->world->observer)
        rank->world->observer->ended(rank);
    clients_disconnect(rank);
    model_store_free(rank);
    workers_free(rank);
    snapshot_release(rank->snapshot);
    node_free(rank->node);
    for (size_t i = 0; i < rank->waiting.count; i++)
        piece_release(rank->waiting.at[i].piece);
    vec_free(&rank->waiting);
    vec_free(&rank->questions);
    vec_free(&rank->links);
    vec_free(&rank->arrivals);
}

void rank_stop(struct rank *rank)
{
    trace(rank->world, "%s hangs", rank->store.disks[0]->node);
    rank->state = RANK_STOPPED;
}

/* The rank looks at the clock before it looks at its messages, which is the order more likely to
 * make it blame a neighbour. */
void rank_continue(struct rank *rank)
{
    trace(rank->world, "%s continues", rank->store.disks[0]->node);
    rank->state = RANK_RUNNING;
    rank->wake_us = INT64_MAX;
    wake_at(rank, now_us(rank->world));
    /* This runs ahead of the events that are due at this same instant, to keep each link's
     * order. */
    advance(rank->world, &(struct event){.rank = rank, .number = (uint64_t)rank->wake_us});
    for (size_t i = 0; i < rank->waiting.count; i++) {
        if (rank->state == RANK_RUNNING)
            rank->waiting.at[i].run(rank->world, &rank->waiting.at[i]);
        piece_release(rank->waiting.at[i].piece);
    }
    rank->waiting.count = 0;
}

void rank_kill(struct rank *rank)
{
    trace(rank->world, "%s dies", rank->store.disks[0]->node);
    rank->state = RANK_ENDED;
}

void rank_ask_fresh(struct rank *rank)
{
    vec_push(&rank->questions, ledger_acknowledgements(rank->world));
    node_ask_fresh(rank->node, ++rank->tickets);
    rank_wake(rank);
}

static void send_command(struct rank *rank, const Welford__Request *request)
{
    uint8_t packed[2 * NAME_SIZE];
    size_t size = welford__request__pack(request, packed);
    node_command(rank->node, ++rank->commands, (struct text){(const char *)packed, size});
    rank_wake(rank);
}

void rank_ask_delete(struct rank *rank, uint32_t series)
{
    char pattern[NAME_SIZE] = SHARED_PREFIX "*";
    if (series != ALL_SHARED)
        snprintf(pattern, sizeof pattern, SHARED_PREFIX "%u", series);
    trace(rank->world, "%s asks to delete %s", rank->store.disks[0]->node, pattern);
    Welford__Delete body = WELFORD__DELETE__INIT;
    body.pattern = text_to_bytes(text_of(pattern));
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_REMOVE;
    request.remove = &body;
    send_command(rank, &request);
}

void rank_ask_forget(struct rank *rank, const char *node)
{
    Welford__Forget body = WELFORD__FORGET__INIT;
    body.node = (ProtobufCBinaryData){strlen(node), (uint8_t *)node};
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_FORGET;
    request.forget = &body;
    send_command(rank, &request);
}
