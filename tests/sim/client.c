/* A client that keeps to docs/protocol.md: it resumes its stream, sends again what the same store
 * has not counted, and gives up as in doubt what it sent to any other. */
#include "tests/sim/client.h"

#include "tests/sim/ledger.h"

struct client {
    struct host *host; /* of the node that it pushes to */
    int place;
    struct connection *connection;
    bool welcomed;

    uint64_t store, stream, acknowledged;
    VEC(size_t) window; /* the batches after `acknowledged`, by their place in the ledger */
    size_t sent;        /* how many of the window were sent, on any connection */
};

static void send_up(struct connection *connection,
                    void (*run)(struct world *, const struct event *), uint64_t number)
{
    struct world *world = connection->rank->world;
    events_add(&world->events, network_arrival(world, &connection->up_us),
               (struct event){run, connection->rank, connection, .number = number});
}

static void connect_to(struct client *client, struct rank *rank)
{
    if (client->connection || client->window.count == 0 || !rank || !rank->snapshot)
        return;
    struct connection *connection = client->connection = must_alloc(sizeof *connection);
    *connection =
        (struct connection){client, rank, .store = client->store, .stream = client->stream};
    vec_push(&rank->world->connections, connection);
    vec_push(&rank->connections, connection);
    client->welcomed = false;
    send_up(connection, worker_on_hello, 0);
}

static struct rank *server_of(const struct client *client)
{
    return client->host->ranks[client->place];
}

static void reconnect(struct world *world, struct client *client)
{
    /* The old connection may linger on the node for a while. */
    client->connection->up_us += world_delay(world, 10 * world->setup.network_us);
    send_up(client->connection, worker_on_close, 0);
    client->connection = NULL;
    connect_to(client, server_of(client));
}

static void send_window(struct world *world, struct client *client, size_t from)
{
    for (size_t i = from; i < client->window.count; i++) {
        REACHED(world, SENT_AGAIN) += i < client->sent;
        vec_push(&client->connection->in_flight, client->window.at[i]);
        send_up(client->connection, worker_on_batch, client->acknowledged + 1 + i);
    }
    client->sent = client->window.count;
}

static void acknowledge(struct world *world, struct client *client, uint64_t batch)
{
    size_t count = batch - client->acknowledged;
    check(count <= client->sent, "an acknowledgement went back, or is of a batch never sent");
    for (size_t i = 0; i < count; i++)
        ledger_acknowledged(world, client->window.at[i]);
    vec_remove(&client->window, 0, count);
    client->sent -= count;
    client->acknowledged = batch;
}

static void drop_stream(struct world *world, struct client *client)
{
    REACHED(world, IN_DOUBT) += client->sent;
    for (size_t i = 0; i < client->sent; i++)
        ledger_doubted(world, client->window.at[i]);
    vec_remove(&client->window, 0, client->sent);
    client->sent = client->acknowledged = client->store = client->stream = 0;
}

void client_on_welcome(struct world *world, const struct event *event)
{
    const struct connection *connection = event->subject;
    struct client *client = connection->client;
    if (client->connection != connection)
        return;
    bool is_whole = connection->resumed && event->number >= client->acknowledged;
    if (!is_whole) {
        check(connection->store != client->store || ledger_was_restored(world, client->store),
              "%s has lost a stream's place", connection->rank->store.disks[0]->node);
        drop_stream(world, client);
    }
    if (!is_whole && connection->resumed) {
        reconnect(world, client);
        return;
    }
    REACHED(world, RESUMED) += is_whole;
    REACHED(world, ACKED_BY_WELCOME) += event->number > client->acknowledged;
    client->welcomed = true;
    client->store = connection->store;
    client->stream = connection->stream;
    acknowledge(world, client, event->number);
    send_window(world, client, 0);
}

void client_on_ack(struct world *world, const struct event *event)
{
    const struct connection *connection = event->subject;
    if (connection->client->connection == connection)
        acknowledge(world, connection->client, event->number);
}

void client_on_close(struct world *world, const struct event *event)
{
    const struct connection *connection = event->subject;
    if (connection->client->connection == connection)
        reconnect(world, connection->client);
}

static struct client *client_of(struct rank *rank)
{
    struct client **client = &rank->host->clients[rank->place];
    if (!*client) {
        *client = must_zalloc(sizeof **client);
        vec_push(&rank->world->clients, *client);
    }
    if (!(*client)->connection) {
        (*client)->host = rank->host;
        (*client)->place = rank->place;
    }
    return *client;
}

void push(struct rank *rank)
{
    struct world *world = rank->world;
    struct client *client = client_of(rank);
    vec_push(&client->window, ledger_add_batch(world));
    if (client->connection && client->welcomed)
        send_window(world, client, client->sent);
    connect_to(client, rank);
}

size_t client_backlog(struct rank *rank)
{
    return client_of(rank)->window.count;
}

void client_break(struct rank *rank)
{
    struct world *world = rank->world;
    struct client *client = client_of(rank);
    if (!client->connection)
        return;
    if (client->welcomed && client->window.count == 0) {
        send_up(client->connection, worker_on_goodbye, 0);
        drop_stream(world, client);
    }
    reconnect(world, client);
}

void clients_connect(struct rank *rank)
{
    struct world *world = rank->world;
    for (size_t i = 0; i < world->clients.count; i++)
        if (world->clients.at[i]->host == rank->host && world->clients.at[i]->place == rank->place)
            connect_to(world->clients.at[i], rank);
}

void clients_move(struct world *world)
{
    for (size_t i = 0; i < world->clients.count; i++) {
        struct client *client = world->clients.at[i];
        if (server_of(client))
            continue;
        struct rank *rank = rank_of(world, (int)pick(world, (size_t)world->job.size));
        client->host = rank->host;
        client->place = rank->place;
        connect_to(client, rank);
    }
}

void clients_disconnect(struct rank *rank)
{
    for (size_t i = 0; i < rank->connections.count; i++) {
        struct connection *connection = rank->connections.at[i];
        if (connection->client->connection == connection)
            connection->client->connection = NULL;
    }
}

bool clients_are_done(const struct world *world)
{
    return ledger_open_batches(world) == 0;
}

void client_free(struct client *client)
{
    vec_free(&client->window);
    free(client);
}
