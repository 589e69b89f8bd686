/* The conditions of some ranks, on their way up the tree or in the roster. Each different one is
 * held once, with its ranks, so a large cluster whose nodes agree pays about two bytes a node. A
 * zeroed list is empty. */
#pragma once

#include "daemon/series/piece.h"

typedef VEC(Piece__Alike *) conditions_t;

/* Adds a copy. None of its ranks may be in the list already. */
void conditions_add(conditions_t *list, const Piece__Alike *alike);

/* Gives the ranks in `news` their new conditions. All ranks are below `size`. */
void conditions_update(conditions_t *list, const conditions_t *news, size_t size);

void conditions_free(conditions_t *list);
