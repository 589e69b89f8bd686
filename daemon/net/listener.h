/* A listening socket. It accepts on the main thread, and gives each connection to the worker that
 * has the fewest. */
#pragma once

#include "daemon/net/connection.h"

/* Connections past the limit that are being told so. Further ones are closed without a word. */
#define LISTENER_MAX_REFUSING 64

struct listener {
    struct service *service;
    const struct protocol *protocol;
    pthread_mutex_t lock; /* over accepting and closing */
    int descriptor;
    char address[ADDRESS_TEXT_SIZE];
    uv_poll_t poll;
    uv_timer_t retry;
};

/* Binds a socket of `type` at `address`, with the rank's offset on the port, and writes where.
 * `flag` names the setting, for a message. */
bool socket_bind(int *descriptor, int type, const struct address *address,
                 const struct service *service, const char *flag, char bound[ADDRESS_TEXT_SIZE],
                 struct error *error);

/* Clients can connect from now on, and wait. Any thread may call it. */
bool listener_open(struct listener *listener, struct service *service,
                   const struct protocol *protocol, const struct address *address, const char *flag,
                   struct error *error);
void listener_start(struct listener *listener, uv_loop_t *loop);

/* On return, the workers have mail for each connection made so far. Any thread may call it. */
void listener_accept_waiting(struct listener *listener);

/* It must last until its loop is closed. */
void listener_close(struct listener *listener);
