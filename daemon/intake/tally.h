/* A tally counts refusals by reason, and keeps one message for each reason as an example. */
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

static inline uint64_t tally_total(const struct tally *tally)
{
    return tally ? tally->total : 0;
}

/* Both add to `*tally`, and allocate it if it is NULL. The first message for each reason stays. */
void tally_add(struct tally **tally, const struct error *error, uint64_t count);
void tally_merge(struct tally **tally, const struct tally *other);

/* Makes a Refusal in `arena` for each reason that has a count, and returns how many. `tally` may be
 * NULL. */
size_t tally_encode(const struct tally *tally, struct arena *arena, Welford__Refusal ***refusals);
void tally_free(struct tally *tally);
