/* When a stream next tries its server, and when a waiting caller gives up on that server. Pure.
 *
 * An outage lasts from its first attempt until a connection gets an acknowledgement or proves
 * stable. The pause between attempts grows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct retry {
    int retry_ms;
    uint64_t seed; /* of the jitter, so that a node's clients do not all retry at once */
    bool in_outage;
    bool has_failed; /* in this outage, and since retry_hurry */
    bool exhausted;  /* the latest attempt was refused, or failed after the retry time */
    int64_t since_ms, pause_ms, next_ms;
    int64_t last_step_ms; /* when the stream last took a step */
};

/* Returns the time at which the outage will have lasted for `retry_ms`. */
int64_t retry_deadline_ms(const struct retry *retry);

void retry_attempt(struct retry *retry, int64_t now_ms);
void retry_fail(struct retry *retry, bool refused, int64_t now_ms);
void retry_end_outage(struct retry *retry);

/* Cuts the pause short, and forgets that an attempt has failed. */
void retry_hurry(struct retry *retry, int64_t now_ms);

/* Called when a server is wanted again. An outage that nobody has watched for a while says nothing
 * of the server now, and is forgotten. */
void retry_reconsider(struct retry *retry, int64_t now_ms);

/* Called when a caller begins to wait. It clears `exhausted`, so that the server is tried once more
 * before this caller is told to give up. */
void retry_begin_wait(struct retry *retry, int64_t now_ms);
