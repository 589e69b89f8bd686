#include "daemon/transport/wire.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define MAX_PIECE_BYTES (1u << 30)
/* The kernel may allow less. A larger buffer takes a round across with fewer wake-ups. */
#define SEND_BUFFER_BYTES (4 << 20)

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
    return wire;
}

struct wire *wire_accept(int listener)
{
    int descriptor = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return descriptor < 0 ? NULL : trust(descriptor);
}

struct wire *wire_connect(const char *name, struct error *error)
{
    int descriptor = open_socket(name, connect);
    const char *cause = descriptor < 0 ? strerror(errno) : "it is another user's";
    struct wire *wire = descriptor < 0 ? NULL : trust(descriptor);
    if (!wire)
        error_format(error, REASON(FAILED), "connect to this host's node at @%s: %s", name, cause);
    return wire;
}

void wire_close(struct wire *wire)
{
    if (!wire)
        return;
    close(wire->descriptor);
    piece_release(wire->in.piece);
    for (size_t i = 0; i < wire->out.count; i++)
        piece_release(wire->out.at[i].piece);
    vec_free(&wire->out);
    free(wire);
}

/* ---- Frames ---- */

/* Goes on reading `size` bytes to `data`. Returns whether it has them all. */
static bool read_part(struct wire *wire, void *data, size_t size)
{
    while (wire->in_bytes < size) {
        ssize_t count =
            read(wire->descriptor, (char *)data + wire->in_bytes, size - wire->in_bytes);
        if (count <= 0) {
            wire->has_ended = count == 0 || (errno != EAGAIN && errno != EINTR);
            return false;
        }
        wire->in_bytes += (size_t)count;
    }
    wire->in_bytes = 0;
    return true;
}

struct piece *wire_receive(struct wire *wire, int *rank)
{
    struct frame *in = &wire->in;
    if (!in->piece) {
        if (wire->has_ended || !read_part(wire, &in->head, sizeof in->head))
            return NULL;
        if ((wire->has_ended = in->head.size > MAX_PIECE_BYTES))
            return NULL;
        in->piece = piece_new((enum piece_kind)in->head.kind, in->head.size);
    }
    struct piece *piece = in->piece;
    if (!read_part(wire, piece->data, piece->size))
        return NULL;
    in->piece = NULL;
    *rank = in->head.rank;
    return piece;
}

void wire_send(struct wire *wire, int rank, struct piece *piece)
{
    vec_push(&wire->out, (struct frame){{piece->kind, rank, (uint32_t)piece->size}, piece});
}

/* Goes on writing a frame, and returns whether it is done. A frame that cannot be written counts as
 * done: the other end has gone, which wire_receive finds once it has read the rest. */
static bool write_frame(struct wire *wire, struct frame *frame)
{
    size_t head_bytes = size_min(wire->out_bytes, sizeof frame->head);
    size_t data_bytes = wire->out_bytes - head_bytes;
    struct iovec parts[] = {{(char *)&frame->head + head_bytes, sizeof frame->head - head_bytes},
                            {frame->piece->data + data_bytes, frame->piece->size - data_bytes}};
    ssize_t count =
        sendmsg(wire->descriptor, &(struct msghdr){.msg_iov = parts, .msg_iovlen = LENGTH(parts)},
                MSG_NOSIGNAL);
    if (count < 0)
        return errno == EPIPE || errno == ECONNRESET;
    wire->out_bytes += (size_t)count;
    return wire->out_bytes == sizeof frame->head + frame->piece->size;
}

bool wire_flush(struct wire *wire)
{
    size_t done = 0, bytes_before = wire->out_bytes;
    for (; done < wire->out.count && write_frame(wire, &wire->out.at[done]); done++) {
        piece_release(wire->out.at[done].piece);
        wire->out_bytes = 0;
    }
    vec_remove(&wire->out, 0, done);
    return done > 0 || wire->out_bytes != bytes_before;
}
