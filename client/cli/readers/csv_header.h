/* The name of a column, as a file writes it and as a user asks for it. Pure. */
#pragma once

#include "proto/key.h"

/* A byte more than a name may have, so that a header that is too long is refused and not cut. */
#define CSV_HEADER_SIZE (NAME_MAX_BYTES + 2)

/* Writes a header with consecutive blanks as one space, and without the # of a comment. It is cut
 * to fit. Returns `out`. */
char *csv_header_tidy(struct text header, char out[CSV_HEADER_SIZE]);

/* The unit in brackets at the end of a tidy header, or "". */
const char *csv_header_unit(const char *header);

/* Whether two tidy headers both have a unit, and the same name before it. */
bool csv_header_has_same_quantity(const char *header, const char *other);

/* Whether a header is the one that a user means by `wanted`: letter case, the kind of blanks, a #
 * before it and a unit in brackets after it do not matter. */
bool csv_header_matches(struct text header, const char *wanted);
