/* Checks a caller's question, and puts it in the protocol's terms. */
#pragma once

#include "client/lib/welford.h"
#include "proto/frame.h"

/* After WELFORD_OK, `*request` shares nothing with the arguments, and the caller frees it with
 * welford__request__free_unpacked. A failure sets the handle's error. */
welford_status request_query(welford *handle, const struct welford_query *query,
                             Welford__Request **request);
welford_status request_delete(welford *handle, const char *pattern, const char *const *tags,
                              Welford__Request **request);
