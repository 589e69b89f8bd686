#include "daemon/server/bind.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/config/exposure.h"

/* A hosts file may list an address twice. */
static bool is_repeated(const struct addrinfo *first, const struct addrinfo *one)
{
    for (; first != one; first = first->ai_next)
        if (first->ai_addrlen == one->ai_addrlen &&
            memcmp(first->ai_addr, one->ai_addr, one->ai_addrlen) == 0)
            return true;
    return false;
}

static bool has_ipv4(const struct addrinfo *found)
{
    return found && (found->ai_family == AF_INET || has_ipv4(found->ai_next));
}

static int bind_one(const struct addrinfo *one, bool ipv6_only)
{
    int descriptor = socket(one->ai_family, one->ai_socktype | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    /* For TCP this allows a quick restart. For UDP it would let two daemons share a port. */
    int stream = one->ai_socktype == SOCK_STREAM;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &stream, sizeof stream);
    /* Without this, a socket on :: would take the port from the name's IPv4 addresses. */
    if (ipv6_only && one->ai_family == AF_INET6)
        setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &(int){1}, sizeof(int));
    if (bind(descriptor, one->ai_addr, one->ai_addrlen) == 0 &&
        (!stream || listen(descriptor, SOMAXCONN) == 0))
        return descriptor;
    int code = errno;
    close(descriptor);
    errno = code;
    return -1;
}

/* An address that is not this host's is left out, as ::1 is where IPv6 is turned off. Any other
 * failure counts, or some clients would reach another program. */
static bool bind_each(struct bound *bound, const struct addrinfo *found, const char *flag,
                      struct error *error)
{
    struct error left_out = {0};
    for (const struct addrinfo *one = found; one; one = one->ai_next) {
        if (is_repeated(found, one))
            continue;
        int descriptor = bind_one(one, has_ipv4(found)), code = errno;
        if (descriptor >= 0) {
            vec_push(&bound->descriptors, descriptor);
            continue;
        }
        char ip[NI_MAXHOST] = "", which[sizeof ip + 3] = "";
        getnameinfo(one->ai_addr, one->ai_addrlen, ip, sizeof ip, NULL, 0, NI_NUMERICHOST);
        if (found->ai_next)
            snprintf(which, sizeof which, " (%s)", ip);
        error_format(error, REASON(FAILED), "%s %s%s: %s", flag, bound->address, which,
                     strerror(code));
        if (code != EADDRNOTAVAIL && code != EAFNOSUPPORT)
            return false;
        left_out = *error;
    }
    if (bound->descriptors.count > 0 && left_out.text[0])
        log_warning("%s. Serving on the name's other addresses", left_out.text);
    return bound->descriptors.count > 0;
}

bool bind_all(struct bound *bound, int type, const struct port *port, const struct service *service,
              struct error *error)
{
    *bound = (struct bound){0};
    char flag[80];
    snprintf(flag, sizeof flag, "--%s%s", port->option->name, type == SOCK_DGRAM ? " (UDP)" : "");
    const struct address *address = &port->address;
    unsigned port_offset = service->seat->port_offset;
    if (address->port + port_offset > UINT16_MAX)
        return error_set(error, REASON(FAILED), "%s: the port %u and this rank's %u pass 65535",
                         flag, address->port, port_offset);
    struct address own = *address;
    own.port = (uint16_t)(own.port + port_offset);
    address_format(&own, bound->address);
    char number[8];
    snprintf(number, sizeof number, "%u", own.port);
    struct addrinfo *found;
    int code = getaddrinfo(own.host, number, &(struct addrinfo){.ai_socktype = type}, &found);
    if (code != 0)
        return error_set(error, REASON(FAILED), "%s %s: %s", flag, bound->address,
                         gai_strerror(code));
    /* The rule is applied again, since a name may now resolve to other addresses than when the
     * settings were checked. */
    bool done = exposure_allows(service->config, port, found, error) &&
                bind_each(bound, found, flag, error);
    freeaddrinfo(found);
    if (done)
        return true;
    for (size_t i = 0; i < bound->descriptors.count; i++)
        close(bound->descriptors.at[i]);
    vec_free(&bound->descriptors);
    return false;
}
