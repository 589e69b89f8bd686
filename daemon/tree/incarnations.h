/* Which job took which of a store's deltas. The store and the cluster's state each keep a record,
 * and the two differ only if a restored copy has used delta numbers again. */
#pragma once

#include "daemon/tree/plan.h"

/* That a store remembers. Jobs in which it took nothing do not count. */
#define MAX_INCARNATIONS 16

void incarnations_inherit(Piece__Member *member, const Piece__Member *old);

/* Whether the delta at the store's watermark is known to be another than the one counted. */
bool incarnations_diverge(const Piece__Roster *roster, const Piece__Report *report,
                          uint64_t watermark);

/* Adds the store's incarnations, and this job's after them, to the settlement and to the roster. */
void incarnations_begin(struct planning *planning, const Piece__Report *report);
