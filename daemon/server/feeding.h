/* Joins the workers' feeds (intake/feed.h) to the memory that they share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/intake/feed.h"

struct service;
struct store;

struct feeding {
    struct feed_memory memory;
    pthread_mutex_t lock;
    _Atomic uint64_t deliveries;
};

bool feeding_open(struct feeding *feeding, struct store *store, struct error *error);

static inline uint64_t feeding_next_delivery(struct feeding *feeding)
{
    return ++feeding->deliveries;
}

void feeding_describe(struct feeding *feeding, Welford__Status *status);

/* A wait for every worker's samples so far. The answer to a point that was sent again needs it,
 * since any worker may have taken the first. All zero begins one. */
struct commit_wait {
    unsigned worker;
    uint64_t seals;
};

/* If it is not over, ask again SHORTLY. */
bool commit_wait_is_over(struct commit_wait *wait, const struct service *service);
