#include "proto/address.h"

#include <netinet/in.h>
#include <stdio.h>

static bool parse_port(struct text text, uint16_t *port)
{
    unsigned value = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9' || value > UINT16_MAX)
            return false;
        value = value * 10 + (unsigned)(text.data[i] - '0');
    }
    *port = (uint16_t)value;
    return value >= 1 && value <= UINT16_MAX;
}

bool address_parse(struct text text, struct address *address, struct error *error)
{
    const char *colon = memrchr(text.data, ':', text.size);
    struct text host = {text.data, colon ? (size_t)(colon - text.data) : 0};
    bool bracketed = host.size >= 2 && host.data[0] == '[' && host.data[host.size - 1] == ']';
    struct text port = {text.data + host.size + (colon != NULL), text.size - host.size - 1};
    if (bracketed)
        host = (struct text){host.data + 1, host.size - 2};
    if (host.size == 0 || host.size >= sizeof address->host || text_fault(host) ||
        (!bracketed && memchr(host.data, ':', host.size)))
        return error_set(error, REASON(BAD_REQUEST),
                         "\"%s\" is not HOST:PORT, such as " DEFAULT_SERVER " or [::1]:7620",
                         TEXT_EXCERPT(text));
    if (!parse_port(port, &address->port))
        return error_set(error, REASON(BAD_REQUEST), "the port in \"%s\" is not from 1 to 65535",
                         TEXT_EXCERPT(text));
    memcpy(address->host, host.data, host.size);
    address->host[host.size] = '\0';
    return true;
}

const char *address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE])
{
    snprintf(out, ADDRESS_TEXT_SIZE, strchr(address->host, ':') ? "[%s]:%u" : "%s:%u",
             address->host, address->port);
    return out;
}

bool address_is_loopback(const struct sockaddr *address)
{
    const void *any = address;
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)any)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    if (address->sa_family != AF_INET6)
        return false;
    const struct in6_addr *v6 = &((const struct sockaddr_in6 *)any)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(v6) ||
           (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}
