#include "client/lib/asking.h"

#include "client/lib/clock.h"
#include "client/lib/handle.h"

/* A node may have a reason to be quiet: a fresh query waits for a round, and a watch for news.
 * After this long, a second connection finds out whether the node is still there. */
#define QUIET_MS 1500

static bool is_watch(const Welford__Request *question)
{
    return question->body_case == WELFORD__REQUEST__BODY_QUERY && question->query->watch;
}

static bool is_delete(const Welford__Request *question)
{
    return question->body_case == WELFORD__REQUEST__BODY_REMOVE;
}

static bool has_more(const Welford__Request *question, const Welford__Reply *page)
{
    if (page->body_case == WELFORD__REPLY__BODY_BACKUP)
        return page->backup->more;
    return page->body_case == WELFORD__REPLY__BODY_ANSWER &&
           (page->answer->more || is_watch(question));
}

static void renew_deadline(struct asking *asking)
{
    asking->deadline_ms =
        earlier(deadline_after(clock_now_ms(), asking->timeout_ms), asking->end_ms);
}

/* A delete cannot move to another server, and neither can the rest of an answer. A watch is broken
 * off, for its caller to ask again. */
static void plan_check(struct asking *asking)
{
    bool can_move = asking->handle->servers.count > 1 && !is_delete(asking->question) &&
                    (!asking->has_page || is_watch(asking->question));
    race_end(&asking->race);
    asking->check_ms = can_move ? clock_now_ms() + QUIET_MS : NEVER;
}

static size_t index_of(const welford *handle, const struct server *server)
{
    return (size_t)(server - handle->servers.list);
}

/* Fails the connection if its server does not welcome a second one, and another server does. That
 * server is then the next to be asked. */
static enum io check_on_server(struct asking *asking)
{
    welford *handle = asking->handle;
    struct connection *connection = asking->connection, second;
    if (!race_is_running(&asking->race))
        race_start(&asking->race, &handle->servers, index_of(handle, connection->server),
                   asking->deadline_ms);
    enum io io = race_step(&asking->race, &second);
    if (io == IO_AGAIN)
        return io;
    connection_close(&second);
    plan_check(asking);
    if (io != IO_DONE || second.server == connection->server)
        return IO_AGAIN;
    handle->question_server = index_of(handle, second.server);
    return connection_fail(connection, REASON(FAILED), "the server has stopped answering");
}

static void find_server(struct asking *asking)
{
    welford *handle = asking->handle;
    asking->state = ASKING_CONNECTING;
    asking->is_reused = false;
    asking->races_left--;
    race_start(&asking->race, &handle->servers, handle->question_server, asking->deadline_ms);
}

/* Closes the connection after a failure. Returns whether another attempt could do better. */
static bool give_up_connection(struct asking *asking)
{
    struct connection *connection = asking->connection;
    bool question_refused =
        connection->state == CONNECTION_OPEN && connection->failure == WELFORD_REFUSED;
    race_end(&asking->race);
    connection_close(connection);
    if (asking->sent && is_delete(asking->question) && !question_refused) {
        error_prefix(&connection->error, "the delete may or may not have taken effect");
        connection->failure = WELFORD_IN_DOUBT;
        return false;
    }
    return !asking->has_page && !question_refused && connection->failure != WELFORD_NO_MEMORY;
}

static void move_on(struct asking *asking)
{
    welford *handle = asking->handle;
    asking->state = ASKING_FAILED;
    if (!give_up_connection(asking))
        return;
    /* The last question's connection may have ended since, which is not held against its server. */
    size_t asked = index_of(handle, asking->connection->server);
    if (!asking->is_reused && handle->question_server == asked)
        handle->question_server = (asked + 1) % handle->servers.count;
    if (asking->races_left > 0 && clock_now_ms() < asking->deadline_ms)
        find_server(asking);
}

static void send_question(struct asking *asking)
{
    asking->state = ASKING_WAITING;
    plan_check(asking);
    if (connection_queue(asking->connection, asking->question) == IO_FAILED)
        move_on(asking);
    else
        asking->sent = true;
}

static enum io connect_to_any(struct asking *asking)
{
    enum io io = race_step(&asking->race, asking->connection);
    if (io == IO_FAILED)
        asking->state = ASKING_FAILED;
    if (io == IO_DONE) {
        asking->handle->question_server = index_of(asking->handle, asking->connection->server);
        send_question(asking);
    }
    return io;
}

static enum io receive(struct asking *asking, Welford__Reply **page)
{
    struct connection *connection = asking->connection;
    /* A steady flow of pages must not postpone the end. */
    if (asking->has_page && clock_now_ms() >= asking->end_ms)
        return connection_time_out(connection);
    enum io io = connection_send(connection);
    if (io != IO_FAILED)
        io = connection_receive(connection, page);
    if (io != IO_AGAIN)
        return io;
    /* The time that the caller took over a page is not the node's. */
    if (asking->deadline_ms == 0)
        renew_deadline(asking);
    if (clock_now_ms() >= asking->deadline_ms)
        return connection_time_out(connection);
    return clock_now_ms() >= asking->check_ms ? check_on_server(asking) : IO_AGAIN;
}

/* Does what needs no waiting. */
static enum io step(struct asking *asking, Welford__Reply **page)
{
    while (asking->state != ASKING_FAILED) {
        if (asking->state == ASKING_CONNECTING) {
            if (connect_to_any(asking) == IO_AGAIN)
                return IO_AGAIN;
            continue;
        }
        enum io io = receive(asking, page);
        if (io != IO_FAILED)
            return io;
        move_on(asking);
    }
    return IO_FAILED;
}

static void sleep_until(struct asking *asking, int64_t until_ms)
{
    if (asking->state == ASKING_CONNECTING) {
        race_sleep(&asking->race, NULL, until_ms);
    } else if (race_is_running(&asking->race)) {
        if (race_sleep(&asking->race, asking->connection, until_ms))
            plan_check(asking);
    } else {
        struct pollfd watch;
        int64_t wake_ms = earlier(until_ms, earlier(asking->deadline_ms, asking->check_ms));
        connection_watch(asking->connection, false, &watch, &wake_ms);
        socket_sleep(&watch, 1, wake_ms);
    }
}

bool asking_check_size(const Welford__Request *question, struct error *error)
{
    return frame_size(&question->base) <= FRAME_MAX_BYTES ||
           error_set(error, REASON(FRAME_TOO_LARGE),
                     "the question is larger than the limit of 4 MiB");
}

void asking_start(struct asking *asking, welford *handle, struct connection *connection,
                  const Welford__Request *question, int timeout_ms, int64_t end_ms)
{
    /* A delete gets a new connection. The old one may have ended unnoticed, and a delete sent on it
     * would be in doubt for no reason. */
    if (is_delete(question))
        connection_close(connection);
    *asking = (struct asking){.handle = handle,
                              .connection = connection,
                              .question = question,
                              .timeout_ms = timeout_ms,
                              .end_ms = end_ms,
                              .races_left = handle->servers.count,
                              .is_reused = connection->state == CONNECTION_OPEN};
    renew_deadline(asking);
    if (asking->is_reused)
        send_question(asking);
    else
        find_server(asking);
}

enum io asking_next(struct asking *asking, int64_t until_ms, Welford__Reply **page)
{
    enum io io;
    while ((io = step(asking, page)) == IO_AGAIN && clock_now_ms() < until_ms)
        sleep_until(asking, until_ms);
    if (io == IO_DONE) {
        asking->has_page = true;
        asking->deadline_ms = 0;
        plan_check(asking);
        if (!has_more(asking->question, *page))
            asking->state = ASKING_ANSWERED;
    }
    return io;
}

void asking_end(struct asking *asking)
{
    race_end(&asking->race);
    if (asking->state != ASKING_ANSWERED)
        connection_close(asking->connection);
}
