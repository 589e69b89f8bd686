/* The answer to a Query, a page at a time and all from one snapshot. A page costs a bounded amount
 * of work, so it may be empty. */
#pragma once

#include "daemon/query/select.h"

struct answer {
    struct arena arena;
    struct selector selector;

    const struct snapshot *snapshot;
    struct selection selection;
    bool begun;
};

/* Copies what it needs of `query`. Call answer_free after a failure too. */
bool answer_init(struct answer *answer, const Welford__Query *query, struct error *error);

/* The caller holds `snapshot` until it has sent the last page, which points into it. */
void answer_begin(struct answer *answer, const struct snapshot *snapshot);
Welford__Answer *answer_next_page(struct answer *answer, int64_t now_us, struct arena *arena);

void answer_free(struct answer *answer);
