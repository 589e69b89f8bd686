/* A node's refusals, counted by reason and logged at a bounded rate. Any thread may call these. */
#pragma once

#include <pthread.h>

#include "daemon/intake/tally.h"

struct refusals {
    pthread_mutex_t lock;
    uint64_t total;
    struct refusal_count {
        uint64_t count, logged;
        int64_t log_debt_us; /* each logged line adds a period; none is logged while it is a burst
                                ahead */
        char latest[sizeof(struct error)];
    } reasons[REASON_COUNT];
};

void refusals_init(struct refusals *refusals);

/* `sender` is an address. */
void refusals_add(struct refusals *refusals, const struct error *error, const char *sender);
void refusals_add_tally(struct refusals *refusals, const struct tally *tally, const char *sender);

/* Logs the refusals that the bound on the log's rate held back, once that bound allows. */
void refusals_tick(struct refusals *refusals);

uint64_t refusals_total(struct refusals *refusals);
size_t refusals_encode(struct refusals *refusals, struct arena *arena, Welford__Refusal ***list);
