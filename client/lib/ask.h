/* Questions in the protocol's own terms, for programs that link welford_core. They travel on a
 * connection of their own, one at a time, on the handle's thread. */
#pragma once

#include "client/lib/welford.h"
#include "proto/error.h"

/* `page` is valid during the call, and is never an Error. Returns false to end the question. */
typedef bool ask_page_fn(const Welford__Reply *page, void *context);

/* Sends `question` and calls `on_page` with each reply: the pages of an Answer or a backup, or the
 * one reply of any other kind. Until a page has come, the question moves on from a server that
 * fails or goes silent. A watch fails then. `timeout_ms` bounds the wait for the first page, over
 * all servers, and then for each later page.
 *
 * Fails with WELFORD_UNREACHABLE, WELFORD_TIMED_OUT, WELFORD_REFUSED (a node's Error),
 * WELFORD_INVALID, WELFORD_NO_MEMORY or WELFORD_FORKED. Ending the question from `on_page` is no
 * failure.
 *
 * A Delete is sent at most once, since a second could take samples pushed after the first. If no
 * reply says what became of it, the failure is WELFORD_IN_DOUBT. */
welford_status ask(welford *handle, const Welford__Request *question, int timeout_ms,
                   ask_page_fn *on_page, void *context);

/* Like ask, but fails with WELFORD_TIMED_OUT at `end_ms` on the monotonic clock. This gives a
 * deadline to a watch, whose answers otherwise go on until `on_page` ends them. */
welford_status ask_until(welford *handle, const Welford__Request *question, int timeout_ms,
                         int64_t end_ms, ask_page_fn *on_page, void *context);

/* Like ask, for a question whose reply is a Done, which it copies to `done`. */
welford_status ask_done(welford *handle, const Welford__Request *question, int timeout_ms,
                        Welford__Done *done);

/* Returns the handle's error: the text that welford_error gives, and its reason. After
 * WELFORD_REFUSED the reason is the node's own. */
const struct error *ask_error(const welford *handle);
