/* Numbers as people read them. Pure. Each function returns `out`. */
#pragma once

#include <stdint.h>

#include "proto/number.h"

#define FIGURE_SIZE NUMBER_TEXT_SIZE

/* A buffer that is valid to the end of the enclosing block. */
#define FIGURE ((char[FIGURE_SIZE]){0})

/* Writes six significant digits, and every digit before the point. NaN is written as "-". */
const char *figure_plain(double value, char out[FIGURE_SIZE]);

/* Like figure_plain, with as many more digits as it takes to show a thousandth of `spread`. So a
 * mean of 1.7e12 + 1.5 keeps its fraction, and a constant series is shown exactly. */
const char *figure_within(double value, double spread, char out[FIGURE_SIZE]);

/* Writes four significant digits, and every digit before the point. */
const char *figure_estimate(double value, char out[FIGURE_SIZE]);

/* Writes a duration, such as 350 us, 80 ms, 4.2 s, 6 min 52 s, 3 h 5 min, 2 d 4 h. */
const char *figure_seconds(double seconds, char out[FIGURE_SIZE]);

/* Writes a share from 0 to 1 as a percentage, such as 97.3% or "over 99.9%". Only 0 is written as
 * 0%, and only 1 as 100%. */
const char *figure_share(double share, char out[FIGURE_SIZE]);

/* Writes an epoch as the rounds since the cluster last started, such as 412 or "7 (2 restarts)". */
const char *figure_epoch(uint64_t epoch, char out[FIGURE_SIZE]);

/* Writes a size, such as 512 B or 1.5 KiB. */
const char *figure_bytes(double bytes, char out[FIGURE_SIZE]);
