/* The ways in which samples leave a replica for the archive. Each adds them to the unfiled ones, if
 * the archive is on and reaches back to them. A replica that trims notes only their spans. */
#pragma once

#include "daemon/replica/replica.h"

/* Takes the buckets that have aged out of the history, and frees them with their list.
 * `origin_unix_ms` dates them, as in the grid. */
void retire_buckets(struct replica *replica, struct buckets *left, int64_t origin_unix_ms);

/* Takes samples that are too late for the history. Call it before their new keys have ids. */
void retire_part(struct replica *replica, const Piece__Part *part, struct time_span span);

/* Takes what the history has of series that are about to expire. */
void retire_series(struct replica *replica, const uint32_t *ids, size_t count);

/* Takes a checkpoint's. */
void retire_saved(struct replica *replica, const Piece__Unfiled *saved);
