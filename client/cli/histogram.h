/* A series' distribution, drawn with bars of text. Pure, but for the stream. */
#pragma once

#include <stdio.h>

#include "proto/statistic.h"

/* Draws the distribution within `columns`, or says why the series has none. It takes at most
 * `max_lines`, unless the simplest drawing needs more. Returns the number of lines. */
int histogram_draw(FILE *out, const Welford__Statistics *series, int columns, int max_lines);
