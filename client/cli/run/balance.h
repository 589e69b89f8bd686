/* How long each rank of a job computed and waited, as the cluster knows it. */
#pragma once

#include "client/lib/welford.h"

struct rank_times {
    unsigned long rank;
    const char *node;
    double compute_seconds, wait_seconds;
    bool
        slow; /* a comparison marks it as high and odd or apart, or it is far ahead of all others */
};

struct balance {
    const char *job, *run;    /* their tags; `run` may be NULL */
    struct rank_times *ranks; /* in the order of their numbers */
    size_t count;
    unsigned long world_size; /* at least one more than the highest rank */
    welford_answer *compute;  /* which owns the nodes' names */
};

/* Asks a query of only the series that have the balance's tags. */
welford_status balance_ask_series(const struct balance *balance, welford *handle,
                                  struct welford_query query, int timeout_ms,
                                  welford_answer **answer);

/* Fills a balance that has only its tags. The caller frees it, also after a failure. */
welford_status balance_ask(struct balance *balance, welford *handle, int timeout_ms);

/* The share of its time in which a rank computed. */
double computing_share(const struct rank_times *times);

void balance_free(struct balance *balance);
