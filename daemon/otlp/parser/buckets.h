/* Turns the buckets of an exponential histogram into the bins of a sketch. Pure. */
#pragma once

#include "daemon/stats/histogram.h"
#include "otlp.pb-c.h"
#include "proto/error.h"

/* Refuses buckets that contradict the point's count, or hold values that no sample may have. */
bool otlp_buckets_check(const Otlp__ExponentialPoint *point, struct error *error);

/* Takes a point that passed the check. Returns NULL, or the reason why no bins can hold its values
 * within the error that they would state. `bins` is then not filled. */
const char *otlp_buckets_read(const Otlp__ExponentialPoint *point, struct histogram *bins);
