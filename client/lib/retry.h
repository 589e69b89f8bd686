/* Which server a stream tries next and when, and when those who wait for it give up. Pure.
 *
 * An outage lasts from its first attempt until a connection proves sound. Servers are tried in
 * rounds, with a growing pause between rounds. A stream is tied while its server may have counted
 * batches that it has not acknowledged, and then stays with it until the retry time is over. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct retry {
    size_t server_count, server;
    int retry_ms;
    uint64_t seed; /* spreads the clients of one node over the pause */
    bool in_outage;
    bool exhausted;       /* the retry time is over or all refuse, and a round has failed */
    size_t tried, denied; /* in this round: failures, and the refusals among them */
    uint64_t rounds;      /* that failed, ever */
    int64_t since_ms, pause_ms, next_ms;
    int64_t last_step_ms; /* when the stream last took a step */
};

/* When the retry time is over. */
int64_t retry_deadline_ms(const struct retry *retry);

void retry_attempt(struct retry *retry, int64_t now_ms);
void retry_fail(struct retry *retry, bool pinned, bool refused, int64_t now_ms);
void retry_end_outage(struct retry *retry);

/* A caller begins to wait. It is owed a round of its own before it is told to give up. */
void retry_begin_wait(struct retry *retry, int64_t now_ms);
