#include "daemon/server/tls.h"

#include "daemon/base/log.h"

enum tls_stage {
    TLS_AWAITING_HELLO,
    TLS_SHAKING_HANDS,
    TLS_ESTABLISHED,
    TLS_PLAIN, /* the client does not speak it, and is being told so */
    TLS_FAILED,
};

struct tls {
    struct connection *connection;
    gnutls_session_t session;
    struct identity *identity;
    enum tls_stage stage;
    struct text input; /* what GnuTLS has yet to read; set only during tls_received */
    VEC(char) early;   /* a refusal that came before the handshake's end */
    bool finished;
};

static ssize_t pull(gnutls_transport_ptr_t context, void *into, size_t capacity)
{
    return text_read(&((struct tls *)context)->input, into, capacity);
}

static ssize_t push(gnutls_transport_ptr_t context, const void *data, size_t size)
{
    connection_transmit(((struct tls *)context)->connection, data, size);
    return (ssize_t)size;
}

struct tls *tls_open(struct connection *connection)
{
    struct tls *tls = must_zalloc(sizeof *tls);
    const struct identity *identity = tls->identity =
        identity_hold(connection->worker->in_force.identity);
    tls->connection = connection;
    if (gnutls_init(&tls->session, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS) < 0 ||
        gnutls_priority_set(tls->session, identity->priorities) < 0 ||
        gnutls_credentials_set(tls->session, GNUTLS_CRD_CERTIFICATE, identity->credentials) < 0)
        log_fatal("out of memory for a TLS session");
    gnutls_handshake_set_timeout(tls->session, 0); /* the connection has the deadline */
    gnutls_transport_set_ptr(tls->session, tls);
    gnutls_transport_set_pull_function(tls->session, pull);
    gnutls_transport_set_push_function(tls->session, push);
    return tls;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    gnutls_deinit(tls->session);
    identity_release(tls->identity);
    vec_free(&tls->early);
    free(tls);
}

void tls_write(struct tls *tls, const void *data, size_t size)
{
    if (tls->stage < TLS_ESTABLISHED)
        vec_append(&tls->early, (const char *)data, size);
    else if (tls->stage == TLS_PLAIN)
        connection_transmit(tls->connection, data, size);
    for (size_t done = 0; tls->stage == TLS_ESTABLISHED && done < size;) {
        ssize_t sent = gnutls_record_send(tls->session, (const char *)data + done, size - done);
        if (sent < 0) {
            tls->stage = TLS_FAILED;
            connection_close(tls->connection);
        } else {
            done += (size_t)sent;
        }
    }
}

void tls_finish(struct tls *tls)
{
    tls->finished = true;
    if (tls->stage == TLS_ESTABLISHED)
        gnutls_bye(tls->session, GNUTLS_SHUT_WR);
    if (tls->stage >= TLS_ESTABLISHED)
        connection_end_output(tls->connection);
}

/* Ends the wait for the handshake, and does the writes and the finish that waited for it. */
static void settle(struct tls *tls, enum tls_stage stage)
{
    bool was_waiting = tls->stage < TLS_ESTABLISHED;
    tls->stage = stage;
    if (tls->early.count > 0)
        tls_write(tls, tls->early.at, tls->early.count);
    vec_free(&tls->early);
    if (was_waiting && tls->finished)
        tls_finish(tls);
}

static void refuse_plain(struct tls *tls)
{
    settle(tls, TLS_PLAIN);
    tls->connection->hooks->refuse_plain(tls->connection, tls->input);
}

static void fail(struct tls *tls, int code)
{
    struct error error;
    const char *alert = gnutls_alert_get_name(gnutls_alert_get(tls->session));
    if (code == GNUTLS_E_FATAL_ALERT_RECEIVED && alert)
        error_format(&error, REASON(TLS_FAILED), "the client ended TLS: %s", alert);
    else
        error_format(&error, REASON(TLS_FAILED), "TLS failed: %s", gnutls_strerror(code));
    gnutls_alert_send_appropriate(tls->session, code);
    settle(tls, TLS_FAILED);
    connection_refuse(tls->connection, &error);
}

/* GnuTLS also says "again" after a message of its own, with input left. */
static bool should_go_on(struct tls *tls, int code)
{
    if (code == GNUTLS_E_AGAIN || code == GNUTLS_E_WARNING_ALERT_RECEIVED)
        return tls->input.size > 0;
    fail(tls, code);
    return false;
}

static void shake_hands(struct tls *tls)
{
    int code;
    tls->stage = TLS_SHAKING_HANDS;
    while ((code = gnutls_handshake(tls->session)) < 0)
        if (!should_go_on(tls, code))
            return;
    settle(tls, TLS_ESTABLISHED);
}

/* Fills the protocol's space before handing it on, as a plain read would, because the rations judge
 * a connection by what each read leaves unfinished. */
static void decrypt(struct tls *tls)
{
    struct connection *connection = tls->connection;
    while (connection->state == CONNECTION_OPEN) {
        uv_buf_t space = connection_space(connection);
        size_t filled = 0;
        ssize_t size;
        do {
            size = gnutls_record_recv(tls->session, space.base + filled, space.len - filled);
            filled += size > 0 ? (size_t)size : 0;
        } while (size > 0 && filled < space.len);
        if (filled > 0)
            connection->hooks->bytes(connection, (struct text){space.base, filled});
        if (size == 0 && connection->state == CONNECTION_OPEN)
            connection_end_input(connection);
        else if (size < 0 && !should_go_on(tls, (int)size))
            return;
    }
}

void tls_received(struct tls *tls, struct text bytes)
{
    tls->input = bytes;
    if (tls->stage == TLS_AWAITING_HELLO && bytes.data[0] != TLS_HANDSHAKE_BYTE)
        refuse_plain(tls);
    else if (tls->stage < TLS_ESTABLISHED)
        shake_hands(tls);
    if (tls->stage == TLS_ESTABLISHED)
        decrypt(tls);
    tls->input = (struct text){0};
}
