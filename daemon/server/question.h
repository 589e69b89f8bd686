/* One open question, on any protocol. The asker pulls its replies, so a slow reader holds a
 * snapshot, until a deadline, and no more than a page of memory. */
#pragma once

#include "daemon/server/worker.h"

struct question;

/* `request` is a Query, a StatusQuery, a Backup or a command; anything else fails as a BAD_REQUEST.
 * The worker runs `wake` when question_next may have more. The asker must cancel that task before
 * it frees it. */
struct question *question_open(struct worker *worker, const Welford__Request *request,
                               struct task *wake);

/* Has a Query answered `times` over, all from one snapshot. Call it before the first reply. */
void question_repeat(struct question *question, unsigned times);

/* Overrides the query's skip_sketches for the answers that follow. Call it between two of them. */
void question_read_sketches(struct question *question, bool reads);

/* The next reply, in `arena` and valid until the next call; NULL if it must wait for `wake`. An
 * Error is the last, and the asker counts it. Take one reply a turn: `wake` runs for the next. */
const Welford__Reply *question_next(struct question *question, struct arena *arena);
bool question_is_answered(const struct question *question);

/* Whether the next reply is an Error. The asker takes that reply even for a client that is not
 * reading, so that the refusal is counted. */
bool question_has_failed(const struct question *question);

/* The error of a question that has replied with one. It lasts until the question is closed. */
const struct error *question_error(const struct question *question);

/* Does nothing for NULL. */
void question_close(struct question *question);

/* Gives a WORK_RESULT or a WORK_REPLY to the question that waits for it. */
void question_take_result(struct worker *worker, const struct work *work);
