/* The ordered work for a node's stores, and the chores that a job's recovery has them do.
 *
 * A plain job waits at each chore for every store. A job of lasting nodes waits only for a majority
 * of the voters, whose Votes go straight up the tree. Any other store does its chores when it can,
 * during the rounds if need be. It is given one at a time, so a disk that hangs through many jobs
 * gathers no work. */
#include "daemon/tree/state.h"

#include <assert.h>

void errand_ask(struct node *node, struct errand errand, struct work work)
{
    errand.kind = work.kind;
    errand.job = node->job_count;
    vec_push(&node->errands, errand);
    node_emit(node, work);
}

size_t errand_count(const struct node *node, enum work_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < node->errands.count; i++)
        count += node->errands.at[i].kind == kind;
    return count;
}

/* ---- Votes ---- */

void chores_vote(struct node *node, struct piece *piece)
{
    if (!node_is_root(node)) {
        node_send_up(node, piece);
        return;
    }
    Piece__Vote *vote = piece_unpack(piece);
    node->root.votes.at[vote->rank] = (enum chore)vote->chore;
    message_free(vote);
    piece_release(piece);
}

bool chores_have_vote(const struct node *node, uint32_t rank)
{
    enum chore awaited = node->phase == PHASE_LOADING         ? CHORE_RECORD
                         : node->phase == PHASE_CHECKPOINTING ? CHORE_CHECKPOINT
                                                              : CHORE_SETTLE;
    return node->root.votes.at[rank] >= awaited;
}

static bool has_votes(const struct node *node, const uint32_t *ranks, size_t count, size_t voters)
{
    size_t votes = 0;
    for (size_t i = 0; i < count; i++)
        votes += chores_have_vote(node, ranks[i]);
    return voters == 0 || votes >= voters_majority(voters);
}

bool chores_allow(const struct node *node)
{
    if (!node_is_lasting(node))
        return node->job.chore_done == node->job.chore_due && node->errands.count == 0;
    if (node->job.is_founder && node->job.chore_done < node->job.chore_due)
        return false;
    const Piece__Plan *plan = node->recovery.plan;
    return !node_is_root(node) ||
           (has_votes(node, plan->voters, plan->n_voters, plan->settlement->n_voters) &&
            has_votes(node, plan->old_voters, plan->n_old_voters, plan->settlement->n_old_voters));
}

/* ---- Chores ---- */

static void finish_chore(struct node *node)
{
    node->job.chore_done = node->job.chore_asked;
    if (!node->job.is_voter || node->phase >= PHASE_IDLE)
        return;
    Piece__Vote vote = PIECE__VOTE__INIT;
    vote.rank = (uint32_t)node->job.rank;
    vote.chore = node->job.chore_done;
    chores_vote(node, piece_pack(PIECE_VOTE, &vote));
}

/* While the voters are being changed, a store that is no longer a keeper still keeps its state. */
static void settle(struct node *node, enum chore chore)
{
    bool is_changing = node->reports->reports[0]->settlement->n_old_voters > 0;
    errand_ask(node, (struct errand){.chore = chore},
               (struct work){WORK_SETTLE, .piece = reports_record(node),
                             .is_keeper = node->keeper.is_keeper || is_changing});
}

static bool has_open_chore(const struct node *node)
{
    for (size_t i = 0; i < node->errands.count; i++)
        if (node->errands.at[i].chore != CHORE_NONE)
            return true;
    return false;
}

bool chores_step(struct node *node)
{
    struct membership *job = &node->job;
    if (node->is_barred || job->chore_asked == job->chore_due || has_open_chore(node))
        return false;
    enum chore chore = ++job->chore_asked;
    if (chore == CHORE_RECORD)
        errand_ask(node, (struct errand){.chore = chore},
                   (struct work){WORK_RECORD, .generation = epoch_generation(node->epoch)});
    else if (chore != CHORE_CHECKPOINT)
        settle(node, chore);
    else if (node->keeper.is_keeper && node->keeper.behind)
        keeper_checkpoint(node, chore);
    else
        finish_chore(node);
    return true;
}

void node_stored(struct node *node)
{
    assert(node->errands.count > 0);
    struct errand errand = node->errands.at[0];
    vec_remove(&node->errands, 0, 1);
    if (errand.kind == WORK_LOAD && node_is_lasting(node))
        reload_own_done(node);
    if (errand.job != node->job_count || node->phase == PHASE_ALONE)
        return;
    if (errand.kind == WORK_LOAD)
        reload_loaded(node);
    if (errand.kind == WORK_LOG || errand.kind == WORK_CHECKPOINT)
        keeper_stored(node, errand.epoch);
    if (errand.chore != CHORE_NONE)
        finish_chore(node);
}
