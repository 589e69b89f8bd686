/* Decimal text to double and back, exactly, whatever the locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NUMBER_TEXT_SIZE 32

/* Reads the number at the start of [begin, end), which may have a + sign. Returns its end, or
 * NULL. "nan", "inf" and overflows are read as such: the caller checks the range. */
const char *number_scan(const char *begin, const char *end, double *value);

/* Like number_scan, but fails unless the number is all of the text. */
bool number_parse(const char *text, size_t size, double *value);

/* Like number_parse, but fails unless the number is whole and from `least` to `most`. `most` may
 * not exceed 2^53. */
bool number_parse_whole(const char *text, size_t size, uint64_t least, uint64_t most,
                        uint64_t *value);

/* Writes the shortest text that reads back as `value`; whole numbers below 2^53 have no exponent.
 * Returns `out`. */
const char *number_format(double value, char out[NUMBER_TEXT_SIZE]);

#ifdef __cplusplus
}
#endif
