/* Which job took which of a store's deltas. The store and the cluster's state each keep a record,
 * and the two differ only if a restored copy has used delta numbers again. */
#pragma once

#include "daemon/tree/plan.h"

/* That a store remembers. Jobs in which it took nothing do not count. */
#define MAX_RUNS 16

void runs_inherit(Piece__Member *member, const Piece__Member *old);

/* Whether the delta at the store's watermark is known to be another than the one counted. */
bool runs_diverge(const struct roster *roster, const Piece__Report *report);

/* Adds the store's runs, and this job's after them, to the settlement and to the roster. */
void runs_begin(struct planning *planning, const Piece__Report *report);
