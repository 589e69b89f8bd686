#include "daemon/stats/sort.h"

#include <string.h>

#define FEW_ITEMS 12
#define DIGIT_MAX_BITS 8
#define MAX_PASSES (32 / DIGIT_MAX_BITS)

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
    /* The counts of all digits are taken in one pass, where they wait less for each other. */
    uint16_t starts[MAX_PASSES][1 << DIGIT_MAX_BITS];
    for (unsigned pass = 0; pass < passes; pass++)
        memset(starts[pass], 0, (mask + 1) * sizeof **starts);
    for (size_t i = 0; i < count; i++) {
        uint32_t digits = (items[i] - least) >> low_bits;
        for (unsigned pass = 0; pass < passes; pass++, digits >>= digit_bits)
            starts[pass][digits & mask]++;
    }
    for (unsigned pass = 0, shift = low_bits; pass < passes; pass++, shift += digit_bits) {
        for (uint32_t digit = 0, start = 0; digit <= mask; digit++) {
            uint32_t size = starts[pass][digit];
            starts[pass][digit] = (uint16_t)start;
            start += size;
        }
        for (size_t i = 0; i < count; i++)
            to[starts[pass][(from[i] - least) >> shift & mask]++] = from[i];
        uint32_t *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != items)
        memcpy(items, from, count * sizeof *items);
}
