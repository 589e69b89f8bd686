/* What a status says of the hosts' conditions: their warnings, and how their tokens and settings
 * differ. Hosts that say the same share a line, which names a few of them and counts the rest. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/replica/snapshot.h"

/* Of different warnings. One more line counts the rest. */
#define HOSTS_MAX_WARNINGS 10

/* The node that answers. It knows its own condition sooner than the roster does. */
struct own_host {
    const char *name;
    const Piece__Condition *condition;
};

/* Appends to the status's warnings, and fills its differences. A node with no job speaks only of
 * itself. */
void hosts_describe(const struct snapshot *snapshot, struct own_host own, struct arena *arena,
                    Welford__Status *status);
