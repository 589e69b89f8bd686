/* Incarnations: the record of which process took which of a store's deltas.
 *
 * Each process begins an incarnation of its stores, which has a random id and the store's last
 * delta so far. The store keeps its incarnations with its settlement, before it takes a delta, and
 * the cluster keeps them in the roster. The two disagree only if a restored copy has used delta
 * numbers again, which the numbers alone would not show. */
#pragma once

#include "daemon/tree/roster.h"

/* The most incarnations that a store remembers. Those in which it took no delta do not count. */
#define MAX_INCARNATIONS 16

/* Gives the report of a store that was just opened the incarnations that its settlement remembers,
 * and then the one of this process. */
void incarnations_begin(Piece__Report *report, uint64_t process);

/* Copies a node's incarnations from its entry in the last roster to its entry in the new one. */
void incarnations_inherit(Piece__Member *member, const Piece__Member *old);

/* Keeps the incarnations of a node that leaves the roster, or those of an old roster's `former`,
 * which may be NULL. Like its watermarks, they are needed if its store comes back. */
void incarnations_keep(struct roster *roster, const Piece__Member *former);

/* Whether the roster and the store name different processes for the store's delta `watermark`. If
 * so, the cluster has counted another delta under that number. False if either has no record. */
bool incarnations_diverge(const Piece__Roster *roster, const Piece__Report *report,
                          uint64_t watermark);

/* Gives the roster the store's incarnations, from the one that took the watermark's delta on. */
void incarnations_enter(struct roster *roster, const Piece__Report *report);
