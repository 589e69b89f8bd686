/* Opens a connection for questions to whichever server welcomes it first. Servers are tried in
 * their order: one more each time that all before it have failed, and twice as many each
 * NEXT_SERVER_MS. Attempts overlap, so a silent server delays the others only by that much, and a
 * slow one is not cut off. */
#pragma once

#include "client/lib/connection.h"

/* All zeros while no race is running. */
struct race {
    struct servers *servers;
    size_t first, started;
    struct connection *attempts; /* in the order of starting */
    struct pollfd *watches;
    int64_t deadline_ms, turn_ms, widen_ms;
    struct connection result;
};

/* Begins to try each server once, from the one at `first`. */
void race_start(struct race *race, struct servers *servers, size_t first, int64_t deadline_ms);

static inline bool race_is_running(const struct race *race)
{
    return race->servers != NULL;
}

/* Does what needs no waiting. Unless it returns IO_AGAIN, the race has ended and has overwritten
 * `result`. At IO_DONE that is the open connection. At IO_FAILED it has the failure: a refusal if
 * there was one, since that says more than another server's silence. */
enum io race_step(struct race *race, struct connection *result);

/* Sleeps until another step is worth taking, until `until_ms`, or until there is input on `rival`,
 * which may be NULL. Returns whether there is. */
bool race_sleep(struct race *race, const struct connection *rival, int64_t until_ms);

/* Gives up the race, if one is running. */
void race_end(struct race *race);
