/* Drives sessions and intakes as server/ and native/ do, under the real sealing policy. A
 * connection lands on either worker. */
#include <stdio.h>

#include "tests/sim/client.h"
#include "tests/sim/ledger.h"

#define FLUSH_DELAY_US (40 * MS)
#define MAX_LARGE_SERIES 16 /* the daemon's own threshold is far above any world's series */

static int64_t now_ms(const struct rank *rank)
{
    return now_us(rank->world) / MS;
}

static void send_down(struct connection *connection,
                      void (*run)(struct world *, const struct event *), uint64_t number)
{
    struct world *world = connection->rank->world;
    events_add(&world->events, network_arrival(world, &connection->down_us),
               (struct event){run, .subject = connection, .number = number});
}

static void on_seal_due(struct world *world, const struct event *event);

/* A timer that was set for an earlier deadline is left to fire, and the policy then does nothing.
 */
static void obey_sealing(struct rank *rank, struct worker *worker, struct seal *seal)
{
    if (seal) {
        seal->worker = (unsigned)(worker - rank->workers);
        REACHED(rank->world, SERIES_AWAITED_ROUND) += worker->intake.changed.count > 0;
        model_store_commit(rank, seal);
    }
    REACHED(rank->world, SEAL_AWAITED_STORE) += worker->sealing.awaits_store;
    REACHED(rank->world, SEAL_AWAITED_PAUSE) += worker->sealing.pause_ms != SEALING_NEVER;
    int64_t due_ms = sealing_due_ms(&worker->sealing);
    if (due_ms != worker->timer_ms && due_ms != SEALING_NEVER)
        world_after(rank->world, int64_max(due_ms * MS - now_us(rank->world), 0),
                    (struct event){on_seal_due, rank, .subject = worker});
    worker->timer_ms = due_ms;
}

static void on_seal_due(struct world *world, const struct event *event)
{
    (void)world;
    struct worker *worker = event->subject;
    obey_sealing(event->rank, worker, sealing_advance(&worker->sealing, now_ms(event->rank)));
}

static void on_flush(struct world *world, const struct event *event)
{
    (void)world;
    struct worker *worker = event->subject;
    obey_sealing(event->rank, worker, sealing_flush(&worker->sealing, now_ms(event->rank)));
}

static void flush_soon(struct rank *rank, struct worker *worker)
{
    world_after(rank->world, world_delay(rank->world, FLUSH_DELAY_US),
                (struct event){on_flush, rank, .subject = worker});
}

static void note_batch(struct rank *rank, struct worker *worker)
{
    sealing_note_samples(&worker->sealing, now_ms(rank), true);
    obey_sealing(rank, worker, NULL);
    if (!rank->world->setup.omits_flushes || one_in(rank->world, 2))
        flush_soon(rank, worker);
}

static void define(struct connection *connection, uint32_t id, const char *prefix, size_t number,
                   enum series_type type)
{
    char name[NAME_SIZE];
    Welford__Series series = WELFORD__SERIES__INIT, *list = &series;
    series.id = id;
    series.name = (ProtobufCBinaryData){
        (size_t)snprintf(name, sizeof name, "%s%zu", prefix, number), (uint8_t *)name};
    Welford__Tag tag = WELFORD__TAG__INIT, *tags = &tag;
    tag.key = text_to_bytes(text_of(METRIC_TYPE_TAG));
    tag.value = text_to_bytes(text_of(type == SERIES_SET ? "set" : "gauge"));
    series.tags = &tags;
    series.n_tags = type != SERIES_TIMING;
    Welford__Define message = WELFORD__DEFINE__INIT;
    message.n_series = 1;
    message.series = &list;
    struct error error;
    check(session_define(connection->session, &connection->worker->intake, &message, &error), "%s",
          error.text);
}

static bool welcome_if_ready(struct connection *connection)
{
    struct session *session = connection->session;
    if (!session)
        return true;
    if (!session_check_ready(session))
        return false;
    connection->store = connection->rank->store.disks[0]->id;
    connection->stream = session->stream->id;
    connection->resumed = session->resumed;
    for (uint32_t id = 0; id < connection->rank->world->setup.series; id++)
        define(connection, id, SHARED_PREFIX, id, series_type(connection->rank->world, id));
    send_down(connection, client_on_welcome, session->batch);
    return true;
}

void worker_on_hello(struct world *world, const struct event *event)
{
    struct connection *connection = event->subject;
    struct rank *rank = event->rank;
    if (rank->draining)
        return;
    connection->hello = ++rank->hellos;
    connection->worker = &rank->workers[pick(world, WORKERS)];
    connection->session =
        session_open(&rank->streams, &connection->worker->intake, connection,
                     connection->store == rank->store.disks[0]->id ? connection->stream : 0,
                     random_next(&world->random) | 1);
    if (welcome_if_ready(connection))
        return;
    REACHED(world, RESUME_WAITED) += connection->session->resumed;
    vec_push(&rank->unready, connection);
    flush_soon(rank, connection->worker);
}

static void close_session(struct connection *connection)
{
    if (connection->session)
        session_close(connection->session, &connection->rank->streams, &connection->worker->intake,
                      now_ms(connection->rank));
    connection->session = NULL;
}

static void set_time(struct rank *rank, struct worker *worker)
{
    struct world *world = rank->world;
    int64_t time_us = instant_of(rank).us + rank->snapshot->clock_offset_us;
    bool is_at_edge = intake_is_at_edge(&worker->intake, time_us);
    struct seal *seal = sealing_set_time(&worker->sealing, time_us);
    REACHED(world, PASSED_AN_EDGE) += is_at_edge && !seal;
    obey_sealing(rank, worker, seal);
    rank->driver->read(rank, worker->intake.now_us);
}

struct worker *worker_begin_read(struct rank *rank)
{
    struct worker *worker = &rank->workers[pick(rank->world, WORKERS)];
    set_time(rank, worker);
    return worker;
}

void worker_end_read(struct rank *rank, struct worker *worker)
{
    sealing_note_samples(&worker->sealing, now_ms(rank), false);
    obey_sealing(rank, worker, NULL);
}

/* Adds a sample as StatsD would: the native protocol has neither times nor sets. */
static void add_directly(struct connection *connection, const struct batch *batch, size_t i,
                         int64_t time_us)
{
    struct intake *intake = &connection->worker->intake;
    uint32_t slot = connection->session->slots.at[batch->ids[i]];
    struct text member = {(const char *)&batch->values[i], sizeof *batch->values};
    if (series_type(connection->rank->world, batch->ids[i]) == SERIES_SET)
        intake_add_member(intake, slot, member, time_us);
    else
        intake_add_dated(intake, slot, batch->values[i], 1, time_us);
}

/* As from a sender that dates its samples. */
static bool take_dated_batch(struct connection *connection, uint64_t number, size_t entry,
                             struct error *error)
{
    struct world *world = connection->rank->world;
    struct intake *intake = &connection->worker->intake;
    Welford__Batch message = WELFORD__BATCH__INIT;
    message.number = number;
    define(connection, world->setup.series, RECEIPT_PREFIX, entry, SERIES_TIMING);
    if (!session_batch(connection->session, intake, &message, error))
        return false;
    const struct batch *batch = ledger_batch(world, entry);
    const uint32_t *slots = connection->session->slots.at;
    int64_t time_us = intake->now_us - batch->age_us;
    for (size_t i = 0; i < batch->count; i++)
        add_directly(connection, batch, i, time_us);
    intake_add_dated(intake, slots[world->setup.series], 1, 1, time_us);
    REACH(world, DATED);
    return true;
}

/* The receipt goes as a run of one. The rest is a run too if it is all for one series. */
static bool take_batch(struct connection *connection, uint64_t number, size_t entry,
                       struct error *error)
{
    const struct world *world = connection->rank->world;
    const struct batch *batch = ledger_batch(world, entry);
    Welford__Run run = WELFORD__RUN__INIT, receipt = run, *runs[2];
    Welford__Batch message = WELFORD__BATCH__INIT;
    message.number = number;
    message.runs = runs;
    uint32_t *ids = must_alloc(batch->count * sizeof *ids);
    double *values = must_alloc(batch->count * sizeof *values);
    size_t count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        ids[count] = batch->ids[i];
        values[count] = batch->values[i];
        count += series_type(world, batch->ids[i]) != SERIES_SET;
    }
    if (batch->is_run) {
        run.id = batch->ids[0];
        run.n_f64 = count;
        run.f64 = values;
        runs[message.n_runs++] = &run;
    } else {
        message.n_ids = message.n_values = count;
        message.ids = ids;
        message.values = values;
    }
    if (world->setup.receipts) {
        receipt.id = world->setup.series;
        receipt.n_f64 = 1;
        receipt.f64 = batch->values;
        define(connection, receipt.id, RECEIPT_PREFIX, entry, SERIES_TIMING);
        runs[message.n_runs++] = &receipt;
    }
    bool is_taken =
        session_batch(connection->session, &connection->worker->intake, &message, error);
    for (size_t i = 0; is_taken && i < batch->count; i++)
        if (series_type(world, batch->ids[i]) == SERIES_SET)
            add_directly(connection, batch, i, INTAKE_NOW);
    free(ids);
    free(values);
    return is_taken;
}

static bool has_later_hello(const struct connection *connection)
{
    const struct rank *rank = connection->rank;
    for (size_t i = 0; i < rank->connections.count; i++) {
        const struct connection *other = rank->connections.at[i];
        if (other->client == connection->client && other->hello > connection->hello)
            return true;
    }
    return false;
}

static void end_if_fenced(struct connection *connection, const struct error *error)
{
    check(error->reason == REASON(FENCED) && has_later_hello(connection), "%s", error->text);
    REACH(connection->rank->world, FENCED);
    close_session(connection);
    send_down(connection, client_on_close, 0);
}

void worker_on_batch(struct world *world, const struct event *event)
{
    struct connection *connection = event->subject;
    size_t entry = connection->in_flight.at[0];
    vec_remove(&connection->in_flight, 0, 1);
    if (!connection->session || event->rank->draining)
        return;
    struct error error;
    int64_t age_us = ledger_batch(world, entry)->age_us;
    set_time(event->rank, connection->worker);
    if (!(age_us ? take_dated_batch : take_batch)(connection, event->number, entry, &error)) {
        end_if_fenced(connection, &error);
        return;
    }
    ledger_read(event->rank, entry, &connection->worker->intake);
    event->rank->samples += ledger_batch(world, entry)->count;
    note_batch(event->rank, connection->worker);
}

void worker_on_goodbye(struct world *world, const struct event *event)
{
    struct connection *connection = event->subject;
    struct error error;
    if (!connection->session || event->rank->draining)
        return;
    if (!session_goodbye(connection->session, &connection->worker->intake, &error))
        end_if_fenced(connection, &error);
    REACH(world, GOODBYE);
    flush_soon(event->rank, connection->worker);
}

void worker_on_close(struct world *world, const struct event *event)
{
    (void)world;
    close_session(event->subject);
}

void connection_free(struct connection *connection)
{
    vec_free(&connection->in_flight);
    free(connection);
}

void workers_committed(struct rank *rank, struct seal *seal)
{
    for (size_t i = 0; i < seal->marks.count; i++) {
        const struct stream_mark *mark = &seal->marks.at[i];
        struct connection *connection = session_committed(mark, &rank->streams, now_ms(rank));
        if (connection && connection->session->ready && !mark->forget)
            send_down(connection, client_on_ack, mark->batch);
    }
    struct worker *worker = &rank->workers[seal->worker];
    obey_sealing(rank, worker, sealing_note_commit(&worker->sealing, seal));
    seal_free(seal);
    for (size_t i = rank->unready.count; i-- > 0;)
        if (welcome_if_ready(rank->unready.at[i]))
            vec_remove(&rank->unready, i, 1);
}

void workers_start(struct rank *rank)
{
    const struct disk *disk = rank->store.disks[0];
    streams_init(&rank->streams);
    for (size_t i = 0; i < disk->streams.count; i++)
        streams_restore(&rank->streams, &disk->streams.at[i], now_ms(rank));
    for (struct worker *worker = rank->workers; worker < rank->workers + WORKERS; worker++) {
        worker->intake.fold = fold_choose("portable");
        sealing_init(&worker->sealing, &worker->intake, disk->durable);
        worker->sealing.large_series = 1 + pick(rank->world, MAX_LARGE_SERIES);
    }
}

void workers_seal(struct rank *rank)
{
    for (struct worker *worker = rank->workers; worker < rank->workers + WORKERS; worker++)
        obey_sealing(rank, worker, sealing_begin_round(&worker->sealing));
}

void workers_publish(struct rank *rank)
{
    for (struct worker *worker = rank->workers; worker < rank->workers + WORKERS; worker++)
        sealing_set_snapshot(&worker->sealing, rank->snapshot);
}

void workers_free(struct rank *rank)
{
    for (size_t i = 0; i < rank->connections.count; i++)
        close_session(rank->connections.at[i]);
    vec_free(&rank->connections);
    for (struct worker *worker = rank->workers; worker < rank->workers + WORKERS; worker++) {
        seal_free(intake_seal(&worker->intake));
        intake_free(&worker->intake);
    }
    streams_free(&rank->streams);
    vec_free(&rank->unready);
}
