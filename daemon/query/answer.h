/* The answer to a Query, a page at a time and all from one snapshot. Each step is a bounded amount
 * of work, so a page may be empty. */
#pragma once

#include "daemon/query/compare.h"
#include "daemon/query/select.h"

struct answer {
    /* The query. */
    struct arena arena;
    struct selector selector;
    int64_t window_ms;
    struct grouping grouping;
    bool merges, compares;
    Welford__Compare compare;

    /* The answer so far. Keys are sorted, so groups are gathered and sent one name at a time. */
    struct window window;
    struct selection selection;
    struct selection start_search; /* a pass before it, which finds where the window begins */
    const struct key *held_back;   /* the first series of the next name */
    struct groups groups;
    bool begun, gathered;
    struct order_cursor next_group;
    struct standing *standings;
    size_t standings_sent;
    uint64_t left_out; /* of a comparison: series that lack a tag */
};

/* Copies what it needs of `query`, and checks it against `snapshot`'s settings. Call answer_free
 * after a failure too. */
bool answer_init(struct answer *answer, const Welford__Query *query,
                 const struct snapshot *snapshot, struct error *error);

/* Starts the answer, also anew. The caller holds `snapshot` until the last page. */
void answer_begin(struct answer *answer, const struct snapshot *snapshot);

/* `*page` lives in `arena`. It is NULL while there is more to read before the first page. */
bool answer_step(struct answer *answer, int64_t now_us, struct arena *arena, Welford__Answer **page,
                 struct error *error);

/* Frees what the answer so far holds. */
void answer_end(struct answer *answer);
void answer_free(struct answer *answer);
