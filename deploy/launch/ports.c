/* A library that is preloaded into Open MPI's processes, to confine their TCP listeners. Open MPI
 * has no setting that binds to loopback, takes a range for PMIx, or reuses a port in TIME_WAIT.
 *
 *   WELFORD_MPI_PORTS=FIRST-LAST  a listener that asks for any port gets one of these
 *   WELFORD_MPI_KEY=FILE          on those ports, the kernel drops every packet that is not signed
 *                                 with this file's first line. That needs no privilege
 *   WELFORD_MPI_LOCAL=1           a listener binds to loopback, and accepts only its own user
 */
#include <arpa/inet.h>
#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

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

static bool is_stream(int fd)
{
    int type = 0;
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_STREAM;
}

struct range {
    unsigned long first, last; /* both are 0 if there is none */
};

/* The srun that mpirun starts inherits this library, and must talk to Slurm's daemons. */
static struct range pinned_ports(void)
{
    char *text = getenv("WELFORD_MPI_PORTS");
    if (!text || strcmp(program_invocation_short_name, "srun") == 0)
        return (struct range){0};
    unsigned long first = strtoul(text, &text, 10);
    return (struct range){first, *text == '-' ? strtoul(text + 1, NULL, 10) : first};
}

/* ---- Signed connections (RFC 2385) ---- */

static bool sign_for(int fd, struct tcp_md5sig signature, union place everyone)
{
    memcpy(&signature.tcpm_addr, &everyone, sizeof everyone);
    return setsockopt(fd, IPPROTO_TCP, TCP_MD5SIG_EXT, &signature, sizeof signature) == 0;
}

static struct {
    pthread_once_t once;
    struct tcp_md5sig signature;
    int failure; /* an errno, if it has no key */
} key = {.once = PTHREAD_ONCE_INIT, .signature.tcpm_flags = TCP_MD5SIG_FLAG_PREFIX};

/* A process reads the file once, so that a new key does not affect a job that runs. */
static void read_key(void)
{
    char *text = (char *)key.signature.tcpm_key;
    errno = ENODATA;
    FILE *file = fopen(getenv("WELFORD_MPI_KEY"), "re");
    if (file && fgets(text, sizeof key.signature.tcpm_key, file))
        key.signature.tcpm_keylen = (uint16_t)strcspn(text, "\n");
    key.failure = errno;
    if (file)
        fclose(file);
}

/* A prefix of no bits stands for every peer. An IPv6 socket may have IPv4 peers too. */
static bool sign(int fd, sa_family_t family)
{
    const char *path = getenv("WELFORD_MPI_KEY");
    if (!path)
        return true;
    pthread_once(&key.once, read_key);
    union place all = {.v6.sin6_family = family}, all_v4 = all;
    all_v4.v6.sin6_addr = address_of(&(union place){.v4.sin_family = AF_INET});
    errno = key.failure;
    bool is_signed = key.signature.tcpm_keylen > 0 && sign_for(fd, key.signature, all) &&
                     (family == AF_INET || sign_for(fd, key.signature, all_v4));
    if (!is_signed)
        fprintf(stderr, "cannot sign Open MPI's connections with %s: %s\n", path, strerror(errno));
    return is_signed;
}

/* Nothing signs the refusal of a closed port, so the caller never hears it. Open MPI tries a peer's
 * addresses in turn, and would wait two minutes at one such as Docker's, which every host has. */
static bool sign_call(int fd, sa_family_t family)
{
    if (getenv("WELFORD_MPI_KEY"))
        setsockopt(fd, IPPROTO_TCP, TCP_SYNCNT, &(int){1}, sizeof(int));
    return sign(fd, family);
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

static int bind_in_range(int fd, union place place, socklen_t size, struct range range)
{
    if (!sign(fd, place.any.sa_family))
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    for (unsigned long port = range.first; port <= range.last && port <= UINT16_MAX; port++) {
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
    fprintf(stderr, "no port of %lu-%lu is free for Open MPI\n", range.first, range.last);
    errno = EADDRINUSE;
    return -1;
}

/* The names differ from the C library's, whose declarations take a union. */
EXPORTED int confined_bind(int fd, const struct sockaddr *asked, socklen_t size) __asm__("bind");
EXPORTED int confined_connect(int fd, const struct sockaddr *to, socklen_t size) __asm__("connect");
EXPORTED int confined_accept(int fd, struct sockaddr *peer, socklen_t *size) __asm__("accept");

int confined_bind(int fd, const struct sockaddr *asked, socklen_t size)
{
    if (!is_ip(asked) || !is_stream(fd))
        return system_bind(fd, asked, size);
    union place place = {0};
    size = size < sizeof place ? size : sizeof place;
    memcpy(&place, asked, size);
    struct range range = pinned_ports();
    if (getenv("WELFORD_MPI_LOCAL") && is_wildcard(&place))
        return bind_to_loopback(fd, place, size);
    /* Open MPI binds to an interface's address only to connect from it. */
    if (range.first && !place.v4.sin_port &&
        (is_wildcard(&place) || is_loopback(address_of(&place))))
        return bind_in_range(fd, place, size, range);
    return system_bind(fd, &place, size);
}

int confined_connect(int fd, const struct sockaddr *to, socklen_t size)
{
    struct range range = pinned_ports();
    unsigned port = is_ip(to) ? ntohs(((const struct sockaddr_in *)to)->sin_port) : 0;
    if (port && port >= range.first && port <= range.last && is_stream(fd) &&
        !sign_call(fd, to->sa_family))
        return -1;
    return (int)syscall(SYS_connect, fd, to, size);
}

/* ---- Whom a local listener accepts ---- */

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

static bool is_welcome(int listener, int fd)
{
    union place own = {0}, peer = {0};
    getsockname(fd, &own.any, &(socklen_t){sizeof own});
    if (!is_ip(&own.any))
        return true;
    if (getpeername(fd, &peer.any, &(socklen_t){sizeof peer}) != 0)
        return false;
    return is_own_socket(&peer, &own) || !knows_owners(listener);
}

int confined_accept(int fd, struct sockaddr *peer, socklen_t *size)
{
    for (;;) {
        int accepted = accept4(fd, peer, size, 0);
        if (accepted < 0 || !getenv("WELFORD_MPI_LOCAL") || is_welcome(fd, accepted))
            return accepted;
        close(accepted);
    }
}
