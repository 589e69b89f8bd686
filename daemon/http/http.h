/* A worker's HTTP server: one libmicrohttpd daemon, driven from the worker's loop. The worker calls
 * all of these on its own thread. */
#pragma once

#include "daemon/server/connection.h"

/* For the listener. */
extern const struct protocol http_protocol;

/* Takes the descriptor. With a `refusal`, that is the answer to its first request. */
void http_adopt(struct worker *worker, int descriptor, const struct error *refusal);

/* Before the worker's last seal: ends the requests that wait, and lets answers under way go on. */
void http_drain(struct worker *worker);

/* Closes what is left, and frees it. */
void http_stop(struct worker *worker);
