/* A node's links to its neighbours in the tree, and the watch for a silent one. */
#include "daemon/tree/state.h"

#include <assert.h>

#include "daemon/series/call.h"
#include "proto/error.h"

/* A neighbour hears from this node at least this often in a stall timeout, whatever the round is
 * waiting for. So only the silent rank's own neighbours time out, and they can name it. */
#define SIGNS_OF_LIFE 4

void neighbours_link(struct node *node)
{
    struct membership *job = &node->job;
    int children[TOPOLOGY_MAX_CHILDREN];
    job->child_count = topology_children(job->rank, job->size, children);
    job->neighbour_count = job->child_count + !node_is_root(node);
    job->neighbours = must_zalloc((size_t)job->neighbour_count * sizeof *job->neighbours);
    for (int i = 0; i < job->neighbour_count; i++) {
        struct neighbour *neighbour = &job->neighbours[i];
        neighbour->rank =
            i < job->child_count ? children[job->child_count - 1 - i] : topology_parent(job->rank);
        neighbour->last_seen_us = neighbour->last_sent_us = node->now.us;
        neighbour->awaits = NO_RANK;
    }
}

void neighbours_free(struct node *node)
{
    for (int i = 0; i < node->job.neighbour_count; i++) {
        struct neighbour *neighbour = &node->job.neighbours[i];
        while (neighbour_peek(neighbour))
            piece_release(neighbour_take(neighbour));
        vec_free(&neighbour->inbox);
    }
    free(node->job.neighbours);
}

struct neighbour *neighbour_towards(struct node *node, int rank)
{
    while (rank > 0 && topology_parent(rank) != node->job.rank)
        rank = topology_parent(rank);
    for (int i = 0; i < node->job.child_count; i++)
        if (node->job.neighbours[i].rank == rank)
            return &node->job.neighbours[i];
    assert(!node_is_root(node));
    return node_parent(node);
}

/* ---- Pieces ---- */

void node_send(struct node *node, struct neighbour *to, struct piece *piece)
{
    to->has_sent = true;
    node_emit(node, (struct work){WORK_SEND, .rank = to->rank, .piece = piece_hold(piece)});
}

void node_send_up(struct node *node, struct piece *piece)
{
    node_send(node, node_parent(node), piece);
    piece_release(piece);
}

void node_send_down(struct node *node, struct piece *piece)
{
    for (int i = node->job.child_count - 1; i >= 0; i--)
        node_send(node, &node->job.neighbours[i], piece);
}

void node_flood(struct node *node, const struct neighbour *from, struct piece *piece)
{
    for (int i = node->job.neighbour_count - 1; i >= 0; i--)
        if (&node->job.neighbours[i] != from)
            node_send(node, &node->job.neighbours[i], piece);
    piece_release(piece);
}

struct piece *neighbour_peek(const struct neighbour *neighbour)
{
    return neighbour->taken < neighbour->inbox.count ? neighbour->inbox.at[neighbour->taken] : NULL;
}

struct piece *neighbour_take(struct neighbour *neighbour)
{
    struct piece *piece = neighbour_peek(neighbour);
    if (piece && ++neighbour->taken == neighbour->inbox.count)
        neighbour->taken = neighbour->inbox.count = 0;
    return piece;
}

/* No call travels in a job's last round, since the neighbour may have ended before it arrives. */
void node_call(struct node *node, struct piece *piece)
{
    Piece__Call *call = piece_unpack(piece);
    bool is_in_job = node->phase >= PHASE_IDLE && node->phase < PHASE_FINISHING &&
                     !node->round.last && call->generation == epoch_generation(node->epoch) &&
                     call->to_rank < (uint32_t)node->job.size;
    if (call->is_local || (is_in_job && call->to_rank == (uint32_t)node->job.rank))
        node_emit(node, (struct work){call_is_for_question(call) ? WORK_REPLY : WORK_CALL,
                                      .command_id = call->id, .piece = piece_hold(piece)});
    else if (is_in_job)
        node_send(node, neighbour_towards(node, (int)call->to_rank), piece);
    message_free(call);
    piece_release(piece);
}

/* Acts on a piece that may overtake those in the inbox. Returns false for any other. */
static bool take_at_once(struct node *node, struct neighbour *from, struct piece *piece)
{
    if (piece->kind == PIECE_HURRY) {
        Piece__Hurry *hurry = piece_unpack(piece);
        round_hurry(node, from, hurry->epoch);
        message_free(hurry);
    } else if (piece->kind == PIECE_WAITING) {
        Piece__Waiting *waiting = piece_unpack(piece);
        from->awaits = (int)waiting->rank;
        message_free(waiting);
    } else if (piece->kind == PIECE_VOTE) {
        chores_vote(node, piece_hold(piece));
    } else if (piece->kind == PIECE_CALL) {
        node_call(node, piece_hold(piece));
    } else if (piece->kind == PIECE_END) {
        node->job.end = node->job.end ? node->job.end : piece_hold(piece);
    } else if (piece->kind != PIECE_ALIVE) {
        return false;
    }
    piece_release(piece);
    return true;
}

void node_receive(struct node *node, int from, struct piece *piece)
{
    struct neighbour *neighbour = neighbour_towards(node, from);
    assert(neighbour->rank == from);
    neighbour->has_received = true;
    if (take_at_once(node, neighbour, piece))
        return;
    neighbour->awaits = NO_RANK;
    vec_push(&neighbour->inbox, piece);
}

/* ---- Silence ---- */

static void end_for_silence(struct node *node, const struct neighbour *silent)
{
    struct piece *piece = node->recovery.roster;
    if (node->phase >= PHASE_IDLE)
        piece = node->replica.working.roster;
    Piece__Roster *roster = piece ? piece_unpack(piece) : NULL;
    char *name = roster ? roster->members[silent->rank]->name : "";
    struct error error;
    error_format(&error, REASON(FAILED),
                 "stall: rank %d (%s) has been silent for %.1f s; ending the job", silent->rank,
                 roster ? name : "not yet joined",
                 (double)(node->now.us - silent->last_seen_us) / 1e6);
    if (node_is_lasting(node)) {
        membership_end(node, error.text, name, false);
    } else {
        node_emit(node, (struct work){WORK_ABORT, .text = must_copy_string(error.text)});
        node->phase = PHASE_DONE;
    }
    message_free(roster);
}

/* Sends a sign of life to each neighbour that is due one, and ends the job if a neighbour has been
 * silent for the stall timeout. */
int64_t neighbours_watch(struct node *node, bool was_paused)
{
    if (node->phase == PHASE_ALONE || !node->job.join)
        return node->now.us + ALONE_US;
    int64_t timeout_us = node->job.stall_timeout_us, sign_us = timeout_us / SIGNS_OF_LIFE;
    int64_t next_us = node->now.us + sign_us;
    for (int i = 0; i < node->job.neighbour_count && node->phase < PHASE_FINISHING; i++) {
        struct neighbour *neighbour = &node->job.neighbours[i];
        if (!neighbour->has_sent && node->now.us - neighbour->last_sent_us >= sign_us) {
            struct piece *alive = piece_new(PIECE_ALIVE, 0);
            node_send(node, neighbour, alive);
            piece_release(alive);
        }
        if (neighbour->has_sent)
            neighbour->last_sent_us = node->now.us;
        if (neighbour->has_received || was_paused)
            neighbour->last_seen_us = node->now.us;
        neighbour->has_sent = neighbour->has_received = false;
        next_us = int64_min(next_us, neighbour->last_sent_us + sign_us);
        if (node->now.us - neighbour->last_seen_us >= timeout_us)
            end_for_silence(node, neighbour);
        else
            next_us = int64_min(next_us, neighbour->last_seen_us + timeout_us);
    }
    return next_us;
}
