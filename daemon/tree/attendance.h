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

/* Adds a span in which this node did not run to its own health. `state` is its last epoch. */
void attendance_note_pause(Piece__Health *health, const struct snapshot *state, int64_t from_us,
                           int64_t to_us);

/* Follows a change in the member's presence or health. `clock_ms` is the time of the last epoch. */
void attendance_update(Piece__Member *member, int64_t clock_ms);
