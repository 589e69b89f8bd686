/* Finds the code that the library calls and does not link: the program's MPI, and libwelford. */
#pragma once

#include <stdbool.h>

#include "client/lib/welford.h"

/* Returns the function that the program would have called by this name without the library, or
 * NULL. That is MPI's own, or another profiler's, which thus still sees the call. */
void *loader_find_next(const char *name);

/* The size of the thread-local data of the program and its libraries. */
size_t loader_thread_local_bytes(void);

/* clang-format off */
#define LIBWELFORD_FUNCTIONS(EACH) \
    EACH(open) EACH(close) EACH(error) EACH(set_window_bytes) EACH(connect) EACH(series_open) \
    EACH(push) EACH(push_summaries) EACH(poll) EACH(flush)
/* clang-format on */

struct libwelford {
#define DECLARE(name) __typeof__(welford_##name) *(name);
    LIBWELFORD_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* Loads libwelford, whose symbols stay out of the program's sight. Returns NULL, or why it
 * failed. */
const char *loader_open_libwelford(struct libwelford *library);
