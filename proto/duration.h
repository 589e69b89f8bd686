/* Durations as people write them: 50ms, 1.5s, 5m, 1h30m, 7d. */
#pragma once

#include <stdint.h>

#include "proto/error.h"
#include "proto/text.h"

#define DURATION_TEXT_SIZE 32

/* A number needs its unit, except 0. The longest duration is ten years. */
bool duration_parse(struct text text, int64_t *ms, struct error *error);

/* Writes the duration in the largest unit that is exact. Returns `out`. */
const char *duration_format(int64_t ms, char out[DURATION_TEXT_SIZE]);
