/* What the root alone decides: an epoch's number and time, the roster, and what commands do. */
#include "daemon/tree/state.h"

#include "daemon/tree/incarnations.h"

#include <assert.h>

#include "daemon/base/arena.h"
#include "daemon/replica/cap.h"
#include "daemon/tree/attendance.h"
#include "proto/error.h"

#define LAST_SEQUENCE ((UINT64_C(1) << EPOCH_SEQUENCE_BITS) - 1)
#define WALL_STEP_MS 250
#define SOON_US 10000

/* The epoch that the root is making. */
struct draft {
    struct node *node;
    Piece__Epoch epoch;
    struct arena arena;
    bool roster_changed;
};

/* Sets the cluster's clock for a job's first epoch. Within a job, it follows the monotonic clock.
 * Lasting nodes have carried it on, and the plan has it. After a plain job only the wall clock can
 * tell how long the cluster was down. Such a job also starts after the samples of the journals,
 * which the first round has gathered, so a new sample is always the newer. */
static void start_clock(struct node *node)
{
    struct snapshot *state = &node->replica.working;
    int64_t clock_ms = int64_max(clock_after_pause_ms(state->clock_ms, state->unix_ms, node->now),
                                 backlog_end_ms(&node->round.backlog));
    state->clock_offset_us = node_is_lasting(node)
                                 ? node->root.clock_offset_us
                                 : clock_ms * 1000 + node->now.unix_us % 1000 - node->now.us;
    removal_start(node, (node->now.us + state->clock_offset_us) / 1000);
}

/* Epochs keep one distance between the cluster's clock and the wall clock, so that the times in
 * answers do not jitter. An epoch that sees a step of the wall clock is logged, or the next start
 * would take the step for downtime. */
static void stamp_time(struct node *node, Piece__Epoch *epoch)
{
    if (!node_is_serving(node))
        start_clock(node);
    else /* After a stall, the epoch lacks what the other nodes took meanwhile. Its age says so. */
        epoch->waited_us = node->now.us - node->round.taken_us;
    epoch->clock_us = node->now.us + node->replica.working.clock_offset_us;
    epoch->unix_us = node->now.unix_us;
    epoch->clock_ms = epoch->clock_us / 1000;
    int64_t origin_ms = epoch->unix_us / 1000 - epoch->clock_ms;
    epoch->logged = llabs(origin_ms - node_grid(node)->origin_unix_ms) >= WALL_STEP_MS;
    epoch->unix_ms =
        epoch->clock_ms + (epoch->logged ? origin_ms : node_grid(node)->origin_unix_ms);
}

static void stamp(struct draft *draft)
{
    struct node *node = draft->node;
    const struct round *round = &node->round;
    Piece__Epoch *epoch = &draft->epoch;
    epoch->number = node->epoch + 1;
    stamp_time(node, epoch);
    epoch->last = round->last;
    /* A generation that has used up its numbers ends, and the next start has new ones. */
    bool is_used_up = (epoch->number & LAST_SEQUENCE) == LAST_SEQUENCE - 1;
    if (is_used_up && node_is_lasting(node))
        node_end_job(node, "the job has used up its epochs' numbers", true);
    epoch->drain = !round->last && (round->news.drain || (is_used_up && !node_is_lasting(node)));
    /* The first and the last epoch say when the nodes were taking samples. */
    epoch->logged |= !node_is_serving(node) || epoch->last;

    /* The wait is counted from when this round was due, so that the round's length does not stretch
     * the interval. */
    int64_t from_us = round->due_us < round->started_us ? round->due_us : round->started_us;
    int64_t wait_us = from_us + node->job.interval_us - node->now.us;
    if (round->news.soon)
        wait_us = int64_min(wait_us, SOON_US);
    epoch->next_in_us = round->news.again || epoch->drain || wait_us < 0 ? 0 : wait_us;
}

static void record_news(struct draft *draft)
{
    const struct news *news = &draft->node->round.news;
    struct roster *roster = &draft->node->root.roster;
    for (size_t i = 0; i < news->stores.count; i++)
        roster_set_watermark(roster, news->stores.at[i], news->deltas.at[i]);
    for (size_t i = 0; i < news->health.count; i++)
        *roster->members.at[news->health.at[i].rank]->health = news->health.at[i];
    for (size_t i = 0; i < news->holdings.count; i++) {
        Piece__Member *member = roster->members.at[news->holdings.at[i]->rank];
        message_free(member->holding);
        member->holding = message_copy(news->holdings.at[i]);
    }
    conditions_update(&roster->conditions, &news->conditions, roster->members.count);
    draft->roster_changed = news->stores.count > 0 || news->health.count > 0 ||
                            news->conditions.count > 0 || news->holdings.count > 0;
    draft->epoch.logged |= news->stores.count > 0;
}

static void expect_new_hosts(struct draft *draft)
{
    struct node *node = draft->node;
    for (size_t i = 0; i < node->new_hosts.count; i++) {
        if (roster_find(&node->root.roster, text_of(node->new_hosts.at[i])) < 0) {
            roster_add(&node->root.roster, node->new_hosts.at[i]);
            draft->roster_changed = true;
            draft->epoch.logged = true;
        }
    }
    node_expect(node, NULL, 0);
}

static void take_attendance(struct draft *draft)
{
    struct node *node = draft->node;
    struct root *root = &node->root;
    const struct snapshot *state = &node->replica.working;
    bool is_first = !node_is_serving(node);
    root->roster.rest->take_overs = root->take_overs;
    root->roster.rest->is_provisional = false;
    draft->roster_changed |= is_first;
    for (size_t i = 0; draft->roster_changed && i < root->roster.members.count; i++) {
        Piece__Member *member = root->roster.members.at[i];
        int64_t from_ms = i < root->taking_from_us.count
                              ? (root->taking_from_us.at[i] + state->clock_offset_us) / 1000
                              : draft->epoch.clock_ms;
        if (is_first && member->present)
            attendance_arrive(member, from_ms, state);
        attendance_update(member, state->clock_ms);
    }
}

/* The last epoch that no later job can lack: a majority of the voters has it. So has each keeper
 * that keeps up, for a take-over to go on from. A plain job waits for every keeper. */
static uint64_t stored_epoch(const struct node *node)
{
    const struct roster *roster = &node->root.roster;
    const struct news *news = &node->round.news;
    uint64_t by_keepers = UINT64_MAX, by_voters = roster->rest->n_voters > 0 ? 0 : UINT64_MAX;
    for (size_t i = 0; i < news->stored.count; i++) {
        const Piece__Stored *stored = &news->stored.at[i];
        const Piece__Member *member = roster->members.at[stored->rank];
        if (member->keeper && !(node_is_lasting(node) && member_is_late(member)) &&
            stored->epoch < by_keepers)
            by_keepers = stored->epoch;
        size_t votes = 0;
        for (size_t k = 0; k < news->stored.count; k++)
            votes += roster->members.at[news->stored.at[k].rank]->voter &&
                     news->stored.at[k].epoch >= stored->epoch;
        if (votes >= voters_majority(roster->rest->n_voters) && stored->epoch > by_voters)
            by_voters = stored->epoch;
    }
    return by_keepers < by_voters ? by_keepers : by_voters;
}

/* Removes an absent node from the roster. Its watermark stays, so that its deltas are still counted
 * once if its store comes back. */
static bool forget(struct draft *draft, const Welford__Forget *request, struct error *error)
{
    struct roster *roster = &draft->node->root.roster;
    struct text name = text_of_bytes(request->node);
    ptrdiff_t place = roster_find(roster, name);
    if (place < 0)
        return error_set(error, REASON(NOT_FOUND), "the cluster expects no node \"%s\"",
                         TEXT_EXCERPT(name));
    if (roster->members.at[place]->present)
        return error_set(error, REASON(BAD_REQUEST),
                         "%s is in the running job; only an absent node can be forgotten",
                         TEXT_EXCERPT(name));
    incarnations_keep(roster, roster->members.at[place]);
    roster_remove(roster, (size_t)place);
    draft->roster_changed = true;
    draft->epoch.logged = true;
    return true;
}

static Piece__Result *run_command(struct draft *draft, const struct command *command)
{
    const Welford__Request *request = arena_unpack(&draft->arena, &welford__request__descriptor,
                                                   command->request.data, command->request.len);
    assert(request);
    Piece__Result *result = arena_message(&draft->arena, &piece__result__descriptor);
    result->rank = command->rank;
    result->command_id = command->command_id;
    struct error error;
    result->count = 1;
    if (!(request->body_case == WELFORD__REQUEST__BODY_FORGET
              ? forget(draft, request->forget, &error)
              : removal_delete(draft->node, request->remove, &result->count, &error))) {
        result->reason = error.reason;
        result->error = arena_copy_string(&draft->arena, error.text);
    }
    return result;
}

void root_make_epoch(struct node *node)
{
    struct round *round = &node->round;
    struct draft draft = {node, .epoch = PIECE__EPOCH__INIT};
    Piece__Epoch *epoch = &draft.epoch;
    stamp(&draft);
    record_news(&draft);
    expect_new_hosts(&draft);
    take_attendance(&draft);
    epoch->stored_epoch = stored_epoch(node);
    struct snapshot *working = &node->replica.working;
    size_t cost_before = order_cost(working->order);
    epoch->overshoot = working->overshoot;
    if (!node_is_serving(node))
        filing_begin(&node->root.filing, working, &node->root.roster,
                     node->job.stall_timeout_us / 1000);
    if (working->history.grid.archive_ms > 0)
        epoch->archive_from_unix_ms =
            filing_reach(&node->root.filing, epoch->clock_ms, epoch->unix_ms);
    size_t unfiled_before = working->retired.unfiled_count;
    replica_begin_epoch(&node->replica, epoch);

    vec_push(&round->pieces, NULL); /* the head, once the rest is known */
    backlog_encode(&round->backlog, &round->pieces);
    for (size_t i = 1; i < round->pieces.count; i++)
        replica_apply(&node->replica, round->pieces.at[i]);
    size_t peak_cost = order_cost(working->order);

    epoch->results = ARENA_ARRAY(&draft.arena, Piece__Result *, round->news.commands.count);
    for (size_t i = 0; i < round->news.commands.count; i++)
        epoch->results[epoch->n_results++] = run_command(&draft, &round->news.commands.at[i]);

    removal_expire(node);
    cap_settle(working, cost_before, peak_cost);
    epoch->overshoot = working->overshoot;
    /* A replay must retire each bucket in the epoch that did so here, as a filing names that. */
    epoch->logged |= working->retired.unfiled_count > unfiled_before;
    struct piece *catalog = filing_advance(&node->root.filing);
    if (catalog) {
        replica_apply(&node->replica, catalog);
        vec_push(&round->pieces, catalog);
    }
    epoch->unfiled_bytes = working->unfiled_bytes = working->retired.unfiled_bytes;
    epoch->logged |= round->pieces.count > 1;
    if (draft.roster_changed) {
        struct piece *roster = roster_encode(&node->root.roster);
        replica_apply(&node->replica, roster);
        vec_push(&round->pieces, roster);
    }
    epoch->pieces = (uint32_t)round->pieces.count - 1;
    epoch->nodes_expected = (uint32_t)node->root.roster.members.count;
    round->pieces.at[0] = piece_pack(PIECE_EPOCH, epoch);
    round->epoch = piece_unpack(round->pieces.at[0]);
    arena_free(&draft.arena);
}

void root_free(struct root *root)
{
    roster_free(&root->roster);
    filing_free(&root->filing);
    vec_free(&root->taking_from_us);
    vec_free(&root->votes);
    *root = (struct root){0};
}
