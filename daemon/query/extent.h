/* Describes the archive as a whole, for a status. */
#pragma once

#include "daemon/replica/snapshot.h"
#include "proto/error.h"

/* Returns NULL if the archive is off. The message lives in `arena`. */
Welford__Archive *extent_describe(const struct snapshot *snapshot, struct arena *arena);
