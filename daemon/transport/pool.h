/* Memory that a node shares with its relay, so that a large piece crosses their socket as a number.
 * The relay decrypts straight into it, and what the node passes on to its children is encrypted
 * from the same bytes. The relay keeps its MPI messages there too, which spares it new pages.
 *
 * The pool is cut into slots, each with a count of its holders in both processes. Either process
 * takes a free slot, and fills it before it tells the other. A pool lasts for one job, so the holds
 * of a process that dies need no cleaning up. */
#pragma once

#include "daemon/series/piece.h"

#define POOL_SLOTS 256
/* A full Part has its ids beside PIECE_TARGET_BYTES of moments. */
#define POOL_SLOT_BYTES (PIECE_TARGET_BYTES + PIECE_TARGET_BYTES / 8)
#define NO_SLOT 0 /* slots count from 1 */

struct pool;

/* Returns the descriptor of a new pool's memory, or -1. */
int pool_make_memory(void);
/* Returns NULL if that is no pool's descriptor. The caller still owns it. */
struct pool *pool_open(int descriptor);
/* The memory stays until its pieces have been released too. Does nothing for NULL. */
void pool_close(struct pool *pool);

/* As piece_new, but in a slot if one is free and the piece is of a size to gain by it. `pool` may
 * be NULL. */
struct piece *pool_piece_new(struct pool *pool, enum piece_kind kind, size_t size);

/* Returns a hold on an equal piece that is in a slot, or else on the piece itself. */
struct piece *pool_share(struct pool *pool, struct piece *piece);

/* Returns the piece's slot with a hold for the other process, or NO_SLOT if it is not in one. */
uint16_t pool_lend(struct pool *pool, const struct piece *piece);
/* Makes a piece of a slot that was lent. Returns NULL if the numbers are out of range. */
struct piece *pool_borrow(struct pool *pool, uint16_t slot, enum piece_kind kind, size_t size);
