/* What follows from a Coverage message, worked out once for every form of an answer. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "welford.pb-c.h"

/* False if the node has not been in a job yet. Its answer is then empty whatever the cluster holds,
 * and it cannot tell which other nodes are running. */
static inline bool coverage_has_epoch(const Welford__Coverage *coverage)
{
    return coverage->epoch > 0 || coverage->nodes_reporting > 0;
}

/* The share of the expected nodes' time in the span whose samples the answer has, from 0 to 1. */
static inline double coverage_share(const Welford__Coverage *coverage)
{
    return coverage_has_epoch(coverage) ? 1 - coverage->uncovered : 0;
}

/* A 0.1.0 node ignores a query's span and step, and so does not echo them. */
static inline bool coverage_echoes(const Welford__Coverage *coverage, const Welford__Query *query)
{
    return coverage->asked_from_unix_ms == query->from_unix_ms &&
           coverage->asked_to_unix_ms == query->to_unix_ms && coverage->step_ms == query->step_ms;
}

static inline bool coverage_names_late(const Welford__Coverage *coverage, const char *node)
{
    for (size_t i = 0; i < coverage->n_late; i++)
        if (strcmp(coverage->late[i], node) == 0)
            return true;
    return false;
}
