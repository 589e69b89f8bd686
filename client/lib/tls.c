#include "client/lib/tls.h"

#include <arpa/inet.h>
#include <errno.h>
#include <gnutls/x509.h>
#include <stdlib.h>

#define OUTPUT_BYTES (128u << 10)
#define RECORD_MAX_BYTES (20u << 10) /* with its overhead, and a change of keys before it */

/* GnuTLS writes into `output` and never has to wait. Left to itself, it would take bytes that it
 * reports as unsent, and the caller could then put another frame before them. */
struct tls {
    gnutls_session_t session;
    gnutls_typed_vdata_st wanted[2];
    const char *host;
    int fd;
    bool has_received, established, broken;
    struct error cause; /* if broken */
    size_t sent, written;
    uint8_t output[OUTPUT_BYTES];
};

static ssize_t push(gnutls_transport_ptr_t context, const void *data, size_t size)
{
    struct tls *tls = context;
    if (size > OUTPUT_BYTES - tls->written) {
        errno = ENOBUFS;
        return -1;
    }
    memcpy(tls->output + tls->written, data, size);
    tls->written += size;
    return (ssize_t)size;
}

static ssize_t pull(gnutls_transport_ptr_t context, void *into, size_t capacity)
{
    struct tls *tls = context;
    size_t size = 0;
    uint8_t *bytes = into;
    enum io io = socket_receive(tls->fd, bytes, capacity, &size, &tls->cause);
    if (io == IO_DONE && !tls->has_received && *bytes != TLS_HANDSHAKE_BYTE &&
        *bytes != TLS_ALERT_BYTE) {
        error_format(&tls->cause, REASON(TLS_FAILED),
                     "the server does not speak TLS on this port: it answered in plain text");
        io = IO_FAILED;
    }
    if (io == IO_FAILED && size == 0 && !tls->has_received)
        error_prefix(&tls->cause, "no reply to the handshake, so this port may not speak TLS");
    tls->has_received |= io == IO_DONE;
    tls->broken |= io == IO_FAILED;
    errno = io == IO_AGAIN ? EAGAIN : EIO;
    return io == IO_DONE ? (ssize_t)size : -1;
}

static bool is_ip_address(const char *host)
{
    return strchr(host, ':') || inet_pton(AF_INET, host, &(struct in_addr){0}) == 1;
}

struct tls *tls_open(int fd, const struct server *server)
{
    struct tls *tls = calloc(1, sizeof *tls);
    if (!tls || gnutls_init(&tls->session, GNUTLS_CLIENT | GNUTLS_NONBLOCK) < 0) {
        free(tls);
        return NULL;
    }
    const char *host = tls->host = server->address.host;
    gnutls_session_t session = tls->session;
    if (gnutls_priority_set_direct(session, TLS_PRIORITIES, NULL) < 0 ||
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, server->credentials->trust) < 0 ||
        (!is_ip_address(host) && gnutls_server_name_set(session, GNUTLS_NAME_DNS, host,
                                                        strlen(host)) == GNUTLS_E_MEMORY_ERROR)) {
        tls_free(tls);
        return NULL;
    }
    tls->fd = fd;
    tls->wanted[0] = (gnutls_typed_vdata_st){GNUTLS_DT_DNS_HOSTNAME, (unsigned char *)host, 0};
    tls->wanted[1] = (gnutls_typed_vdata_st){GNUTLS_DT_KEY_PURPOSE_OID,
                                             (unsigned char *)GNUTLS_KP_TLS_WWW_SERVER, 0};
    gnutls_session_set_verify_cert2(session, tls->wanted, 2, 0);
    gnutls_handshake_set_timeout(session, 0); /* the caller has the deadlines */
    gnutls_transport_set_ptr(session, tls);
    gnutls_transport_set_pull_function(session, pull);
    gnutls_transport_set_push_function(session, push);
    return tls;
}

void tls_free(struct tls *tls)
{
    if (tls)
        gnutls_deinit(tls->session);
    free(tls);
}

static enum io flush(struct tls *tls, struct error *error)
{
    enum io io = socket_send(tls->fd, tls->output, tls->written, &tls->sent, error);
    if (io == IO_DONE)
        tls->sent = tls->written = 0;
    return io;
}

static void explain_certificate(const struct tls *tls, struct error *error)
{
    unsigned status = gnutls_session_get_verify_cert_status(tls->session);
    const char *fault = "is not trusted: its signature, chain or purpose is not valid";
    if (status & GNUTLS_CERT_SIGNER_NOT_FOUND)
        fault = "is not trusted: its issuer is unknown. Give the authority's certificate with "
                "--tls-ca or WELFORD_TLS_CA";
    else if (status & GNUTLS_CERT_EXPIRED)
        fault = "has expired";
    else if (status & GNUTLS_CERT_NOT_ACTIVATED)
        fault = "is not valid yet: check the clocks";
    if (status == (GNUTLS_CERT_INVALID | GNUTLS_CERT_UNEXPECTED_OWNER))
        error_format(error, REASON(TLS_FAILED), "the server's certificate is not for the name %s",
                     tls->host);
    else
        error_format(error, REASON(TLS_FAILED), "the server's certificate %s", fault);
}

static enum io fail(struct tls *tls, int code, struct error *error)
{
    if (tls->broken) {
        *error = tls->cause;
        return IO_FAILED;
    }
    const char *alert = gnutls_alert_get_name(gnutls_alert_get(tls->session));
    if (code == GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR)
        explain_certificate(tls, error);
    else
        error_format(
            error, tls->established ? REASON(FAILED) : REASON(TLS_FAILED), "TLS failed: %s",
            code == GNUTLS_E_FATAL_ALERT_RECEIVED && alert ? alert : gnutls_strerror(code));
    tls->broken = true;
    tls->cause = *error;
    if (!tls->established) { /* so that the node's log has the cause too */
        gnutls_alert_send_appropriate(tls->session, code);
        flush(tls, &(struct error){0});
    }
    return IO_FAILED;
}

static enum io shake_hands(struct tls *tls, struct error *error)
{
    if (tls->established)
        return IO_DONE;
    int code = gnutls_handshake(tls->session);
    if (code < 0 && gnutls_error_is_fatal(code))
        return fail(tls, code, error);
    tls->established = code == 0;
    if (flush(tls, error) == IO_FAILED)
        return IO_FAILED;
    return tls->established ? IO_DONE : IO_AGAIN;
}

enum io tls_send(struct tls *tls, const uint8_t *data, size_t size, size_t *done,
                 struct error *error)
{
    enum io io = shake_hands(tls, error);
    while (io == IO_DONE && (io = flush(tls, error)) == IO_DONE && *done < size) {
        while (*done < size && tls->written + RECORD_MAX_BYTES <= OUTPUT_BYTES) {
            ssize_t taken = gnutls_record_send(tls->session, data + *done, size - *done);
            if (taken < 0)
                return fail(tls, (int)taken, error);
            *done += (size_t)taken;
        }
    }
    return io;
}

enum io tls_receive(struct tls *tls, uint8_t *data, size_t size, size_t *done, struct error *error)
{
    enum io io = shake_hands(tls, error);
    if (io != IO_DONE)
        return io;
    ssize_t received = gnutls_record_recv(tls->session, data + *done, size - *done);
    if (received < 0)
        return gnutls_error_is_fatal((int)received) ? fail(tls, (int)received, error) : IO_AGAIN;
    if (received == 0) {
        error_format(error, REASON(FAILED), "the server closed the connection");
        return IO_FAILED;
    }
    *done += (size_t)received;
    return IO_DONE;
}

bool tls_is_established(const struct tls *tls)
{
    return tls->established;
}

bool tls_has_output(const struct tls *tls)
{
    return tls->sent < tls->written;
}

bool tls_has_input(const struct tls *tls)
{
    return gnutls_record_check_pending(tls->session) > 0;
}
