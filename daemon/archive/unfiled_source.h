/* A source that reads unfiled samples, which it sorts first. */
#pragma once

#include "daemon/archive/source.h"
#include "daemon/query/select.h"

/* The samples must outlast the source, and no delete may have come between them. With a `selector`,
 * it has only the series that match. */
struct source *unfiled_source(const struct unfiled *const *unfiled, size_t count,
                              const struct selector *selector);
