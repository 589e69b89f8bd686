/* Incarnations: the record of which job took which of a store's deltas.
 *
 * At each start, every store begins an incarnation, which has the job's random id and the store's
 * last delta so far. The store keeps its incarnations in its settlement, and the cluster keeps them
 * in the roster. The two disagree only if a restored copy has used delta numbers again, which the
 * numbers alone would not show. */
#pragma once

#include "daemon/tree/plan.h"

/* The most incarnations that a store remembers. Jobs in which it took no delta do not count. */
#define MAX_INCARNATIONS 16

/* Copies a node's incarnations from its entry in the last roster to its entry in the new one. */
void incarnations_inherit(Piece__Member *member, const Piece__Member *old);

/* Whether the roster and the store name different jobs for the store's delta `watermark`. If so,
 * the cluster has counted another delta under that number. False if either has no record of it. */
bool incarnations_diverge(const Piece__Roster *roster, const Piece__Report *report,
                          uint64_t watermark);

/* Begins this job's incarnation of the store. The plan's settlement gets it after the earlier ones
 * that the store remembers. The roster gets those from the one that took the watermark's delta
 * on. */
void incarnations_begin(struct planning *planning, const Piece__Report *report);
