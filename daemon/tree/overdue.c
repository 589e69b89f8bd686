/* Finds out which rank an overdue round waits for, so that answers can name it.
 *
 * A node waits for its own disk, or for one neighbour. Once its round is overdue it tells its other
 * neighbours whom it waits for: the rank that this neighbour has named, or else the neighbour
 * itself. The name at the end of the chain thus spreads through the tree. Answers show it a little
 * later, when it has replaced the first guesses. */
#include "daemon/tree/state.h"

static struct neighbour *awaited_neighbour(struct node *node)
{
    if (node->phase == PHASE_GATHERING)
        return &node->job.neighbours[node->job.next_child];
    return node->phase == PHASE_RECEIVING ? node_parent(node) : NULL;
}

int64_t overdue_watch(struct node *node)
{
    if (node->phase <= PHASE_IDLE || node->phase >= PHASE_FINISHING || !node_is_serving(node))
        return INT64_MAX;
    int64_t tell_us = node->round.started_us + node_patience_us(node);
    int64_t show_us = tell_us + node_patience_us(node) / 2;
    if (node->now.us < tell_us)
        return tell_us;

    const struct neighbour *neighbour = awaited_neighbour(node);
    int rank = node->job.rank;
    if (neighbour)
        rank = neighbour->awaits == NO_RANK ? neighbour->rank : neighbour->awaits;
    if (rank != node->round.told) {
        Piece__Waiting waiting = PIECE__WAITING__INIT;
        waiting.rank = (uint32_t)rank;
        node->round.told = rank;
        node_flood(node, neighbour, piece_pack(PIECE_WAITING, &waiting));
    }
    if (node->now.us < show_us)
        return show_us;
    node->published->awaited = (uint32_t)rank + 1;
    return INT64_MAX;
}
