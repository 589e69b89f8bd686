/* Which server a stream tries next and when, and when a waiting caller gives up. Pure.
 *
 * An outage lasts from its first attempt until a connection gets an acknowledgement or proves
 * stable. Servers are tried in rounds, with a growing pause between rounds. While a server may have
 * counted batches that it has not acknowledged, the stream is pinned to that server, and tries no
 * other until the retry time is over. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct retry {
    size_t server_count, server;
    int retry_ms;
    uint64_t seed; /* of the jitter, so that a node's clients do not all retry at once */
    bool in_outage;
    bool exhausted;       /* the retry time is over or all refuse, and a round has failed */
    size_t tried, denied; /* in this round: failures, and the refusals among them */
    uint64_t rounds;      /* how many rounds have failed in the handle's life */
    int64_t since_ms, pause_ms, next_ms;
    int64_t last_step_ms; /* when the stream last took a step */
};

/* Returns the time at which the outage will have lasted for `retry_ms`. */
int64_t retry_deadline_ms(const struct retry *retry);

void retry_attempt(struct retry *retry, int64_t now_ms);
void retry_fail(struct retry *retry, bool pinned, bool refused, int64_t now_ms);
void retry_end_outage(struct retry *retry);

/* Called when a caller begins to wait. It clears `exhausted`, so that the servers are tried once
 * more before this caller is told to give up. */
void retry_begin_wait(struct retry *retry, int64_t now_ms);
