/* HOST:PORT as people write it, with an IPv6 host in brackets. Nothing is resolved here. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "proto/error.h"
#include "proto/text.h"

#define DEFAULT_SERVER "127.0.0.1:7620"
#define ADDRESS_TEXT_SIZE 272

struct address {
    char host[256];
    uint16_t port;
};

bool address_parse(struct text text, struct address *address, struct error *error);

/* Writes the address as address_parse reads it. Returns `out`. */
const char *address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE]);

bool address_is_loopback(const struct sockaddr *address);
