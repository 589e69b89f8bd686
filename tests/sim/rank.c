/* Drives a node as cluster/ does. */
#include "tests/sim/rank.h"

#include <stdio.h>

#include "daemon/tree/state.h"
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

int64_t cluster_clock_us(struct world *world)
{
    const struct rank *root = rank_of(world, 0);
    return instant_of(root).us + root->node->replica.working.clock_offset_us;
}

static void answer_questions(struct rank *rank)
{
    while (rank->tickets - rank->questions.count < rank->snapshot->fresh_ticket) {
        ledger_check_fresh(rank, rank->questions.at[0]);
        vec_remove(&rank->questions, 0, 1);
        REACH(rank->world, FRESH_ANSWER);
    }
}

static void publish(struct rank *rank, struct snapshot *snapshot)
{
    struct snapshot *before = rank->snapshot;
    if (before)
        check(snapshot->epoch == before->epoch + 1 && snapshot->clock_ms >= before->clock_ms,
              "rank %d skipped an epoch, or its clock went back", rank->number);
    rank->snapshot = snapshot_hold(snapshot);
    rank->most_state_bytes = size_max(rank->most_state_bytes, snapshot_bytes(snapshot));
    rank->longest_round_us = int64_max(rank->longest_round_us, snapshot->round_us);
    rank->world->job.wall_stepped |= rank->world->job.wall_offset_ms != rank->world->wall_offset_ms;
    rank->world->job.serving += !before;
    ledger_published(rank);
    workers_publish(rank);
    snapshot_release(before);
    answer_questions(rank);
    if (!before)
        clients_connect(rank);
}

static void end_for_stall(struct rank *rank, const char *text)
{
    struct world *world = rank->world;
    const char *prefix = "stall: rank ";
    check(strncmp(text, prefix, strlen(prefix)) == 0, "rank %d aborts: %s", rank->number, text);
    const struct rank *named = rank_of(world, (int)strtol(text + strlen(prefix), NULL, 10));
    check(named->state != RANK_RUNNING, "rank %d blames a running rank: %s", rank->number, text);
    world->job.stalls++;
    rank->state = RANK_ENDED;
}

static void carry_out(struct rank *rank, struct work *work)
{
    struct job *job = &rank->world->job;
    if (work->text) {
        trace(rank->world, "rank %d: %s", rank->number, work->text);
        snprintf(job->note, sizeof job->note, "%s", work->text);
    }
    switch (work->kind) {
    case WORK_SEND:
        network_send(rank, work->rank, work->piece);
        break;
    case WORK_SEAL:
        workers_seal(rank);
        model_store_commit(rank, NULL);
        break;
    case WORK_PUBLISH:
        publish(rank, work->snapshot);
        break;
    case WORK_RESULT:
        check(work->command_id == ++rank->results, "rank %d has a result out of turn",
              rank->number);
        rank->result = work->result;
        if (!chronicle_answered(rank, work->command_id, work->result))
            REACHED(rank->world, FORGET) += work->result.count;
        break;
    case WORK_DRAIN:
        rank->draining = true;
        break;
    case WORK_NOTE:
        ledger_noted(rank->world, job->note);
        break;
    case WORK_FINISH:
        job->finished++;
        job->refused |= work->is_refusal;
        rank->state = RANK_ENDED;
        break;
    default:
        end_for_stall(rank, job->note);
    }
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
    node_health(rank->node, rank->samples, 0,
                rank->host->disk_failing && rank->store.disks[0]->durable);
    int64_t wait_us = node_advance(rank->node, now) - now.us;
    for (struct work work; node_next_work(rank->node, &work);) {
        /* A logged epoch can outlive a crash that comes before it is published. */
        if (work.kind == WORK_LOG && rank->number == 0)
            chronicle_epoch(world, &rank->node->replica.working, work.pieces.at[0]);
        if (work_is_for_store(&work))
            model_store_work(rank, work);
        else
            carry_out(rank, &work);
    }
    check(wait_us > 0 || rank->state == RANK_ENDED, "rank %d would spin", rank->number);
    wake_at(rank, now_us(world) + wait_us);
}

void rank_wake(struct rank *rank)
{
    wake_at(rank, now_us(rank->world) + world_delay(rank->world, POLL_US));
}

void rank_start(struct rank *rank)
{
    struct world *world = rank->world;
    struct arena arena = {0};
    Piece__Report *list[HOST_MAX_RANKS];
    Piece__Reports reports = PIECE__REPORTS__INIT;
    for (reports.reports = list; reports.n_reports < rank->store.disk_count; reports.n_reports++)
        list[reports.n_reports] = disk_report(rank->store.disks[reports.n_reports], &arena);

    Piece__Settings settings = PIECE__SETTINGS__INIT;
    settings.stall_timeout_ms = world->setup.stall_timeout_us / MS;
    if (rank->number == 0) {
        settings.interval_ms = world->setup.interval_us / MS;
        settings.max_series = 250000;
        settings.expire_ms = world->setup.expire_ms;
    }
    struct node_setup setup = {.reports = &reports,
                               .settings = &settings,
                               .history = world->setup.history,
                               .process = random_next(&world->random) | 1,
                               .patience_us = world->setup.interval_us,
                               .log_bytes = world->setup.log_bytes,
                               .merge_after_us = world->setup.merge_after_us};
    rank->node = node_new(&setup, instant_of(rank));
    Piece__Join join = PIECE__JOIN__INIT;
    join.rank = (uint32_t)rank->number;
    join.size = (uint32_t)world->job.size;
    join.take_over = world->job.flags != 0;
    join.accept_loss = world->job.flags == ACCEPT_LOSS;
    node_join(rank->node, &join, setup.process, instant_of(rank));
    arena_free(&arena);
    rank->store.answered = rank->store.disks[0]->last;
    world->job.wall_offset_ms = world->wall_offset_ms;
    rank->wake_us = INT64_MAX;
    workers_start(rank);
    rank_wake(rank);
}

void rank_free(struct rank *rank)
{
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
    trace(rank->world, "rank %d stops", rank->number);
    rank->state = RANK_STOPPED;
}

/* The rank looks at the clock before it looks at its messages, which is the order more likely to
 * make it blame a neighbour. */
void rank_continue(struct rank *rank)
{
    trace(rank->world, "rank %d continues", rank->number);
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
    trace(rank->world, "rank %d dies", rank->number);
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
    trace(rank->world, "rank %d asks to delete %s", rank->number, pattern);
    Welford__Delete body = WELFORD__DELETE__INIT;
    body.pattern = text_to_bytes(text_of(pattern));
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_REMOVE;
    request.remove = &body;
    send_command(rank, &request);
    chronicle_asked(rank, rank->commands, series);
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

const struct snapshot *fresh(struct world *world, int rank)
{
    rank_ask_fresh(rank_of(world, rank));
    run_until(world, rank_of(world, rank)->questions.count == 0);
    return rank_of(world, rank)->snapshot;
}

struct work_result forget(struct world *world, int rank, const char *node)
{
    struct rank *asked = rank_of(world, rank);
    rank_ask_forget(asked, node);
    run_until(world, asked->results == asked->commands);
    return asked->result;
}
