/* What became of the samples that a handle was given. Pure. */
#pragma once

#include "client/lib/welford.h"
#include "proto/error.h"

#define TALLY_MAX_REASONS 32

struct tally {
    uint64_t acknowledged, refused_by_node, refused_by_library, in_doubt, reconnects;
    uint64_t invalid, invalid_in_doubt;
    struct error node_refusal; /* the latest */
    size_t reason_count;
    struct tally_reason {
        struct welford_refusal refusal;
        char name[REASON_NAME_SIZE];
        char message[sizeof(struct error)];
    } reasons[TALLY_MAX_REASONS];
};

/* Adds `count` to the entry for `reason`. The caller updates the totals itself. */
void tally_refusal(struct tally *tally, const char *reason, const char *message, uint64_t count);

/* Counts `samples` that a node has settled, `refused` of them for the reasons given. */
void tally_settled(struct tally *tally, uint64_t samples, uint64_t refused,
                   Welford__Refusal *const *refusals, size_t refusal_count);
