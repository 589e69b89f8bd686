#include "daemon/base/system.h"
#include "daemon/server/connection.h"

#define MAX_INPUT_BYTES (128u << 20)
#define MAX_OUTPUT_BYTES (128u << 20)
#define SMALL_READ_BYTES 4096u
/* A connection that holds this much input reads into its own memory, so a read needs no more. */
#define BUFFER_BYTES (32u << 10)
#define BURST_BYTES (512u << 10)
#define GATHER_MS 2
#define TURN_US 1000
#define LONG_TURN_US 100000
#define MAX_STALLED_TICKS (5000 / WORKER_TICK_MS)
#define MAX_SILENT_TICKS (5000 / WORKER_TICK_MS)

static void on_next_turn(uv_prepare_t *next_turn)
{
    struct rations *rations = OWNER_OF(next_turn, struct rations, next_turn);
    rations->turn++;
    rations->first_read_us = 0;
}

static void release_held(struct task *task);

void rations_init(struct rations *rations, uv_loop_t *loop)
{
    uv_prepare_init(loop, &rations->next_turn);
    uv_prepare_start(&rations->next_turn, on_next_turn);
    uv_timer_init(loop, &rations->gather_timer);
    TAILQ_INIT(&rations->gathering);
    TAILQ_INIT(&rations->holding_input);
    TAILQ_INIT(&rations->starved);
    TAILQ_INIT(&rations->holding_output);
    TAILQ_INIT(&rations->held);
    rations->release.run = release_held;
}

bool rations_are_short(const struct rations *rations)
{
    return rations->input_bytes > MAX_INPUT_BYTES / 4;
}

static bool must_wait(const struct connection *connection)
{
    const struct rations *rations = &connection->worker->rations;
    return rations->input_bytes > MAX_INPUT_BYTES &&
           connection != TAILQ_FIRST(&rations->holding_input);
}

/* A held connection cannot finish its input, so it leaves the list of those that are waited for. */
static void set_held(struct connection *connection, bool held)
{
    struct rations *rations = &connection->worker->rations;
    struct ration *ration = &connection->ration;
    if (ration->held == held)
        return;
    ration->held = held;
    if (held) {
        ration->has_spoken = !connection->doubted;
        TAILQ_INSERT_TAIL(&rations->held, connection, ration.held_link);
        if (ration->input_bytes > 0)
            TAILQ_REMOVE(&rations->holding_input, connection, ration.input_link);
        if (!rations->release.queue)
            worker_schedule(connection->worker, &rations->release, SHORTLY);
    } else {
        TAILQ_REMOVE(&rations->held, connection, ration.held_link);
        if (ration->input_bytes > 0)
            TAILQ_INSERT_TAIL(&rations->holding_input, connection, ration.input_link);
        connection_update_reading(connection);
    }
}

static void release_held(struct task *task)
{
    struct worker *worker = OWNER_OF(task, struct worker, rations.release);
    struct rations *rations = &worker->rations;
    if (!TAILQ_EMPTY(&rations->held) && backfill_must_wait(worker))
        worker_schedule(worker, task, SHORTLY);
    else
        while (!TAILQ_EMPTY(&rations->held))
            set_held(TAILQ_FIRST(&rations->held), false);
}

size_t ration_read_bytes(struct connection *connection)
{
    struct rations *rations = &connection->worker->rations;
    struct ration *ration = &connection->ration;
    int64_t now_us = clock_monotonic_us();
    if (rations->first_read_us == 0)
        rations->first_read_us = now_us;
    int64_t spent_us = now_us - rations->first_read_us;
    if (spent_us > TURN_US && ration->read_in_turn == rations->turn)
        return 0;
    ration->read_in_turn = rations->turn;
    bool lacks_memory = must_wait(connection) && ration->input_bytes < BUFFER_BYTES;
    size_t bytes = lacks_memory || spent_us > LONG_TURN_US ? SMALL_READ_BYTES : SIZE_MAX;
    if (backfill_must_wait(connection->worker))
        bytes = size_min(bytes, connection_peek_for_backfill(connection));
    set_held(connection, bytes == 0);
    return bytes;
}

void ration_end_gathering(struct connection *connection)
{
    if (!connection->ration.gathering)
        return;
    connection->ration.gathering = false;
    TAILQ_REMOVE(&connection->worker->rations.gathering, connection, ration.gathering_link);
    connection_update_reading(connection);
}

static void on_gathered(uv_timer_t *timer)
{
    struct rations *rations = OWNER_OF(timer, struct rations, gather_timer);
    while (!TAILQ_EMPTY(&rations->gathering))
        ration_end_gathering(TAILQ_FIRST(&rations->gathering));
}

void ration_count_read(struct connection *connection, size_t bytes, bool was_all)
{
    struct rations *rations = &connection->worker->rations;
    struct ration *ration = &connection->ration;
    ration->burst_bytes += bytes;
    if (!was_all || ration->burst_bytes < BURST_BYTES || connection->state != CONNECTION_OPEN)
        return;
    ration->burst_bytes = 0;
    ration->gathering = true;
    if (TAILQ_EMPTY(&rations->gathering))
        uv_timer_start(&rations->gather_timer, on_gathered, GATHER_MS, 0);
    TAILQ_INSERT_TAIL(&rations->gathering, connection, ration.gathering_link);
    connection_update_reading(connection);
}

static void set_starved(struct connection *connection, bool starved)
{
    struct rations *rations = &connection->worker->rations;
    if (connection->ration.starved == starved)
        return;
    connection->ration.starved = starved;
    if (starved)
        TAILQ_INSERT_TAIL(&rations->starved, connection, ration.starved_link);
    else
        TAILQ_REMOVE(&rations->starved, connection, ration.starved_link);
    connection_update_reading(connection);
}

void ration_hold_input(struct connection *connection, size_t bytes, bool is_new)
{
    struct rations *rations = &connection->worker->rations;
    struct ration *ration = &connection->ration;
    size_t before = ration->input_bytes;
    set_held(connection, false);
    if (before == 0 || bytes == 0 || is_new) {
        if (before > 0)
            TAILQ_REMOVE(&rations->holding_input, connection, ration.input_link);
        if (bytes > 0)
            TAILQ_INSERT_TAIL(&rations->holding_input, connection, ration.input_link);
        ration->stalled_ticks = 0;
    }
    rations->input_bytes += bytes - before;
    ration->input_bytes = bytes;

    set_starved(connection, bytes > before && must_wait(connection));
    if (!TAILQ_EMPTY(&rations->holding_input))
        set_starved(TAILQ_FIRST(&rations->holding_input), false);
    /* Starved connections resume one at a time, as each will want more memory. The next tick
     * resumes the rest. */
    if (rations->input_bytes <= MAX_INPUT_BYTES && !TAILQ_EMPTY(&rations->starved))
        set_starved(TAILQ_FIRST(&rations->starved), false);
}

void ration_hold_output(struct connection *connection, size_t bytes)
{
    struct rations *rations = &connection->worker->rations;
    size_t before = connection->ration.output_bytes;
    if (before > 0 && bytes == 0)
        TAILQ_REMOVE(&rations->holding_output, connection, ration.output_link);
    else if (before == 0 && bytes > 0)
        TAILQ_INSERT_TAIL(&rations->holding_output, connection, ration.output_link);
    rations->output_bytes += bytes - before;
    connection->ration.output_bytes = bytes;
}

void rations_bound_output(struct worker *worker)
{
    while (worker->rations.output_bytes > MAX_OUTPUT_BYTES) {
        struct connection *oldest = TAILQ_FIRST(&worker->rations.holding_output);
        struct error error;
        error_format(&error, REASON(OVERLOADED),
                     "unread replies fill the %u MiB that a worker keeps for them, and this "
                     "connection's are the oldest",
                     MAX_OUTPUT_BYTES >> 20);
        refusals_add(&worker->service->refusals, &error, oldest->peer);
        connection_close(oldest);
    }
}

static void refuse_stalled(struct rations *rations)
{
    struct connection *next = TAILQ_FIRST(&rations->holding_input);
    while (next && rations->input_bytes > MAX_INPUT_BYTES) {
        struct connection *connection = next;
        next = TAILQ_NEXT(connection, ration.input_link);
        if (connection->ration.starved || ++connection->ration.stalled_ticks < MAX_STALLED_TICKS)
            continue;
        struct error error;
        error_format(&error, REASON(OVERLOADED),
                     "unfinished input fills the %u MiB that a worker keeps for it, and this "
                     "connection has left its own unfinished for 5 s",
                     MAX_INPUT_BYTES >> 20);
        connection_refuse(connection, &error);
    }
}

/* Connections that never say a word must not lock everyone else out. */
static void refuse_silent(struct worker *worker)
{
    struct connection *connection;
    TAILQ_FOREACH (connection, &worker->connections, link) {
        if (connection->ration.has_spoken || connection->state != CONNECTION_OPEN ||
            ++connection->ration.silent_ticks < MAX_SILENT_TICKS)
            continue;
        struct error error;
        error_format(
            &error, REASON(CONNECTION_LIMIT),
            "this node is at its --max-connections, and this connection has sent nothing%s",
            connection->doubted ? " that admits it" : "");
        connection_refuse(connection, &error);
    }
}

void rations_tick(struct worker *worker)
{
    struct rations *rations = &worker->rations;
    refuse_stalled(rations);
    if (!TAILQ_EMPTY(&rations->holding_input)) /* an older one may have been held */
        set_starved(TAILQ_FIRST(&rations->holding_input), false);
    while (rations->input_bytes <= MAX_INPUT_BYTES && !TAILQ_EMPTY(&rations->starved))
        set_starved(TAILQ_FIRST(&rations->starved), false);
    if (worker->service->connections >= worker->service->max_connections)
        refuse_silent(worker);
}
