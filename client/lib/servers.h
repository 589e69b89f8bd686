/* The servers that a handle may use, with their socket addresses, and the cluster that it expects
 * of them. The handle owns it. */
#pragma once

#include <netinet/in.h>

#include "client/lib/credentials.h"
#include "client/lib/welford.h"
#include "proto/address.h"

#define SERVER_MAX_ENDPOINTS 4
#define CLUSTER_MAX_BYTES 255

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct server {
    struct address address;
    struct credentials *credentials; /* the handle's */
    char name[ADDRESS_TEXT_SIZE];
    union endpoint endpoints[SERVER_MAX_ENDPOINTS];
    size_t endpoint_count;
    int lookup_error; /* from getaddrinfo, while there is no endpoint */
    bool suspect;     /* it has failed since the last lookup */
};

struct servers {
    struct server *list;
    size_t count;
    char cluster[CLUSTER_MAX_BYTES + 1];
    struct credentials credentials;
};

/* Reads HOST:PORT,... and looks up each host. A name that is not found fails when it is dialled. */
welford_status servers_parse(struct servers *servers, const char *text, struct error *error);
void servers_free(struct servers *servers);

/* Looks up a server's host again if it has failed since the last lookup, as it may have moved. This
 * can block. */
void server_refresh(struct server *server);
