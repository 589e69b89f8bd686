/* The samples of an intake that its own folds cannot hold: those that their sender dated earlier,
 * and those whose bucket ended before a seal. They wait in dated folds, or else in a backlog.
 *
 * This header is for intake.c alone. */
#pragma once

#include "daemon/intake/intake.h"

/* Adds a valid sample of weight 1 to dated folds, or refuses it. Returns false, and does neither,
 * if it is old or all of them are for other buckets. */
bool earlier_fold(struct intake *intake, uint32_t slot, double value, int64_t time_us);

/* Adds moments of that time to the backlog. Returns false if it refuses them. */
bool earlier_add(struct intake *intake, uint32_t slot, struct moments *moments, struct text sketch,
                 int64_t time_us);

/* Combines admitted samples into a delta of the backlog. Returns the memory that this adds. */
size_t earlier_combine(struct intake *intake, struct delta *delta, uint32_t slot,
                       const struct moments *moments, struct text sketch);

/* Appends all of them to `out`, as Parts that name their series by key. */
void earlier_seal(struct intake *intake, struct pieces *out);

void earlier_free(struct intake *intake);
