/* What the operator is told about a violation of the safety rule. docs/failures.md quotes these
 * messages. */
#pragma once

#include "daemon/tree/safety.h"
#include "proto/error.h"

/* Says why the job refuses to start, and what to do about it. Returns false, as error_set does. */
bool plan_explain_refusal(const struct safety *safety, struct error *error);

/* Says what --accept-loss has given up by waiving the violation. The text is in `safety`'s arena.
 */
char *plan_explain_loss(const struct safety *safety, const struct violation *violation);
