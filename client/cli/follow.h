/* A watch that outlasts its connections, for `watch` and `wait`. */
#pragma once

#include "client/cli/command.h"

#define FOLLOW_FOREVER INT64_MAX

struct follower {
    /* A page with a coverage begins an answer. Returns false to end the watch. */
    bool (*on_page)(const Welford__Answer *page, void *context);
    /* Called when an attempt has failed, perhaps within an answer. `is_new_outage` is false for the
     * further attempts of one outage, and for a node that was only quiet and is asked again. */
    void (*on_break)(const struct error *cause, bool is_new_outage, void *context);
    void *context;
    bool waits_for_node; /* retry even if no node has answered yet */
    int64_t deadline_ms; /* on the clock of clock_now_ms */
};

/* Watches the query, and reconnects when a connection breaks. Returns EXIT_DONE once `on_page` ends
 * the watch, EXIT_NO_ANSWER at the deadline, or the status of a failure that it does not retry. */
enum exit_status follow(const struct invocation *invocation, Welford__Request *request,
                        const struct follower *follower, struct error *error);
