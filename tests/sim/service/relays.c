/* mpirun and its relays. Relays join their nodes one by one, and pieces wait for one that has yet
 * to. A partition holds pieces up, as TCP does, and loses none. When a relay fails, mpirun ends
 * those that it can reach, each in its own time, and pieces on their way may then be lost. */
#include "tests/sim/service/audit.h"

static bool is_in_job(const struct seat *seat)
{
    return seat->process && !seat->has_left;
}

static void drop_inbox(struct seat *seat)
{
    for (size_t i = 0; i < seat->inbox.count; i++)
        piece_release(seat->inbox.at[i].piece);
    vec_free(&seat->inbox);
}

/* ---- Pieces ---- */

static void on_readable(struct world *world, const struct event *event)
{
    (void)world;
    struct seat *seat = event->subject;
    size_t held = 0;
    for (size_t i = 0; i < seat->inbox.count; i++) {
        struct letter letter = seat->inbox.at[i];
        if (seat->launch->seats[letter.from].site->side != seat->site->side)
            seat->inbox.at[held++] = letter;
        else
            node_receive(event->rank->node, letter.from, letter.piece);
    }
    if (held < seat->inbox.count)
        rank_wake(event->rank);
    seat->inbox.count = held;
}

void relay_retry(struct seat *seat)
{
    world_after(seat->launch->service->world, 0,
                (struct event){on_readable, &seat->process->rank, .subject = seat});
}

static void on_arrival(struct world *world, const struct event *event)
{
    struct seat *seat = event->subject;
    if (seat->has_left)
        return;
    vec_push(&seat->inbox, (struct letter){(int)event->number, piece_hold(event->piece)});
    if (seat->process && seat->process->rank.state == RANK_RUNNING)
        on_readable(world, &(struct event){.rank = &seat->process->rank, .subject = seat});
    else if (seat->process)
        relay_retry(seat);
}

void relay_send(struct seat *from, int to, struct piece *piece)
{
    struct launch *launch = from->launch;
    struct world *world = launch->service->world;
    if (piece->kind == PIECE_SAVED || piece->kind == PIECE_BUCKET)
        launch->state_bytes += piece->size;
    events_add(&world->events, network_arrival(world, &from->busy_until_us[to]),
               (struct event){on_arrival, .subject = &launch->seats[to],
                              .number = (uint64_t)from->rank, .piece = piece_hold(piece)});
}

/* ---- Ending ---- */

static void on_socket_closed(struct world *world, const struct event *event)
{
    (void)world;
    if (!is_in_job(event->subject))
        return;
    node_end_job(event->rank->node, "its relay has ended", false);
    rank_wake(event->rank);
}

static void on_relay_killed(struct world *world, const struct event *event)
{
    struct seat *seat = event->subject;
    if (is_in_job(seat))
        world_after(world, 0,
                    (struct event){on_socket_closed, &seat->process->rank, .subject = seat});
    else
        relay_lose_node(seat, false);
}

void relay_end(struct seat *seat, int64_t within_us)
{
    struct world *world = seat->launch->service->world;
    if (!seat->has_left)
        world_after(world, pick(world, (size_t)within_us + 1),
                    (struct event){on_relay_killed, .subject = seat});
}

void relay_lose_node(struct seat *seat, bool is_orderly)
{
    struct launch *launch = seat->launch;
    if (seat->has_left)
        return;
    seat->has_left = true;
    drop_inbox(seat);
    launch->left++;
    if (is_orderly || launch->has_failed || launch->options.is_careless)
        return;
    launch->has_failed = true;
    for (int i = 0; i < launch->size; i++)
        if (launch->seats[i].site->side == seat->site->side)
            relay_end(&launch->seats[i], 4 * launch->service->world->setup.network_us);
}

/* ---- Starting ---- */

static void on_join(struct world *world, const struct event *event)
{
    struct seat *seat = event->subject;
    struct launch *launch = seat->launch;
    struct process *process = seat->site->process;
    if (seat->has_left)
        return;
    if (!site_is_running(seat->site) || !node_can_join(process->rank.node) ||
        seat->site->side != launch->seats[0].site->side) {
        SEEN(launch->service, JOIN_FAILED)++;
        relay_lose_node(seat, false);
        return;
    }
    const char *hosts[MAX_SITES];
    char replaced[] = {launch->options.replace_voter, '\0'};
    Piece__Join join = PIECE__JOIN__INIT;
    join.rank = (uint32_t)seat->rank;
    join.size = (uint32_t)launch->size;
    if (seat->rank == 0) {
        join.n_expected_hosts = service_hostfile(launch->service, hosts);
        join.expected_hosts = (char **)hosts;
        join.take_over = launch->options.flags != 0;
        join.accept_loss = launch->options.flags == ACCEPT_LOSS;
        join.replace_voter = replaced;
    }
    trace(world, "%s joins job %u", seat->site->host->name, launch->number);
    seat->process = process;
    process->seat = seat;
    audit_joining(seat, &join);
    node_join(process->rank.node, &join, job_id_new(world, launch->number),
              instant_of(&process->rank));
    rank_wake(&process->rank);
    relay_retry(seat);
}

struct launch *launch_new(struct service *service, const char *hosts, struct launch_options options)
{
    struct world *world = service->world;
    struct launch *launch = must_alloc(sizeof *launch);
    /* The numbers go on from those of any plain jobs. */
    *launch = (struct launch){service, world->job.number + 1 + (unsigned)service->launches.count,
                              options, .size = (int)strlen(hosts)};
    launch->story = story_new(world, launch->number);
    vec_push(&service->launches, launch);
    service->has_taken_over |= options.flags != 0;
    trace(world, "job %u is launched on %s%s%s%s%.1s", launch->number, hosts,
          options.flags ? " --take-over" : "", options.flags == ACCEPT_LOSS ? " --accept-loss" : "",
          options.replace_voter ? " --replace-voter " : "", &options.replace_voter);
    for (int i = 0; i < launch->size; i++) {
        launch->seats[i] = (struct seat){launch, i, .site = site_of(service, hosts[i])};
        world_after(world, world_delay(world, 2 * world->setup.network_us),
                    (struct event){on_join, .subject = &launch->seats[i]});
    }
    return launch;
}

void launch_free(struct launch *launch)
{
    for (int i = 0; i < launch->size; i++) {
        drop_inbox(&launch->seats[i]);
        message_free(launch->seats[i].settlement);
    }
    for (size_t i = 0; i < launch->notes.count; i++)
        free(launch->notes.at[i]);
    vec_free(&launch->notes);
    vec_free(&launch->epochs);
    message_free(launch->plan);
    story_free(launch->story);
    free(launch);
}
