/* A library that is preloaded into Open MPI's processes, to confine their TCP listeners. Open MPI
 * has no setting that binds to loopback, takes a range for PMIx, or reuses a port in TIME_WAIT.
 *
 *   WELFORD_MPI_PORTS=FIRST-LAST     a listener that asks for any port gets one of these
 *   WELFORD_MPI_PEERS="ADDRESS ..."  a listener accepts only these other hosts, and on this host
 *                                    only its own user. With no address, it binds to loopback
 */
#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define SPACES " \t\n"

union place {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* An IPv4 address is in its IPv6 form, ::ffff:A.B.C.D. */
static struct in6_addr address_of(const union place *place)
{
    if (place->any.sa_family == AF_INET6)
        return place->v6.sin6_addr;
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), place->v4.sin_addr.s_addr}};
}

static bool is_ip(const struct sockaddr *place)
{
    return place && (place->sa_family == AF_INET || place->sa_family == AF_INET6);
}

static bool is_wildcard(const union place *place)
{
    return place->any.sa_family == AF_INET6 ? IN6_IS_ADDR_UNSPECIFIED(&place->v6.sin6_addr)
                                            : place->v4.sin_addr.s_addr == INADDR_ANY;
}

static bool is_loopback(struct in6_addr address)
{
    return IN6_IS_ADDR_LOOPBACK(&address) ||
           (IN6_IS_ADDR_V4MAPPED(&address) && address.s6_addr[12] == IN_LOOPBACKNET);
}

/* ---- Where a listener binds ---- */

static int system_bind(int fd, const void *place, socklen_t size)
{
    return (int)syscall(SYS_bind, fd, place, size);
}

static int bind_to_loopback(int fd, union place place, socklen_t size)
{
    union place v4 = {.v4 = {AF_INET, place.v4.sin_port, {htonl(INADDR_LOOPBACK)}}};
    if (place.any.sa_family == AF_INET)
        return system_bind(fd, &v4, size);
    place.v6.sin6_addr = in6addr_loopback;
    if (system_bind(fd, &place, size) == 0)
        return 0;
    place.v6.sin6_addr = address_of(&v4); /* a host with IPv6 turned off has no ::1 */
    return system_bind(fd, &place, size);
}

/* With SO_REUSEADDR, two sockets can bind one port, and the second to listen then fails. So a
 * process also holds a name for each of its ports. Returns the socket that holds it, or -1. */
static int claim(unsigned port)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "welford-port-%u", port);
    int holder = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (holder < 0 || system_bind(holder, &name, sizeof name) == 0)
        return holder;
    close(holder);
    return -1;
}

static int bind_in_range(int fd, union place place, socklen_t size, const char *range)
{
    char *rest;
    unsigned long first = strtoul(range, &rest, 10);
    unsigned long last = *rest == '-' ? strtoul(rest + 1, NULL, 10) : first;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    for (unsigned long port = first; port && port <= last && port <= UINT16_MAX; port++) {
        int holder = claim((unsigned)port);
        if (holder < 0)
            continue;
        place.v4.sin_port = htons((uint16_t)port); /* at the same offset in both families */
        if (system_bind(fd, &place, size) == 0)
            return 0;
        int cause = errno;
        close(holder);
        errno = cause;
        if (cause != EADDRINUSE)
            return -1;
    }
    fprintf(stderr, "no port of %s is free for Open MPI\n", range);
    errno = EADDRINUSE;
    return -1;
}

static bool is_stream(int fd)
{
    int type = 0;
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_STREAM;
}

/* The names differ from the C library's, whose declarations take a union. */
EXPORTED int confined_bind(int fd, const struct sockaddr *asked, socklen_t size) __asm__("bind");
EXPORTED int confined_accept(int fd, struct sockaddr *peer, socklen_t *size) __asm__("accept");

int confined_bind(int fd, const struct sockaddr *asked, socklen_t size)
{
    if (!is_ip(asked) || !is_stream(fd))
        return system_bind(fd, asked, size);
    union place place = {0};
    size = size < sizeof place ? size : sizeof place;
    memcpy(&place, asked, size);
    const char *range = getenv("WELFORD_MPI_PORTS"), *peers = getenv("WELFORD_MPI_PEERS");
    if (peers && !*peers && is_wildcard(&place))
        return bind_to_loopback(fd, place, size);
    /* Open MPI binds to an interface's address only to connect from it. */
    if (range && !place.v4.sin_port && (is_wildcard(&place) || is_loopback(address_of(&place))))
        return bind_in_range(fd, place, size, range);
    return system_bind(fd, &place, size);
}

/* ---- Whom a listener accepts ---- */

static bool is_listed(struct in6_addr address, const char *list)
{
    for (size_t size; *(list += strspn(list, SPACES)); list += size) {
        size = strcspn(list, SPACES);
        char word[sizeof "::ffff:" + INET6_ADDRSTRLEN];
        snprintf(word, sizeof word, "%s%.*s", memchr(list, ':', size) ? "" : "::ffff:", (int)size,
                 list);
        struct in6_addr listed;
        if (inet_pton(AF_INET6, word, &listed) == 1 && IN6_ARE_ADDR_EQUAL(&listed, &address))
            return true;
    }
    return false;
}

static bool is_this_host(struct in6_addr address)
{
    struct ifaddrs *all;
    if (is_loopback(address) || getifaddrs(&all) != 0)
        return true;
    bool found = false;
    for (const struct ifaddrs *each = all; each && !found; each = each->ifa_next) {
        if (!is_ip(each->ifa_addr))
            continue;
        struct in6_addr own = address_of((const union place *)each->ifa_addr);
        found = IN6_ARE_ADDR_EQUAL(&own, &address);
    }
    freeifaddrs(all);
    return found;
}

/* Whether this user has the open TCP socket of this host that connects `from` with `to`. */
static bool is_own_socket(const union place *from, const union place *to)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 wanted;
    } request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_INET6,
         .sdiag_protocol = IPPROTO_TCP,
         .id = {.idiag_sport = from->v4.sin_port,
                .idiag_dport = to->v4.sin_port,
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    struct in6_addr source = address_of(from), destination = address_of(to);
    memcpy(request.wanted.id.idiag_src, &source, sizeof source);
    memcpy(request.wanted.id.idiag_dst, &destination, sizeof destination);
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg found;
    } reply;
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0)
        return false;
    bool answered = send(kernel, &request, sizeof request, 0) == sizeof request &&
                    recv(kernel, &reply, sizeof reply, 0) == sizeof reply;
    close(kernel);
    /* The kernel falls back on a listener with that port, and gives a closed socket to root. */
    return answered && reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
           reply.found.id.idiag_dport == to->v4.sin_port && reply.found.idiag_inode &&
           reply.found.idiag_uid == geteuid();
}

/* Whether the kernel answers is_own_socket at all. Some are built without sock_diag. */
static bool knows_owners(int listener)
{
    union place own = {0};
    getsockname(listener, &own.any, &(socklen_t){sizeof own});
    union place nobody = own;
    nobody.v4.sin_port = 0;
    return is_own_socket(&own, &nobody);
}

static bool is_welcome(int listener, int fd, const char *peers)
{
    union place own = {0}, peer = {0};
    getsockname(fd, &own.any, &(socklen_t){sizeof own});
    if (!is_ip(&own.any))
        return true;
    if (getpeername(fd, &peer.any, &(socklen_t){sizeof peer}) != 0)
        return false;
    if (!is_this_host(address_of(&peer)))
        return is_listed(address_of(&peer), peers);
    return is_own_socket(&peer, &own) || !knows_owners(listener);
}

int confined_accept(int fd, struct sockaddr *peer, socklen_t *size)
{
    /* The srun that mpirun starts inherits this library, and must hear from Slurm's daemons. */
    bool is_srun = strcmp(program_invocation_short_name, "srun") == 0;
    const char *peers = is_srun ? NULL : getenv("WELFORD_MPI_PEERS");
    for (;;) {
        int accepted = accept4(fd, peer, size, 0);
        if (accepted < 0 || !peers || is_welcome(fd, accepted, peers))
            return accepted;
        close(accepted);
    }
}
