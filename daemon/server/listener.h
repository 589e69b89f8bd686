/* A listening socket. It accepts on the main thread, and gives each connection to the worker that
 * has the fewest. */
#pragma once

#include "daemon/server/connection.h"

/* How many connections past --max-connections may be open, only to be told that they are refused.
 * Further ones are closed without a word. */
#define LISTENER_MAX_REFUSING 64

struct listener {
    struct service *service;
    const struct connection_hooks *hooks;
    pthread_mutex_t lock; /* held while accepting and while closing */
    int descriptor;
    char address[ADDRESS_TEXT_SIZE];
    uv_poll_t poll;
    uv_timer_t retry;
};

/* Takes over a socket that listens. `address` is for messages. Free the listener with free. */
struct listener *listener_new(struct service *service, const struct connection_hooks *hooks,
                              int descriptor, const char address[ADDRESS_TEXT_SIZE]);
void listener_start(struct listener *listener, uv_loop_t *loop);

/* Accepts every connection that waits, and posts each to a worker. Any thread may call it. */
void listener_accept_waiting(struct listener *listener);

/* Closes the socket. The listener's memory must last until its loop is closed. */
void listener_close(struct listener *listener);
