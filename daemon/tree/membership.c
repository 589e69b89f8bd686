/* How a node joins a job, and how a lasting node leaves one or stops.
 *
 * A node can leave at any point, and waits for nothing to do so. It drops what belongs to the job:
 * the round under way and the deltas that it had replayed. It keeps its replica, the deltas that no
 * job has had, and the work that its stores have yet to answer. */
#include "daemon/tree/state.h"

#include <assert.h>

#include "proto/error.h"

/* A stop waits this many times the patience for its samples to be stored. */
#define STOP_PATIENCES 10

bool node_can_join(const struct node *node)
{
    return node->phase == PHASE_ALONE && !node->stop.is_asked && errand_count(node, WORK_LOAD) == 0;
}

void node_join(struct node *node, const Piece__Join *join, uint64_t job_id, struct instant now)
{
    assert(node_can_join(node));
    node_set_time(node, now);
    node->job_count++;
    node->job = (struct membership){
        .join = message_copy(join),
        .id = job_id,
        .rank = (int)join->rank,
        .size = (int)join->size,
        .stall_timeout_us = node->settings->stall_timeout_ms * 1000,
    };
    neighbours_link(node);
    node->health.rank = join->rank;
    node->health_changed |= node_is_lasting(node);
    node->condition_changed = node->condition.count > 0;
    node->clock = (struct clock_estimate){0};
    node->round.ticket = node->round.next_ticket = node->replica.working.fresh_ticket;
    node->was_refused = false;
    node->phase = PHASE_REPORTING;
}

/* ---- Leaving ---- */

void membership_end(struct node *node, const char *cause, const char *culprit, bool is_orderly)
{
    if (node->phase == PHASE_ALONE || node->job.end)
        return;
    Piece__End end = PIECE__END__INIT;
    end.cause = (char *)cause;
    end.culprit = (char *)culprit;
    end.is_orderly = is_orderly;
    node->job.end = piece_pack(PIECE_END, &end);
}

void node_end_job(struct node *node, const char *cause, bool is_orderly)
{
    membership_end(node, cause, "", is_orderly);
}

void membership_free(struct node *node)
{
    neighbours_free(node);
    message_free(node->job.join);
    piece_release(node->job.end);
    node->job = (struct membership){0};
    recovery_free(&node->recovery);
    round_free(&node->round);
    root_free(&node->root);
    message_free(node->holding);
    node->holding = NULL;
    backlog_free(&node->replayed);
    node->replayed = (struct backlog){0};
}

static void leave(struct node *node)
{
    message_free(node->last_end);
    node->last_end = piece_unpack(node->job.end);
    node_flood(node, NULL, piece_hold(node->job.end));
    node_emit(node, (struct work){WORK_LEAVE, .text = must_copy_string(node->last_end->cause)});
    commands_fail(node);
    /* No other node knows of this cluster yet, and none may until the founder's disk does. */
    if (node->job.is_founder && node->job.chore_done < CHORE_SETTLE)
        reports_unsettle(node);
    membership_free(node);
    node->published->has_no_job = true;
    node->keeper.is_keeper = false;
    node->epoch = 0;
    node->alone_since_us = node->now.us;
    node->phase = PHASE_ALONE;
}

/* ---- Stopping ---- */

void node_drain(struct node *node)
{
    node->drain = true;
}

void node_stop(struct node *node)
{
    node->stop.is_asked = true;
}

void membership_drain_workers(struct node *node)
{
    if (!node->is_draining)
        node_emit(node, (struct work){.kind = WORK_DRAIN});
    node->is_draining = true;
}

static bool has_handed_over(const struct node *node)
{
    const struct journal *own = &node->journals.at[0];
    return node->phase == PHASE_ALONE || node->is_barred || own->trimmed >= own->received;
}

static bool stop_step(struct node *node)
{
    struct stop *stop = &node->stop;
    if (stop->seal == 0) {
        membership_drain_workers(node);
        stop->seal = node->seals_asked + 1;
        stop->deadline_us = node->now.us + STOP_PATIENCES * node->setup.patience_us;
        return true;
    }
    bool is_done = journals_seal(node, stop->seal) && has_handed_over(node);
    if (!is_done && node->now.us < stop->deadline_us)
        return false;
    if (node->phase == PHASE_ALONE) {
        node_emit(node, (struct work){WORK_FINISH, .is_drain = node->drain});
        node->phase = PHASE_DONE;
        return true;
    }
    const char *name = node->reports->reports[0]->node;
    struct error cause;
    error_format(&cause, REASON(FAILED), "%s has stopped", name);
    membership_end(node, cause.text, name, true);
    return true;
}

bool membership_step(struct node *node)
{
    if (node->phase >= PHASE_FINISHING)
        return false;
    if (node->job.end) {
        leave(node);
        return true;
    }
    node->stop.is_asked |= node->drain && node->phase < PHASE_IDLE;
    return node->stop.is_asked && stop_step(node);
}

/* ---- The launcher's view ---- */

static enum node_stage stage_of(const struct node *node)
{
    if (node->stop.is_asked || node->is_draining)
        return NODE_STOPPING;
    if (node->phase == PHASE_ALONE)
        return node_can_join(node) ? NODE_ALONE : NODE_STARTING;
    return node_is_serving(node) ? NODE_SERVING : NODE_JOINING;
}

static const char *find_awaited_disk(const struct node *node)
{
    if (node->phase < PHASE_LOADING || node->phase > PHASE_SETTLING || !node_is_root(node) ||
        chores_allow(node))
        return "";
    const Piece__Plan *plan = node->recovery.plan;
    for (size_t i = 0; i < plan->n_voters + plan->n_old_voters; i++) {
        uint32_t rank = i < plan->n_voters ? plan->voters[i] : plan->old_voters[i - plan->n_voters];
        if (!chores_have_vote(node, rank))
            return node->root.roster.members.at[rank]->name;
    }
    return "";
}

struct node_view node_view(const struct node *node)
{
    return (struct node_view){
        .stage = stage_of(node),
        .alone_since_us = node->alone_since_us,
        .settlement = node->reports->reports[0]->settlement,
        .snapshot = node->published,
        .head = node->head ? node->head : "",
        .end = node->last_end,
        .was_refused = node->was_refused,
        .is_slow = node_is_slow(node),
        .wants_new_job =
            node_is_serving(node) && node_is_root(node) && voters_would_change(&node->root.roster),
        .awaited_disk = find_awaited_disk(node),
    };
}
