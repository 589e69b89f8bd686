#include "client/lib/ask.h"

#include "client/lib/clock.h"
#include "client/lib/handle.h"
#include "client/lib/race.h"

/* A node may have a reason to be quiet: a fresh query waits for a round, and a watch for news.
 * After this long, a second connection finds out whether the node is still there. */
#define QUIET_MS 1500

struct asking {
    welford *handle;
    struct connection *connection;
    const Welford__Request *question;
    int timeout_ms;
    int64_t end_ms;
    ask_page_fn *on_page;
    void *context;
    bool answered; /* a page has come, so the question cannot move to another server */
    bool sent;
    int64_t check_ms; /* when to check on the server, if it has said nothing */
};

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

static int64_t next_deadline_ms(const struct asking *asking)
{
    return earlier(deadline_after(clock_now_ms(), asking->timeout_ms), asking->end_ms);
}

/* A delete cannot move to another server, and neither can the rest of an answer. A watch is broken
 * off, for its caller to ask again. */
static void plan_check(struct asking *asking)
{
    bool can_move = asking->handle->servers.count > 1 && !is_delete(asking->question) &&
                    (!asking->answered || is_watch(asking->question));
    asking->check_ms = can_move ? clock_now_ms() + QUIET_MS : NEVER;
}

static size_t index_of(const welford *handle, const struct server *server)
{
    return (size_t)(server - handle->servers.list);
}

/* Fails the connection if its server does not welcome a second one, and another server does. That
 * server is then the next to be asked. */
static enum io check_on_server(struct asking *asking, int64_t deadline_ms)
{
    welford *handle = asking->handle;
    struct connection *connection = asking->connection, second;
    enum io io = race_run(&handle->servers, index_of(handle, connection->server), connection,
                          deadline_ms, &second);
    connection_close(&second);
    plan_check(asking);
    if (io != IO_DONE || second.server == connection->server)
        return IO_AGAIN;
    handle->question_server = index_of(handle, second.server);
    return connection_fail(connection, REASON(FAILED), "the server has stopped answering");
}

static enum io wait_for_reply(struct asking *asking, int64_t deadline_ms)
{
    if (clock_now_ms() >= deadline_ms)
        return connection_time_out(asking->connection);
    if (clock_now_ms() >= asking->check_ms)
        return check_on_server(asking, deadline_ms);
    struct pollfd watch;
    int64_t wake_ms = earlier(deadline_ms, asking->check_ms);
    connection_watch(asking->connection, false, &watch, &wake_ms);
    socket_sleep(&watch, 1, wake_ms);
    return IO_AGAIN;
}

static bool converse(struct asking *asking, int64_t deadline_ms)
{
    struct connection *connection = asking->connection;
    enum io io = connection_queue(connection, asking->question);
    asking->sent |= io != IO_FAILED;
    plan_check(asking);
    while (io != IO_FAILED) {
        Welford__Reply *page;
        io = connection_send(connection);
        if (io != IO_FAILED)
            io = connection_receive(connection, &page);
        if (io == IO_AGAIN)
            io = wait_for_reply(asking, deadline_ms);
        if (io != IO_DONE)
            continue;
        asking->answered = true;
        bool more = has_more(asking->question, page);
        bool wanted = asking->on_page(page, asking->context);
        welford__reply__free_unpacked(page, NULL);
        if (more && !wanted)
            connection_close(connection);
        if (!more || !wanted)
            return true;
        deadline_ms = next_deadline_ms(asking);
        plan_check(asking);
        if (clock_now_ms() >= asking->end_ms) /* a steady flow of pages must not postpone the end */
            io = connection_time_out(connection);
    }
    return false;
}

/* Closes the connection after a failure. Returns whether another attempt could do better. */
static bool give_up_connection(struct asking *asking)
{
    struct connection *connection = asking->connection;
    bool question_refused =
        connection->state == CONNECTION_OPEN && connection->failure == WELFORD_REFUSED;
    connection_close(connection);
    if (asking->sent && is_delete(asking->question) && !question_refused) {
        error_prefix(&connection->error, "the delete may or may not have taken effect");
        connection->failure = WELFORD_IN_DOUBT;
        return false;
    }
    return !asking->answered && !question_refused && connection->failure != WELFORD_NO_MEMORY;
}

static welford_status fail_as_connection(welford *handle)
{
    handle->error = handle->questions.error;
    return handle->questions.failure;
}

welford_status ask_until(welford *handle, const Welford__Request *question, int timeout_ms,
                         int64_t end_ms, ask_page_fn *on_page, void *context)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (frame_size(&question->base) > FRAME_MAX_BYTES)
        return handle_fail(handle, WELFORD_INVALID, REASON(FRAME_TOO_LARGE),
                           "the question is larger than the limit of 4 MiB");
    struct connection *connection = &handle->questions;
    struct asking asking = {handle, connection, question,          timeout_ms,
                            end_ms, on_page,    .context = context};
    int64_t deadline_ms = next_deadline_ms(&asking);
    size_t count = handle->servers.count;

    /* A delete gets a new connection. The old one may have ended unnoticed, and a delete sent on it
     * would be in doubt for no reason. */
    if (is_delete(question))
        connection_close(connection);
    /* The last question's connection may have ended since, which is not held against its server. */
    if (connection->state == CONNECTION_OPEN) {
        if (converse(&asking, deadline_ms))
            return WELFORD_OK;
        if (!give_up_connection(&asking) || clock_now_ms() >= deadline_ms)
            return fail_as_connection(handle);
    }

    for (size_t left = count; left > 0; left--) {
        if (race_run(&handle->servers, handle->question_server, NULL, deadline_ms, connection) !=
            IO_DONE)
            break;
        size_t asked = handle->question_server = index_of(handle, connection->server);
        if (converse(&asking, deadline_ms))
            return WELFORD_OK;
        if (!give_up_connection(&asking))
            break;
        if (handle->question_server == asked)
            handle->question_server = (asked + 1) % count;
        if (clock_now_ms() >= deadline_ms)
            break;
    }
    return fail_as_connection(handle);
}

welford_status ask(welford *handle, const Welford__Request *question, int timeout_ms,
                   ask_page_fn *on_page, void *context)
{
    return ask_until(handle, question, timeout_ms, NEVER, on_page, context);
}

static bool take_done(const Welford__Reply *reply, void *context)
{
    Welford__Done *done = context;
    if (reply->body_case == WELFORD__REPLY__BODY_DONE) {
        welford__done__init(done);
        done->epoch = reply->done->epoch;
        done->count = reply->done->count;
        done->reaches_archive = reply->done->reaches_archive;
    }
    return false;
}

welford_status ask_done(welford *handle, const Welford__Request *question, int timeout_ms,
                        Welford__Done *done)
{
    *done = (Welford__Done){0};
    welford_status status = ask(handle, question, timeout_ms, take_done, done);
    if (status == WELFORD_OK && !done->base.descriptor)
        return handle_fail(handle, WELFORD_REFUSED, REASON(WRONG_PROTOCOL),
                           "the node's reply does not fit the question");
    return status;
}

const struct error *ask_error(const welford *handle)
{
    return &handle->error;
}
