/* Pieces between ranks: delayed at random, and in order between any two.
 *
 * It also counts a round's steps, as if a rank could send or receive one message in a step. */
#include "tests/sim/rank.h"

int64_t network_arrival(struct world *world, int64_t *busy_until_us)
{
    int64_t at_us = now_us(world) + world_delay(world, world->setup.network_us);
    return *busy_until_us = at_us > *busy_until_us ? at_us : *busy_until_us;
}

static struct link *link_to(struct rank *from, int to)
{
    for (size_t i = 0; i < from->links.count; i++)
        if (from->links.at[i].rank == to)
            return &from->links.at[i];
    vec_push(&from->links, (struct link){.rank = to});
    return &from->links.at[from->links.count - 1];
}

static int ascending(const void *a, const void *b)
{
    return (int)*(const unsigned *)a - (int)*(const unsigned *)b;
}

/* Returns the step by which the rank can have received all its children's contributions. */
static unsigned gathered_by(struct rank *rank)
{
    unsigned step = 0;
    if (rank->arrivals.count > 0)
        qsort(rank->arrivals.at, rank->arrivals.count, sizeof(unsigned), ascending);
    for (size_t i = 0; i < rank->arrivals.count; i++)
        step = 1 + (rank->arrivals.at[i] > step ? rank->arrivals.at[i] : step);
    rank->arrivals.count = 0;
    return step;
}

static unsigned stamp(struct rank *from, enum piece_kind kind)
{
    if (kind == PIECE_CONTRIBUTION)
        return gathered_by(from);
    if (kind != PIECE_EPOCH)
        return 0;
    if (from->arrivals.count > 0 && from->number == 0)
        from->step = gathered_by(from);
    return from->step > 0 ? ++from->step : 0; /* 0: a checkpoint's, in recovery */
}

static void deliver(struct world *world, const struct event *event)
{
    struct rank *from = event->subject, *to = event->rank;
    unsigned step = (unsigned)event->number;
    if (event->piece->kind == PIECE_CONTRIBUTION)
        vec_push(&to->arrivals, step);
    if (event->piece->kind == PIECE_EPOCH)
        to->step = step;
    if (step > world->job.most_steps)
        world->job.most_steps = step;
    node_receive(to->node, from->number, piece_hold(event->piece));
    rank_wake(to);
}

void network_send(struct rank *from, int to, struct piece *piece)
{
    struct world *world = from->world;
    events_add(&world->events, network_arrival(world, &link_to(from, to)->busy_until_us),
               (struct event){deliver, rank_of(world, to), from, stamp(from, piece->kind),
                              .piece = piece_hold(piece)});
}
