#include "client/lib/ask.h"

#include "client/lib/clock.h"
#include "client/lib/handle.h"

struct asking {
    struct connection *connection;
    const Welford__Request *question;
    int timeout_ms;
    int64_t end_ms;
    ask_page_fn *on_page;
    void *context;
    bool answered; /* a page has come, so the question cannot move to another server */
    bool sent;
};

static bool is_watch(const Welford__Request *question)
{
    return question->body_case == WELFORD__REQUEST__BODY_QUERY && question->query->watch;
}

static bool is_delete(const Welford__Request *question)
{
    return question->body_case == WELFORD__REQUEST__BODY_REMOVE;
}

static int64_t next_deadline_ms(const struct asking *asking)
{
    return earlier(deadline_after(clock_now_ms(), asking->timeout_ms), asking->end_ms);
}

static enum io sleep_or_fail(struct connection *connection, int64_t deadline_ms)
{
    if (clock_now_ms() < deadline_ms) {
        connection_sleep(connection, false, deadline_ms);
        return IO_AGAIN;
    }
    connection_fail(connection, REASON(TIMED_OUT), "no answer in time");
    connection->failure = WELFORD_TIMED_OUT;
    return IO_FAILED;
}

static bool open_connection(welford *handle, int64_t deadline_ms)
{
    struct connection *connection = &handle->questions;
    struct server *server = &handle->servers.list[handle->question_server];
    Welford__Hello hello = WELFORD__HELLO__INIT;
    Welford__Reply *reply;
    server_refresh(server);
    enum io io = connection_start(connection, server, handle->servers.cluster, &hello);
    while (io != IO_FAILED) {
        io = connection_greet(connection, &reply);
        if (io == IO_DONE) {
            welford__reply__free_unpacked(reply, NULL);
            return true;
        }
        if (io == IO_AGAIN)
            io = sleep_or_fail(connection, deadline_ms);
    }
    return false;
}

static bool converse(struct asking *asking, int64_t deadline_ms)
{
    struct connection *connection = asking->connection;
    enum io io = connection_queue(connection, asking->question);
    asking->sent |= io != IO_FAILED;
    while (io != IO_FAILED) {
        Welford__Reply *page;
        io = connection_send(connection);
        if (io != IO_FAILED)
            io = connection_receive(connection, &page);
        if (io == IO_AGAIN)
            io = sleep_or_fail(connection, deadline_ms);
        if (io != IO_DONE)
            continue;
        asking->answered = true;
        bool more = page->body_case == WELFORD__REPLY__BODY_ANSWER &&
                    (page->answer->more || is_watch(asking->question));
        bool wanted = asking->on_page(page, asking->context);
        welford__reply__free_unpacked(page, NULL);
        if (more && !wanted)
            connection_close(connection);
        if (!more || !wanted)
            return true;
        deadline_ms = next_deadline_ms(asking);
        if (clock_now_ms() >= asking->end_ms) /* a steady flow of pages must not postpone the end */
            io = sleep_or_fail(connection, deadline_ms);
    }
    return false;
}

/* Returns the deadline for one server: its share of the time that remains, so that a silent server
 * leaves time to try the others. */
static int64_t share_ms(int64_t deadline_ms, size_t servers_left)
{
    int64_t now_ms = clock_now_ms();
    if (servers_left == 1)
        return deadline_ms;
    return now_ms + earlier((deadline_ms - now_ms) / (int64_t)servers_left, WELCOME_TIMEOUT_MS);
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
    struct asking asking = {connection, question, timeout_ms, end_ms, on_page, .context = context};
    int64_t deadline_ms = next_deadline_ms(&asking);
    size_t count = handle->servers.count;

    /* A delete gets a new connection. The old one may have ended unnoticed, and a delete sent on it
     * would be in doubt for no reason. */
    if (is_delete(question))
        connection_close(connection);
    /* The last question's connection may have ended since, which is not held against its server. */
    if (connection->state == CONNECTION_OPEN) {
        if (converse(&asking, share_ms(deadline_ms, count)))
            return WELFORD_OK;
        if (!give_up_connection(&asking) || clock_now_ms() >= deadline_ms)
            return fail_as_connection(handle);
        if (connection->failure == WELFORD_TIMED_OUT)
            handle->question_server = (handle->question_server + 1) % count;
    }

    welford_status status = WELFORD_OK;
    for (size_t left = count; left > 0; left--) {
        if (open_connection(handle, share_ms(deadline_ms, left)) && converse(&asking, deadline_ms))
            return WELFORD_OK;
        if (!give_up_connection(&asking))
            return fail_as_connection(handle);
        if (status != WELFORD_REFUSED) /* a refusal says more than a later server's silence */
            status = fail_as_connection(handle);
        handle->question_server = (handle->question_server + 1) % count;
        if (clock_now_ms() >= deadline_ms)
            break;
    }
    return status;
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
