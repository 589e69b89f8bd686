/* The roster's record of when each node was taking samples, from which answers work out how much of
 * their span they cover (query/coverage.c).
 *
 * While a node is absent or late, the state lacks its samples from `missing_from_ms` on. When it is
 * back, its journal has brought them, except for the time before its process began. That becomes a
 * gap. Nobody records when a process died, so a gap begins at the last epoch that had the node's
 * samples, and can only be too long. A process that was paused knows for how long, and that becomes
 * a gap too. */
#pragma once

#include "daemon/replica/snapshot.h"

/* Copies a node's record from its entry in the last roster to its entry in the new one. */
void attendance_inherit(Piece__Member *member, const Piece__Member *old);

/* The member is in a job that goes on from `state`, and has taken samples since `from_ms`. */
void attendance_arrive(Piece__Member *member, int64_t from_ms, const struct snapshot *state);

/* A span of a node's monotonic clock, and for how much of it the node did not run. */
struct pauses {
    int64_t from_us, to_us, total_us;
};

/* Puts a node's own pauses into its health, with any earlier ones that `state` does not have. */
void attendance_report_pauses(Piece__Health *health, const char *name, const struct snapshot *state,
                              struct pauses pauses);

/* Follows a change in the member's presence or health. `clock_ms` is the time of the last epoch. */
void attendance_update(Piece__Member *member, int64_t clock_ms);
