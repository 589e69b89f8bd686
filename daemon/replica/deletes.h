/* The latest deletes, in copy-on-write memory. They tell a point that is sent anew from a retry.
 * All zero is empty. */
#pragma once

#include "daemon/replica/cow.h"
#include "proto/text.h"

#define DELETES_KEPT 256

struct past_delete {
    int64_t clock_ms;
    size_t size;
    char request[]; /* a packed welford.Delete */
};

struct deletes {
    struct cow_array ring;
    uint32_t count; /* of all there have been, which are numbered from 1 */
};

/* Returns NULL if that delete is not kept. */
const struct past_delete *deletes_read(const struct deletes *deletes, uint32_t number);

void deletes_add(struct cow *cow, struct deletes *deletes, int64_t clock_ms, struct text request);
void deletes_clear(struct cow *cow, struct deletes *deletes);
