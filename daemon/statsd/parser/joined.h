/* Separates StatsD messages that have no newline between them. Ruby's client writes
 * NAME:VALUE|TYPE[|@RATE] with no newline, also to TCP. None of its types starts another, so the
 * next name begins where the type ends. */
#pragma once

#include "daemon/statsd/parser/line.h"

/* If another message follows the first of `rest`, which has no newline, takes the first off it.
 * Bytes that come later never change a cut, so it does not depend on where a read ends.
 *
 * A name may start with a digit, so "@0.25x" is 0.25 and "x", or 0.2 and "5x". Both messages then
 * get that field, for which the grammar refuses them. */
bool statsd_cut_joined(struct text *rest, struct text *first);
