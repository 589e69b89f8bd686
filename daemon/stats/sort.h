/* Sorts a few thousand numbers, several times as fast as qsort. Pure. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SORT_MAX_ITEMS 4096

/* Sorts by the bits above `low_bits`. Items that are equal there must be in rising order. */
void sort_numbers(uint32_t *items, size_t count, unsigned low_bits);
