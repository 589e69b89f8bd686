#include "daemon/statsd/udp.h"

#include <linux/sock_diag.h>
#include <unistd.h>

#include "daemon/base/system.h"
#include "daemon/server/backfill.h"
#include "daemon/statsd/statsd.h"

#define DATAGRAM_MAX_BYTES 65536
#define DATAGRAMS_A_READ 32
#define READ_A_TURN_US 2000
#define COUNT_DROPS_MS 1000
#define RECEIVE_BUFFER_BYTES (8 << 20) /* net.core.rmem_max may allow less */

struct udp_socket {
    struct statsd_udp *udp;
    int descriptor;
    uint32_t drops; /* the kernel's count as last seen, which wraps */
    uv_poll_t poll;
};

struct statsd_udp {
    VEC(struct udp_socket) sockets; /* one for each address */
    struct service *service;
    pthread_mutex_t drops_lock;
    uint64_t drops;

    /* Only the worker that reads the sockets uses the rest. */
    struct worker *worker;
    uv_timer_t drops_timer;
    struct sockaddr_in6 last_sender;
    char last_sender_text[PEER_TEXT_SIZE];
    char datagrams[DATAGRAMS_A_READ][DATAGRAM_MAX_BYTES + STATSD_PADDING];
};

struct statsd_udp *statsd_udp_new(struct service *service, struct bound *bound)
{
    struct statsd_udp *udp = must_zalloc(sizeof *udp);
    for (size_t i = 0; i < bound->descriptors.count; i++) {
        int descriptor = bound->descriptors.at[i];
        setsockopt(descriptor, SOL_SOCKET, SO_RCVBUF, &(int){RECEIVE_BUFFER_BYTES}, sizeof(int));
        vec_push(&udp->sockets, (struct udp_socket){udp, .descriptor = descriptor});
    }
    vec_free(&bound->descriptors);
    udp->service = service;
    pthread_mutex_init(&udp->drops_lock, NULL);
    return udp;
}

static uint32_t count_further_drops(struct udp_socket *socket)
{
    uint32_t memory[SK_MEMINFO_VARS] = {[SK_MEMINFO_DROPS] = socket->drops};
    getsockopt(socket->descriptor, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof memory});
    uint32_t further = memory[SK_MEMINFO_DROPS] - socket->drops;
    socket->drops += further;
    return further;
}

uint64_t statsd_udp_count_drops(struct statsd_udp *udp)
{
    pthread_mutex_lock(&udp->drops_lock);
    uint64_t further = 0;
    for (size_t i = 0; i < udp->sockets.count; i++)
        further += count_further_drops(&udp->sockets.at[i]);
    uint64_t drops = udp->drops += further;
    if (further > 0) {
        struct tally tally = {0};
        tally.reasons[REASON(DATAGRAM_DROPPED)].count = further;
        tally.reasons[REASON(DATAGRAM_DROPPED)].message =
            "the kernel had no room for StatsD datagrams: raise net.core.rmem_max, or use TCP";
        refusals_add_tally(&udp->service->refusals, &tally, "any sender");
    }
    pthread_mutex_unlock(&udp->drops_lock);
    return drops;
}

static void take(struct statsd_udp *udp, struct text datagram, const struct msghdr *header)
{
    if (memcmp(&udp->last_sender, header->msg_name, header->msg_namelen) != 0) {
        memcpy(&udp->last_sender, header->msg_name, header->msg_namelen);
        peer_format(header->msg_name, udp->last_sender_text);
    }
    udp->worker->intake.refuses_old = backfill_is_full(udp->worker);
    statsd_feed(statsd_parser(udp->worker, udp->last_sender_text), datagram);
    udp->worker->intake.refuses_old = false;
    worker_took_unacknowledged(udp->worker, udp->last_sender_text);
}

/* Returns whether there may be more. */
static bool read_some(const struct udp_socket *socket)
{
    struct statsd_udp *udp = socket->udp;
    struct sockaddr_in6 senders[DATAGRAMS_A_READ];
    struct iovec spaces[DATAGRAMS_A_READ];
    struct mmsghdr messages[DATAGRAMS_A_READ];
    for (size_t i = 0; i < DATAGRAMS_A_READ; i++) {
        spaces[i] = (struct iovec){udp->datagrams[i], DATAGRAM_MAX_BYTES};
        messages[i].msg_hdr = (struct msghdr){.msg_name = &senders[i],
                                              .msg_namelen = sizeof senders[i],
                                              .msg_iov = &spaces[i],
                                              .msg_iovlen = 1};
    }
    int count = recvmmsg(socket->descriptor, messages, DATAGRAMS_A_READ, 0, NULL);
    for (int i = 0; i < count; i++)
        take(udp, (struct text){udp->datagrams[i], messages[i].msg_len}, &messages[i].msg_hdr);
    return count == DATAGRAMS_A_READ;
}

/* Returns whether it emptied the socket before the deadline. */
static bool read_until(const struct udp_socket *socket, int64_t deadline_us)
{
    while (read_some(socket))
        if (clock_monotonic_us() >= deadline_us)
            return false;
    return true;
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    read_until(poll->data, clock_monotonic_us() + READ_A_TURN_US);
}

static void on_drops_timer(uv_timer_t *timer)
{
    statsd_udp_count_drops(timer->data);
}

void statsd_udp_start(struct statsd_udp *udp, struct worker *worker)
{
    udp->worker = worker;
    for (size_t i = 0; i < udp->sockets.count; i++) {
        struct udp_socket *socket = &udp->sockets.at[i];
        uv_poll_init(&worker->loop, &socket->poll, socket->descriptor);
        socket->poll.data = socket;
        uv_poll_start(&socket->poll, UV_READABLE, on_readable);
    }
    uv_timer_init(&worker->loop, &udp->drops_timer);
    udp->drops_timer.data = udp;
    uv_timer_start(&udp->drops_timer, on_drops_timer, COUNT_DROPS_MS, COUNT_DROPS_MS);
}

void statsd_udp_drain(struct statsd_udp *udp, int64_t deadline_us)
{
    bool read_all = true;
    for (size_t i = 0; i < udp->sockets.count; i++) {
        read_all &= read_until(&udp->sockets.at[i], deadline_us);
        uv_poll_stop(&udp->sockets.at[i].poll);
    }
    if (!read_all) {
        struct error error;
        error_format(&error, REASON(DRAINING), "this node is stopping, with datagrams unread");
        refusals_add(&udp->service->refusals, &error, udp->last_sender_text);
    }
    statsd_udp_count_drops(udp);
    uv_timer_stop(&udp->drops_timer);
}

void statsd_udp_free(struct statsd_udp *udp)
{
    if (!udp)
        return;
    for (size_t i = 0; i < udp->sockets.count; i++)
        close(udp->sockets.at[i].descriptor);
    vec_free(&udp->sockets);
    free(udp);
}
