/* A welford_answer: the pages of an Answer, gathered into plain C structures. Pure. */
#pragma once

#include "client/lib/welford.h"
#include "proto/frame.h"

/* The only statistic that release 0.1.0 compares. */
#define STAT_MEAN "mean"

/* Returns NULL if memory runs out. */
welford_answer *answer_new(void);

/* The first page must have the coverage. Returns false if memory runs out. */
bool answer_add_page(welford_answer *answer, const Welford__Answer *page);
