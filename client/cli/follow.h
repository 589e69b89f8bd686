/* A watch that outlasts its connections, for `watch` and `wait`. */
#pragma once

#include "client/cli/command.h"

#define FOLLOW_FOREVER INT64_MAX

struct follower {
    /* A page with a coverage begins an answer. Returns false to end the watch. */
    bool (*on_page)(const Welford__Answer *page, void *context);
    /* An attempt failed, perhaps within an answer. `news` is false for the further attempts of one
     * outage, and for a node that was only quiet and is asked again. */
    void (*on_break)(const struct error *cause, bool is_new_outage, void *context);
    void *context;
    bool waits_for_node; /* also before the first answer */
    int64_t deadline_ms; /* on command_now_ms */
};

/* EXIT_DONE once `on_page` ends it, EXIT_NO_ANSWER at the deadline, or a node's lasting refusal. */
enum exit_status follow(const struct invocation *invocation, Welford__Request *request,
                        const struct follower *follower, struct error *error);
