/* Refusals counted by reason, each with one message as an example. */
#pragma once

#include "daemon/base/alloc.h"
#include "daemon/base/arena.h"
#include "proto/error.h"

struct tally {
    uint64_t total;
    struct {
        uint64_t count;
        char *message;
    } reasons[REASON_COUNT];
};

/* Makes the tally if it is NULL. Keeps the first message for each reason. */
void tally_add(struct tally **tally, const struct error *error, uint64_t count);
void tally_merge(struct tally **tally, const struct tally *other);

/* `tally` may be NULL. Returns how many. */
size_t tally_encode(const struct tally *tally, struct arena *arena, Welford__Refusal ***refusals);
void tally_free(struct tally *tally);
