#include "client/lib/servers.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

/* A failed lookup keeps the endpoints of the previous lookup. */
static void look_up(struct server *server)
{
    char port[8];
    snprintf(port, sizeof port, "%u", server->address.port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    server->suspect = false;
    server->lookup_error = getaddrinfo(server->address.host, port, &hints, &found);
    if (server->lookup_error)
        return;
    server->endpoint_count = 0;
    for (const struct addrinfo *at = found; at; at = at->ai_next)
        if (server->endpoint_count < SERVER_MAX_ENDPOINTS &&
            at->ai_addrlen <= sizeof(union endpoint))
            memcpy(&server->endpoints[server->endpoint_count++], at->ai_addr, at->ai_addrlen);
    freeaddrinfo(found);
}

void server_refresh(struct server *server)
{
    if (server->suspect)
        look_up(server);
}

welford_status servers_parse(struct servers *servers, const char *text, struct error *error)
{
    size_t count = 1;
    for (const char *c = text; *c; c++)
        count += *c == ',';
    struct server *list = calloc(count, sizeof *list);
    if (!list) {
        error_format(error, REASON(FAILED), "out of memory");
        return WELFORD_NO_MEMORY;
    }
    for (size_t i = 0; i < count; i++) {
        const char *end = strchrnul(text, ',');
        if (!address_parse(text_trim(text, end, " \t\r\n"), &list[i].address, error)) {
            free(list);
            return WELFORD_INVALID;
        }
        address_format(&list[i].address, list[i].name);
        list[i].credentials = &servers->credentials;
        look_up(&list[i]);
        text = end + 1;
    }
    servers->list = list;
    servers->count = count;
    return WELFORD_OK;
}

void servers_free(struct servers *servers)
{
    free(servers->list);
    credentials_free(&servers->credentials);
}
