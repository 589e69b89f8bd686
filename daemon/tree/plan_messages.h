/* What the operator is told about a violation of the safety rule. docs/failures.md quotes these
 * messages. */
#pragma once

#include "daemon/tree/safety.h"
#include "proto/error.h"

/* Says why the job refuses to start, and what to do about it. Returns false, as error_set does. */
bool plan_explain_refusal(const struct safety *safety, struct error *error);

/* These return text in the arena. They say what was given up by waiving a violation, why a store is
 * barred and what to do about it, and where to read the notices that the roster has no place for.
 */
char *plan_explain_loss(const struct safety *safety, const struct violation *violation);
char *plan_explain_bar(const struct safety *safety, const struct violation *violation);
char *plan_explain_more(struct arena *arena, size_t count, const char *root);
