/* Opens a connection for questions to whichever server welcomes it first. Servers are tried in
 * their order: one more each time that all before it have failed, and twice as many each
 * NEXT_SERVER_MS. Attempts overlap, so a silent server delays the others only by that much, and a
 * slow one is not cut off. */
#pragma once

#include "client/lib/connection.h"

/* Tries each server once, from the one at `first`. `result` must be closed. At IO_DONE it is the
 * open connection. At IO_FAILED it has the failure: a refusal if there was one, since that says
 * more than another server's silence. The race ends with IO_AGAIN as soon as there is input on
 * `rival`, which may be NULL. */
enum io race_run(struct servers *servers, size_t first, const struct connection *rival,
                 int64_t deadline_ms, struct connection *result);
