#include "daemon/stats/sort.h"

#include <string.h>

#define FEW_ITEMS 12
#define DIGIT_MAX_BITS 8

static void sort_by_insertion(uint32_t *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        uint32_t item = items[i];
        size_t at = i;
        for (; at > 0 && items[at - 1] > item; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* A radix sort of each number's distance from the least, which seldom needs over two passes. */
void sort_numbers(uint32_t *items, size_t count, unsigned low_bits)
{
    if (count <= FEW_ITEMS) {
        sort_by_insertion(items, count);
        return;
    }
    uint32_t least = UINT32_MAX, most = 0, other[SORT_MAX_ITEMS], *from = items, *to = other;
    for (size_t i = 0; i < count; i++) {
        least = items[i] < least ? items[i] : least;
        most = items[i] > most ? items[i] : most;
    }
    least = least >> low_bits << low_bits;
    unsigned bits = 32 - (unsigned)__builtin_clz((most - least) >> low_bits | 1);
    unsigned passes = (bits + DIGIT_MAX_BITS - 1) / DIGIT_MAX_BITS;
    unsigned digit_bits = (bits + passes - 1) / passes;
    uint32_t mask = (1u << digit_bits) - 1;
    for (unsigned shift = low_bits; passes-- > 0; shift += digit_bits) {
        uint32_t starts[1 << DIGIT_MAX_BITS];
        memset(starts, 0, (mask + 1) * sizeof *starts);
        for (size_t i = 0; i < count; i++)
            starts[(from[i] - least) >> shift & mask]++;
        for (uint32_t digit = 0, start = 0; digit <= mask; digit++) {
            start += starts[digit];
            starts[digit] = start - starts[digit];
        }
        for (size_t i = 0; i < count; i++)
            to[starts[(from[i] - least) >> shift & mask]++] = from[i];
        uint32_t *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != items)
        memcpy(items, from, count * sizeof *items);
}
