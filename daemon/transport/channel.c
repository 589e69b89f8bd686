#include "daemon/transport/channel.h"

#include <arpa/inet.h>
#include <gnutls/crypto.h>
#include <stdio.h>

#include "daemon/base/log.h"

#define PRIORITIES                                                                                 \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:-KX-ALL:+ECDHE-PSK:-CIPHER-ALL:+AES-128-GCM:"                   \
    "-GROUP-ALL:+GROUP-X25519:+GROUP-SECP256R1"
#define IDENTITY "welford"

#define RECORD_BYTES 16384
#define RECORD_OVERHEAD_BYTES 22
/* The most of a piece that one message carries. With TLS's overhead it fits a slot of the pool. */
#define MESSAGE_DATA_BYTES (POOL_SLOT_BYTES - 1024)

struct hello {
    char node[SEAT_NAME_SIZE];
    char fingerprint[TREE_KEY_FINGERPRINT_SIZE];
    uint8_t may_skip_tls;
};

/* In network byte order. */
struct head {
    uint32_t kind, size;
};

struct channel {
    enum channel_stage stage;
    int rank, peer;
    bool has_greeted;
    /* All that the session is bound to. The numbers are in network byte order. */
    struct {
        uint32_t parent_rank, child_rank, size;
        struct hello parent, child;
    } __attribute__((packed)) binding;
    struct hello *own, *other;      /* in the binding */
    uint8_t secret[TREE_KEY_BYTES]; /* the tree's, until the session's own replaces it */
    gnutls_session_t session;
    gnutls_psk_server_credentials_t as_server;
    gnutls_psk_client_credentials_t as_client;

    struct pieces queue;
    size_t queue_taken;
    size_t sent_bytes;     /* of the first piece that is not taken */
    struct piece *message; /* that GnuTLS is filling, or NULL */
    size_t message_room;
    VEC(char) overflow; /* what GnuTLS has written that no message has yet */

    struct text input; /* what GnuTLS has yet to read; set only during channel_take */
    struct head head;
    struct piece *piece;   /* being received; NULL while its head is */
    size_t received_bytes; /* of the one or the other */
};

static bool is_parent(const struct channel *channel)
{
    return channel->rank < channel->peer;
}

struct channel *channel_open(const struct credentials *credentials, int rank, int peer, int size)
{
    struct channel *channel = must_zalloc(sizeof *channel);
    channel->rank = rank;
    channel->peer = peer;
    bool parent = is_parent(channel);
    channel->binding.parent_rank = htonl((uint32_t)(parent ? rank : peer));
    channel->binding.child_rank = htonl((uint32_t)(parent ? peer : rank));
    channel->binding.size = htonl((uint32_t)size);
    channel->own = parent ? &channel->binding.parent : &channel->binding.child;
    channel->other = parent ? &channel->binding.child : &channel->binding.parent;

    const struct tree_key *key = &credentials->key;
    snprintf(channel->own->node, sizeof channel->own->node, "%s", credentials->node);
    memcpy(channel->own->fingerprint, key->fingerprint, sizeof key->fingerprint);
    channel->own->may_skip_tls = credentials->is_local && !*key->fingerprint;
    memcpy(channel->secret, key->secret, sizeof key->secret);
    return channel;
}

static void drop_backlog(struct channel *channel)
{
    vec_remove(&channel->queue, 0, channel->queue_taken);
    channel->queue_taken = 0;
    pieces_release(&channel->queue);
    vec_free(&channel->overflow);
}

void channel_close(struct channel *channel)
{
    if (channel->session)
        gnutls_deinit(channel->session);
    if (channel->as_server)
        gnutls_psk_free_server_credentials(channel->as_server);
    if (channel->as_client)
        gnutls_psk_free_client_credentials(channel->as_client);
    drop_backlog(channel);
    piece_release(channel->piece);
    explicit_bzero(channel->secret, sizeof channel->secret);
    free(channel);
}

enum channel_stage channel_stage(const struct channel *channel)
{
    return channel->stage;
}

/* ---- The session ---- */

static ssize_t pull(gnutls_transport_ptr_t context, void *into, size_t capacity)
{
    return text_read(&((struct channel *)context)->input, into, capacity);
}

/* A message has room for the records of its piece. The handshake, and the key updates that GnuTLS
 * makes by itself, overflow into a message of their own. */
static ssize_t push(gnutls_transport_ptr_t context, const void *data, size_t size)
{
    struct channel *channel = context;
    size_t fitting = size_min(size, channel->message_room);
    if (fitting > 0) {
        memcpy(channel->message->data + channel->message->size - channel->message_room, data,
               fitting);
        channel->message_room -= fitting;
    }
    if (size > fitting)
        vec_append(&channel->overflow, (const char *)data + fitting, size - fitting);
    return (ssize_t)size;
}

static int give_secret(gnutls_session_t session, const char *identity, gnutls_datum_t *key)
{
    (void)identity;
    const struct channel *channel = gnutls_transport_get_ptr(session);
    *key = (gnutls_datum_t){gnutls_malloc(sizeof channel->secret), sizeof channel->secret};
    if (!key->data)
        return -1;
    memcpy(key->data, channel->secret, sizeof channel->secret);
    return 0;
}

/* Only a lack of memory, or a system that forbids these ciphers, makes a local call fail. */
static void must(int code)
{
    if (code < 0)
        log_fatal("TLS between the nodes: %s", gnutls_strerror(code));
}

static void begin_session(struct channel *channel)
{
    uint8_t bound[TREE_KEY_BYTES];
    must(gnutls_hmac_fast(GNUTLS_MAC_SHA256, channel->secret, sizeof channel->secret,
                          &channel->binding, sizeof channel->binding, bound));
    memcpy(channel->secret, bound, sizeof bound);
    explicit_bzero(bound, sizeof bound);

    must(gnutls_init(&channel->session, (is_parent(channel) ? GNUTLS_SERVER : GNUTLS_CLIENT) |
                                            GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS));
    must(gnutls_priority_set_direct(channel->session, PRIORITIES, NULL));
    if (is_parent(channel)) {
        must(gnutls_psk_allocate_server_credentials(&channel->as_server));
        gnutls_psk_set_server_credentials_function(channel->as_server, give_secret);
        must(gnutls_credentials_set(channel->session, GNUTLS_CRD_PSK, channel->as_server));
    } else {
        gnutls_datum_t key = {channel->secret, sizeof channel->secret};
        must(gnutls_psk_allocate_client_credentials(&channel->as_client));
        must(gnutls_psk_set_client_credentials(channel->as_client, IDENTITY, &key,
                                               GNUTLS_PSK_KEY_RAW));
        must(gnutls_credentials_set(channel->session, GNUTLS_CRD_PSK, channel->as_client));
    }
    gnutls_handshake_set_timeout(channel->session, 0); /* the node has the stall timeout */
    gnutls_transport_set_ptr(channel->session, channel);
    gnutls_transport_set_pull_function(channel->session, pull);
    gnutls_transport_set_push_function(channel->session, push);
}

/* ---- Sending ---- */

void channel_send(struct channel *channel, struct piece *piece)
{
    if (channel->stage == CHANNEL_FAILED)
        piece_release(piece);
    else
        vec_push(&channel->queue, piece);
}

bool channel_has_backlog(const struct channel *channel)
{
    return !channel->has_greeted || channel->queue.count > 0 || channel->overflow.count > 0;
}

static struct piece *take_queued(struct channel *channel)
{
    struct piece *piece = channel->queue.at[channel->queue_taken++];
    if (2 * channel->queue_taken >= channel->queue.count) {
        vec_remove(&channel->queue, 0, channel->queue_taken);
        channel->queue_taken = 0;
    }
    return piece;
}

static size_t encrypted_size(size_t size)
{
    return size + (size + RECORD_BYTES - 1) / RECORD_BYTES * RECORD_OVERHEAD_BYTES;
}

static void write_records(struct channel *channel, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = gnutls_record_send(channel->session, (const char *)data + done, size - done);
        must((int)sent);
        done += (size_t)sent;
    }
}

static struct piece *encrypt_next(struct channel *channel, struct pool *pool)
{
    const struct piece *piece = channel->queue.at[channel->queue_taken];
    struct head head = {htonl(piece->kind), htonl((uint32_t)piece->size)};
    size_t of_head = channel->sent_bytes == 0 ? sizeof head : 0;
    size_t of_data = size_min(piece->size - channel->sent_bytes, MESSAGE_DATA_BYTES);
    channel->message_room = encrypted_size(of_head) + encrypted_size(of_data);
    struct piece *message = pool_piece_new(pool, PIECE_TLS, channel->message_room);
    channel->message = message;
    write_records(channel, &head, of_head);
    write_records(channel, piece->data + channel->sent_bytes, of_data);
    message->size -= channel->message_room;
    channel->message = NULL;
    channel->message_room = 0;
    if ((channel->sent_bytes += of_data) == piece->size) {
        piece_release(take_queued(channel));
        channel->sent_bytes = 0;
    }
    return message;
}

struct piece *channel_next_message(struct channel *channel, struct pool *pool)
{
    if (!channel->has_greeted) {
        channel->has_greeted = true;
        return piece_of_text(PIECE_HELLO,
                             (struct text){(char *)channel->own, sizeof *channel->own});
    }
    if (channel->overflow.count > 0) {
        struct text bytes = {channel->overflow.at, channel->overflow.count};
        channel->overflow.count = 0;
        return piece_of_text(PIECE_TLS, bytes);
    }
    if (channel->queue.count == 0 || channel->stage < CHANNEL_ENCRYPTED)
        return NULL;
    return channel->stage == CHANNEL_PLAIN ? take_queued(channel) : encrypt_next(channel, pool);
}

/* ---- Receiving ---- */

static bool refuse(const struct channel *channel, const char *what, struct error *error)
{
    const char *name = channel->other->node;
    return error_set(error, REASON(TLS_FAILED),
                     "%s cannot trust what came from rank %d (%s): %s; ending the job",
                     channel->own->node, channel->peer, *name ? name : "not yet joined", what);
}

static bool compare_keys(const struct channel *channel, struct error *error)
{
    const struct hello *parent = &channel->binding.parent, *child = &channel->binding.child;
    return strcmp(parent->fingerprint, child->fingerprint) == 0 ||
           error_set(error, REASON(TLS_FAILED),
                     "the tree keys differ: %s has %s, and %s has %s. Give every host the same "
                     "--tree-key",
                     parent->node, *parent->fingerprint ? parent->fingerprint : "none", child->node,
                     *child->fingerprint ? child->fingerprint : "none");
}

/* The hello's texts go to the log, and nothing vouches for them yet. */
static bool is_hello(const struct piece *message)
{
    const struct hello *hello = (const struct hello *)message->data;
    if (message->kind != PIECE_HELLO || message->size != sizeof *hello ||
        hello->node[sizeof hello->node - 1] || hello->fingerprint[sizeof hello->fingerprint - 1])
        return false;
    for (const char *at = hello->node; *at; at++)
        if (*at <= ' ' || *at > '~')
            return false;
    return !hello->fingerprint[strspn(hello->fingerprint, "0123456789abcdef")];
}

static bool take_hello(struct channel *channel, const struct piece *message, struct error *error)
{
    if (!is_hello(message))
        return refuse(channel, "it is no hello", error);
    memcpy(channel->other, message->data, message->size);
    if (!compare_keys(channel, error))
        return false;
    bool skips = channel->own->may_skip_tls && channel->other->may_skip_tls;
    channel->stage = skips ? CHANNEL_PLAIN : CHANNEL_SHAKING_HANDS;
    if (!skips)
        begin_session(channel);
    return true;
}

/* GnuTLS also says "again" after a message of its own, with input left. */
static bool shake_hands(struct channel *channel, struct error *error)
{
    int code;
    do
        code = gnutls_handshake(channel->session);
    while (code == GNUTLS_E_AGAIN && channel->input.size > 0);
    if (code < 0)
        return code == GNUTLS_E_AGAIN || refuse(channel, "the TLS handshake failed", error);
    if (gnutls_kx_get(channel->session) != GNUTLS_KX_ECDHE_PSK)
        return refuse(channel, "the TLS handshake did not use the key", error);
    channel->stage = CHANNEL_ENCRYPTED;
    return true;
}

static bool begin_piece(struct channel *channel, struct pool *pool, struct error *error)
{
    uint32_t kind = ntohl(channel->head.kind), size = ntohl(channel->head.size);
    if (kind == 0 || kind >= PIECE_HELLO || size > PIECE_MAX_BYTES)
        return refuse(channel, "it is no piece", error);
    channel->piece = pool_piece_new(pool, (enum piece_kind)kind, size);
    channel->received_bytes = 0;
    return true;
}

static bool decrypt(struct channel *channel, struct pool *pool, piece_receiver *receive,
                    void *context, struct error *error)
{
    for (;;) {
        struct piece *piece = channel->piece;
        uint8_t *into = piece ? piece->data : (uint8_t *)&channel->head;
        size_t wanted = (piece ? piece->size : sizeof channel->head) - channel->received_bytes;
        if (wanted > 0) {
            ssize_t size =
                gnutls_record_recv(channel->session, into + channel->received_bytes, wanted);
            if (size > 0)
                channel->received_bytes += (size_t)size;
            else if (size != GNUTLS_E_AGAIN)
                return refuse(channel, "it was changed on the way", error);
            else if (channel->input.size == 0)
                return true;
        } else if (piece) {
            channel->piece = NULL;
            channel->received_bytes = 0;
            receive(context, channel->peer, piece);
        } else if (!begin_piece(channel, pool, error)) {
            return false;
        }
    }
}

static void fail(struct channel *channel, struct error *error, piece_receiver *receive,
                 void *context)
{
    channel->stage = CHANNEL_FAILED;
    drop_backlog(channel);
    Piece__End end = PIECE__END__INIT;
    end.cause = error->text;
    end.culprit = channel->other->node;
    receive(context, channel->peer, piece_pack(PIECE_END, &end));
}

bool channel_admit(struct channel *channel, size_t size, piece_receiver *receive, void *context)
{
    if (channel->stage == CHANNEL_FAILED)
        return false;
    if (channel->stage == CHANNEL_PLAIN || size <= POOL_SLOT_BYTES)
        return true;
    struct error error;
    refuse(channel, "it is too large", &error);
    fail(channel, &error, receive, context);
    return false;
}

void channel_take(struct channel *channel, struct piece *message, struct pool *pool,
                  piece_receiver *receive, void *context)
{
    struct error error;
    bool ok = true;
    if (channel->stage == CHANNEL_AWAITING_HELLO)
        ok = take_hello(channel, message, &error);
    else if (channel->stage == CHANNEL_PLAIN)
        receive(context, channel->peer, piece_hold(message));
    else
        channel->input = (struct text){(char *)message->data, message->size};
    if (ok && channel->stage == CHANNEL_SHAKING_HANDS)
        ok = shake_hands(channel, &error);
    if (ok && channel->stage == CHANNEL_ENCRYPTED)
        ok = decrypt(channel, pool, receive, context, &error);
    channel->input = (struct text){0};
    piece_release(message);
    if (!ok)
        fail(channel, &error, receive, context);
}
