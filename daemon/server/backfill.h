/* Keeps a backfill from outrunning the store, the rounds and the archive.
 *
 * Other samples fold into a few deltas however long they wait, but *old* ones (series/backlog.h)
 * take memory for each series and each of the archive's buckets. So while too many wait, input that
 * has an old sample is left unread, which slows its sender. The input is judged before it is taken,
 * so many short connections gain nothing, and a sender of other samples is never slowed. */
#pragma once

#include "daemon/server/worker.h"

/* How a protocol tells whether input has a sample that is dated before `unix_seconds`. The input
 * may begin and end anywhere in a message. */
typedef bool dated_test(struct text input, double unix_seconds);

/* Whether senders of old samples must wait. Ask again SHORTLY. */
bool backfill_must_wait(const struct worker *worker);

/* Whether twice as much waits as slows them. Old samples whose sender cannot be slowed, as over UDP
 * or in a drain, are then refused. */
bool backfill_is_full(const struct worker *worker);

/* The time, in seconds since 1970, before which a sample is now old. */
double backfill_old_before(struct worker *worker);
