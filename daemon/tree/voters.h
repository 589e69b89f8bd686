/* The voters: the hosts of which a job of lasting nodes needs a majority. majority.c has that rule.
 * This module chooses them. There is one until three hosts can launch, and then three. */
#pragma once

#include "daemon/tree/roster.h"

#define MAX_VOTERS 3

/* The voters' names are borrowed. */
struct voters {
    Piece__Voter at[MAX_VOTERS];
    size_t count;
};

static inline size_t voters_majority(size_t count)
{
    return count / 2 + 1;
}

static inline bool voter_is(const Piece__Voter *voter, const char *name, uint64_t store)
{
    return voter->store ? voter->store == store : strcmp(voter->name, name) == 0;
}

struct voters voters_of(Piece__Voter *const *list, size_t count);

/* The voters that a job needs after this settlement, apart from any old ones. */
struct voters voters_of_settlement(const Piece__Settlement *settlement);

const Piece__Voter *voters_find(const struct voters *voters, const char *name);
bool voters_equal(const struct voters *a, const struct voters *b);

/* Returns the voters that a job with this roster should have, in place of `current`. Those are none
 * in a new cluster and in a take-over. `replaced` names a voter that the operator wants replaced,
 * or is empty. The result is empty only if `current` is, and no member is fit. */
struct voters voters_choose(const struct roster *roster, const struct voters *current,
                            const char *replaced);

/* Whether a new job of the same nodes would choose other voters than the roster has. */
bool voters_would_change(const struct roster *roster);
