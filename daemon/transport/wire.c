#include "daemon/transport/wire.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* The kernel may allow less. It takes the pieces that the pool has no room for. */
#define SEND_BUFFER_BYTES (4 << 20)
#define FRAMES_A_WRITE 64 /* each write wakes the other process */

/* Room for one descriptor beside a message. */
union passed {
    struct cmsghdr head;
    char space[CMSG_SPACE(sizeof(int))];
};

/* ---- Connecting ---- */

/* Returns a socket that `attach` has bound or connected to the name, or -1. */
static int open_socket(const char *name, __typeof__(bind) attach)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = strlen(name);
    if (size >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(address.sun_path + 1, name, size);
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0 ||
        attach(descriptor, (struct sockaddr *)&address,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + size)) == 0)
        return descriptor;
    int code = errno;
    close(descriptor);
    errno = code;
    return -1;
}

int wire_listen(const char *name, struct error *error)
{
    int descriptor = open_socket(name, bind);
    if (descriptor >= 0)
        listen(descriptor, SOMAXCONN);
    else
        error_format(error, REASON(FAILED), "listen on the socket @%s: %s", name, strerror(errno));
    return descriptor;
}

static struct wire *trust(int descriptor)
{
    struct ucred peer;
    if (getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 ||
        (peer.uid != geteuid() && peer.uid != 0)) {
        close(descriptor);
        return NULL;
    }
    setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
    struct wire *wire = must_zalloc(sizeof *wire);
    wire->descriptor = descriptor;
    wire->unsent_memory = -1;
    return wire;
}

struct wire *wire_accept(int listener)
{
    int descriptor = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return descriptor < 0 ? NULL : trust(descriptor);
}

static void close_memory(struct wire *wire)
{
    if (wire->unsent_memory >= 0)
        close(wire->unsent_memory);
    wire->unsent_memory = -1;
}

struct wire *wire_connect(const char *name, struct error *error)
{
    int descriptor = open_socket(name, connect);
    const char *cause = descriptor < 0 ? strerror(errno) : "it is another user's";
    struct wire *wire = descriptor < 0 ? NULL : trust(descriptor);
    if (!wire) {
        error_format(error, REASON(FAILED), "connect to this host's node at @%s: %s", name, cause);
        return NULL;
    }
    wire->unsent_memory = pool_make_memory();
    wire->offered = pool_open(wire->unsent_memory);
    if (!wire->offered)
        close_memory(wire);
    return wire;
}

static void forget_last_piece(struct wire *wire)
{
    piece_release(wire->original);
    piece_release(wire->shared);
    wire->original = wire->shared = NULL;
}

void wire_close(struct wire *wire)
{
    if (!wire)
        return;
    close(wire->descriptor);
    close_memory(wire);
    pool_close(wire->offered);
    pool_close(wire->pool);
    forget_last_piece(wire);
    piece_release(wire->in.piece);
    for (size_t i = 0; i < wire->out.count; i++)
        piece_release(wire->out.at[i].piece);
    vec_free(&wire->out);
    free(wire);
}

/* ---- Reading ---- */

static ssize_t read_some(struct wire *wire, struct iovec part)
{
    union passed passed;
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &passed, .msg_controllen = sizeof passed};
    ssize_t count = recvmsg(wire->descriptor, &message, MSG_CMSG_CLOEXEC);
    if (count > 0 && CMSG_FIRSTHDR(&message)) {
        int memory;
        memcpy(&memory, CMSG_DATA(&passed.head), sizeof memory);
        if (!wire->pool && (wire->pool = pool_open(memory)))
            wire_send(wire, 0, piece_new(PIECE_MAPPED, 0));
        close(memory);
    }
    return count;
}

/* Goes on reading `size` bytes to `data`. Returns whether it has them all. */
static bool read_part(struct wire *wire, void *data, size_t size)
{
    while (wire->in_bytes < size) {
        ssize_t count =
            read_some(wire, (struct iovec){(char *)data + wire->in_bytes, size - wire->in_bytes});
        if (count <= 0) {
            wire->has_ended = count == 0 || (errno != EAGAIN && errno != EINTR);
            return false;
        }
        wire->in_bytes += (size_t)count;
    }
    wire->in_bytes = 0;
    return true;
}

/* The bytes that follow a frame's head. */
static size_t body_bytes(const struct frame *frame)
{
    return frame->head.slot == NO_SLOT ? frame->head.size : 0;
}

static struct piece *read_frame(struct wire *wire)
{
    struct frame *in = &wire->in;
    if (!in->piece) {
        if (wire->has_ended || !read_part(wire, &in->head, sizeof in->head))
            return NULL;
        enum piece_kind kind = (enum piece_kind)in->head.kind;
        if (in->head.slot != NO_SLOT)
            in->piece = pool_borrow(wire->pool, in->head.slot, kind, in->head.size);
        else if (in->head.size <= PIECE_MAX_BYTES)
            in->piece = piece_new(kind, in->head.size);
        if ((wire->has_ended = !in->piece))
            return NULL;
    }
    struct piece *piece = in->piece;
    if (!read_part(wire, piece->data, body_bytes(in)))
        return NULL;
    in->piece = NULL;
    return piece;
}

struct piece *wire_receive(struct wire *wire, int *rank)
{
    struct piece *piece = read_frame(wire);
    if (piece && piece->kind == PIECE_MAPPED && wire->offered) {
        wire->pool = wire->offered;
        wire->offered = NULL;
        piece_release(piece);
        piece = read_frame(wire);
    }
    *rank = wire->in.head.rank;
    return piece;
}

/* ---- Writing ---- */

void wire_send(struct wire *wire, int rank, struct piece *piece)
{
    if (piece != wire->original) {
        forget_last_piece(wire);
        wire->original = piece_hold(piece);
        wire->shared = pool_share(wire->pool, piece);
    }
    struct frame_head head = {(uint16_t)piece->kind, pool_lend(wire->pool, wire->shared), rank,
                              (uint32_t)piece->size};
    vec_push(&wire->out, (struct frame){head, piece_hold(wire->shared)});
    piece_release(piece);
}

/* Writes on from where the frame at `first` has got to. Returns the count of bytes, or -1. */
static ssize_t write_some(struct wire *wire, size_t first)
{
    struct iovec parts[2 * FRAMES_A_WRITE];
    struct msghdr message = {.msg_iov = parts};
    for (size_t i = first; i < size_min(wire->out.count, first + FRAMES_A_WRITE); i++) {
        struct frame *frame = &wire->out.at[i];
        size_t done = i == first ? wire->out_bytes : 0;
        size_t of_head = size_min(done, sizeof frame->head), of_body = done - of_head;
        parts[message.msg_iovlen++] =
            (struct iovec){(char *)&frame->head + of_head, sizeof frame->head - of_head};
        parts[message.msg_iovlen++] =
            (struct iovec){frame->piece->data + of_body, body_bytes(frame) - of_body};
    }
    union passed passed = {.space = {0}};
    if (wire->unsent_memory >= 0) {
        passed.head.cmsg_len = CMSG_LEN(sizeof(int));
        passed.head.cmsg_level = SOL_SOCKET;
        passed.head.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&passed.head), &wire->unsent_memory, sizeof(int));
        message.msg_control = &passed;
        message.msg_controllen = sizeof passed;
    }
    ssize_t count = sendmsg(wire->descriptor, &message, MSG_NOSIGNAL);
    if (count > 0)
        close_memory(wire);
    return count;
}

bool wire_flush(struct wire *wire)
{
    forget_last_piece(wire);
    size_t done = 0;
    ssize_t count = 0;
    bool has_written = false;
    for (; done < wire->out.count && (count = write_some(wire, done)) > 0; has_written = true) {
        wire->out_bytes += (size_t)count;
        for (size_t bytes; done < wire->out.count; done++, wire->out_bytes -= bytes) {
            bytes = sizeof(struct frame_head) + body_bytes(&wire->out.at[done]);
            if (wire->out_bytes < bytes)
                break;
        }
    }
    /* The other end has gone, which wire_receive finds once it has read the rest. */
    if (count < 0 && (errno == EPIPE || errno == ECONNRESET)) {
        done = wire->out.count;
        wire->out_bytes = 0;
    }
    for (size_t i = 0; i < done; i++)
        piece_release(wire->out.at[i].piece);
    vec_remove(&wire->out, 0, done);
    return has_written;
}
