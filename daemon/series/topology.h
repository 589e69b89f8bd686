/* The binomial tree. At step i of a broadcast, each rank j < 2^i sends to rank j + 2^i; a reduce
 * takes the same steps backwards. Either is done in ceil(lg p) steps. */
#pragma once

#define TOPOLOGY_MAX_CHILDREN 31

/* The value of the highest bit that is set in `rank`, which must be above 0. */
static inline int topology_top_bit(int rank)
{
    return 1 << (31 - __builtin_clz((unsigned)rank));
}

/* The rank's parent, or -1 for the root. */
static inline int topology_parent(int rank)
{
    return rank == 0 ? -1 : rank - topology_top_bit(rank);
}

/* Lists the rank's children in the order of a broadcast, the largest subtree first, and returns how
 * many there are. */
static inline int topology_children(int rank, int size, int children[TOPOLOGY_MAX_CHILDREN])
{
    int count = 0;
    for (long step = rank == 0 ? 1 : 2L * topology_top_bit(rank); rank + step < size; step *= 2)
        children[count++] = (int)(rank + step);
    return count;
}
