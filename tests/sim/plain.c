/* A rank of a plain job, which joins as it starts and ends with the job. */
#include <inttypes.h>
#include <stdio.h>

#include "daemon/tree/state.h"
#include "tests/sim/chronicle.h"
#include "tests/sim/ledger.h"

int64_t cluster_clock_us(struct world *world)
{
    const struct rank *root = rank_of(world, 0);
    return instant_of(root).us + root->node->replica.working.clock_offset_us;
}

/* A logged epoch can outlive a crash that comes before it is published. */
static void on_log(struct rank *rank, const struct work *work)
{
    Piece__Epoch *head = piece_unpack(work->pieces.at[0]);
    story_epoch(rank->world->job.story, &rank->node->replica.working, head);
    message_free(head);
}

static void on_publish(struct rank *rank)
{
    struct job *job = &rank->world->job;
    const struct snapshot *snapshot = rank->snapshot;
    check(rank->epoch == 0 ||
              (snapshot->epoch == rank->epoch + 1 && snapshot->clock_ms >= rank->clock_ms),
          "rank %d skipped an epoch, or its clock went back", rank->number);
    assert_int_equal(snapshot->expire_ms, rank->world->setup.expire_ms);
    job->serving += rank->epoch == 0;
    job->wall_stepped |= job->wall_offset_ms != rank->world->wall_offset_ms;
    rank->epoch = snapshot->epoch;
    rank->clock_ms = snapshot->clock_ms;
    rank->longest_round_us = int64_max(rank->longest_round_us, snapshot->round_us);
    ledger_published(rank);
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

static void on_work(struct rank *rank, const struct work *work)
{
    struct job *job = &rank->world->job;
    if (work->text)
        snprintf(job->note, sizeof job->note, "%s", work->text);
    switch (work->kind) {
    case WORK_SEND:
        network_send(rank, work->rank, work->piece);
        break;
    case WORK_PUBLISH:
        on_publish(rank);
        break;
    case WORK_LOG:
        if (rank->number == 0)
            on_log(rank, work);
        break;
    case WORK_RESULT:
        if (!story_answered(job->story, rank->number, work, rank->snapshot))
            REACHED(rank->world, FORGET) += work->result.count;
        break;
    case WORK_NOTE:
        ledger_noted(rank->world, job->note);
        break;
    case WORK_FINISH:
        job->finished++;
        job->refused |= work->is_refusal;
        rank->state = RANK_ENDED;
        break;
    case WORK_ABORT:
        end_for_stall(rank, job->note);
        break;
    default:
        check(work->kind != WORK_LEAVE && work->kind != WORK_BAR && work->kind != WORK_BEGIN,
              "rank %d acts as a lasting node", rank->number);
    }
}

static void on_stored(struct rank *rank, const struct work *work, struct disk *disk)
{
    struct job *job = &rank->world->job;
    if (work->kind == WORK_RECORD) {
        if (disk->durable && job->recorded++ == 0)
            ledger_planned(rank->world);
        disk->recorded_job = job->number;
    } else if (work->kind == WORK_LOAD) {
        story_continue(job->story, (struct state_id){disk->checkpoint_job, disk->stored_epoch});
    } else if (work->kind == WORK_CHECKPOINT) {
        disk->checkpoint_job = job->number;
        story_recovered(job->story, work->snapshot);
        job->checkpointed++;
    } else if (work->kind == WORK_SETTLE) {
        disk->settled_job = job->number;
        disk->restored = false;
        job->settled += disk->durable;
    }
}

/* The time that a worker gives a sample must be the root's own where the wall clocks agree, and
 * otherwise within a round of it. */
static void on_read(struct rank *rank, int64_t time_us)
{
    struct world *world = rank->world;
    bool is_exact = world->setup.wall_skew_us == 0 && !world->job.wall_stepped;
    int64_t error_us = time_us - cluster_clock_us(world);
    check(llabs(error_us) <= (is_exact ? 0 : rank->longest_round_us + 100),
          "the clock of rank %d is off by %" PRId64 " us", rank->number, error_us);
    REACHED(world, EXACT_TIME) += is_exact && rank->number > 0;
    REACHED(world, ESTIMATED_TIME) += error_us != 0;
}

static void on_answer(struct rank *rank, uint64_t acknowledgements)
{
    ledger_check_fresh(rank, acknowledgements);
}

void plain_start(struct rank *rank)
{
    static const struct driver driver = {NULL, on_work, on_stored, on_read, on_answer};
    struct world *world = rank->world;
    Piece__Settings settings = PIECE__SETTINGS__INIT;
    settings.stall_timeout_ms = world->setup.stall_timeout_us / MS;
    if (rank->number == 0) {
        settings.interval_ms = world->setup.interval_us / MS;
        settings.max_series = MAX_SERIES;
        settings.expire_ms = world->setup.expire_ms;
        settings.archive_ms = world->setup.archive_ms;
    }
    rank->driver = &driver;
    rank_start(rank, (struct node_setup){.settings = &settings, .history = world->setup.history});

    Piece__Join join = PIECE__JOIN__INIT;
    join.rank = (uint32_t)rank->number;
    join.size = (uint32_t)world->job.size;
    join.take_over = world->job.flags != 0;
    join.accept_loss = world->job.flags == ACCEPT_LOSS;
    node_join(rank->node, &join, job_id_new(world, world->job.number), instant_of(rank));
}

void ask_delete(struct rank *rank, uint32_t series)
{
    rank_ask_delete(rank, series);
    story_asked(rank->world->job.story, rank->number, rank->commands, series);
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
