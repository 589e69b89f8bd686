#include "client/lib/retry.h"

#include "client/lib/clock.h"

#define PAUSE_MIN_MS 20
#define PAUSE_MAX_MS 1000
#define PAUSE_EXHAUSTED_MS 5000

int64_t retry_deadline_ms(const struct retry *retry)
{
    return deadline_after(retry->since_ms, retry->retry_ms);
}

void retry_attempt(struct retry *retry, int64_t now_ms)
{
    if (!retry->in_outage)
        retry->since_ms = now_ms;
    retry->in_outage = true;
}

/* Doubles the pause, up to its limit, and returns a random time from half of the pause to all of
 * it. */
static int64_t next_pause_ms(struct retry *retry)
{
    retry->pause_ms = retry->pause_ms ? earlier(2 * retry->pause_ms, PAUSE_MAX_MS) : PAUSE_MIN_MS;
    retry->seed = retry->seed * 6364136223846793005 + 1442695040888963407;
    return retry->pause_ms - (int64_t)(retry->seed >> 33) % (retry->pause_ms / 2);
}

void retry_fail(struct retry *retry, bool refused, int64_t now_ms)
{
    retry->has_failed = true;
    retry->exhausted = refused || now_ms >= retry_deadline_ms(retry);
    retry->next_ms = retry->exhausted
                         ? now_ms + PAUSE_EXHAUSTED_MS
                         : earlier(now_ms + next_pause_ms(retry), retry_deadline_ms(retry));
}

void retry_end_outage(struct retry *retry)
{
    retry->in_outage = retry->has_failed = retry->exhausted = false;
    retry->pause_ms = retry->next_ms = 0;
}

void retry_hurry(struct retry *retry, int64_t now_ms)
{
    retry->has_failed = false;
    retry->next_ms = now_ms;
}

static bool was_away(const struct retry *retry, int64_t now_ms)
{
    return now_ms - retry->last_step_ms > PAUSE_EXHAUSTED_MS;
}

void retry_reconsider(struct retry *retry, int64_t now_ms)
{
    if (was_away(retry, now_ms))
        retry_end_outage(retry);
}

void retry_begin_wait(struct retry *retry, int64_t now_ms)
{
    if (retry->exhausted)
        retry->next_ms = now_ms;
    else if (was_away(retry, now_ms))
        retry->since_ms = now_ms; /* the server was not tried while the caller was away */
    retry->exhausted = false;
}
