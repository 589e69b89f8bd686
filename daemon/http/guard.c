#include "daemon/http/guard.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>

#define HOST_SIZE 256

/* Reads the Host header's name in lower case, without brackets, a port or a final dot. */
static bool read_host(const char *header, char host[HOST_SIZE])
{
    bool bracketed = header[0] == '[';
    header += bracketed;
    size_t size = strcspn(header, bracketed ? "]" : ": \t");
    if (size >= HOST_SIZE)
        return false;
    size -= size > 0 && header[size - 1] == '.';
    for (size_t i = 0; i < size; i++)
        host[i] = (char)tolower((unsigned char)header[i]);
    host[size] = '\0';
    return true;
}

static bool is_own_name(const struct http *http, const char *host)
{
    const struct config *config = http->worker->service->config;
    const struct http_settings *settings = protocol_settings(&http_protocol, http->worker->service);
    size_t short_size = strcspn(http->host_name, ".");
    return strcmp(host, "localhost") == 0 || strcasecmp(host, http->host_name) == 0 ||
           (strncasecmp(host, http->host_name, short_size) == 0 && !host[short_size]) ||
           strcasecmp(host, config->node) == 0 ||
           strcasecmp(host, settings->port.address.host) == 0;
}

/* Another site can point a name of its own at this node, but cannot be served from an address. */
static bool is_allowed_host(const struct http *http, const char *header)
{
    char host[HOST_SIZE];
    struct in6_addr address;
    if (!read_host(header, host))
        return false;
    if (http->worker->service->config->tls_cert) /* the browser has checked the name */
        return true;
    const struct http_settings *settings = protocol_settings(&http_protocol, http->worker->service);
    const struct config_patterns *allowed = &settings->hosts;
    return pattern_any_matches(allowed->list.at, allowed->list.count, text_of(host)) ||
           inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1 ||
           is_own_name(http, host);
}

static bool is_same_origin(const char *origin, const char *host)
{
    const char *scheme_end = strstr(origin, "://");
    return host && scheme_end && strcasecmp(scheme_end + strlen("://"), host) == 0;
}

/* A browser always sends Host, and Origin with a POST. Other programs need neither. */
bool guard_admits(const struct exchange *exchange, const char *method, struct error *error)
{
    const char *host = exchange_header(exchange, "Host");
    const char *origin = exchange_header(exchange, "Origin");
    if (host && !is_allowed_host(exchange->client->http, host))
        return error_set(error, REASON(BAD_REQUEST),
                         "this node does not answer to the name \"%s\"; allow it with --http-host",
                         TEXT_EXCERPT(text_of(host)));
    if (origin && strcmp(method, "POST") == 0 && !is_same_origin(origin, host))
        return error_set(error, REASON(BAD_REQUEST), "a page from %s may not post to this node",
                         TEXT_EXCERPT(text_of(origin)));
    return true;
}
