/* Builds the answer to a Query, a page at a time and all from one snapshot. Each step is a bounded
 * amount of work, so a page may be empty. */
#pragma once

#include "daemon/query/figures.h"
#include "daemon/query/lineup.h"

struct answer {
    /* The query. */
    struct arena arena;
    struct selector selector;
    struct period period;
    struct grouping grouping;
    struct detail detail;
    bool merges;
    struct criterion criterion;

    /* The answer so far. Keys are sorted, so groups are gathered and sent one name at a time. */
    struct window window;
    struct spans timeline;
    struct walk walk;
    bool has_start;         /* a first walk has found where the window begins */
    struct group held_back; /* the first series of the next name, if it has a key */
    struct groups groups;
    bool begun, gathered, has_no_keeper;
    struct order_cursor next_group;
    struct lineup lineup;
    size_t standings_sent;
    uint64_t left_out; /* the series that a comparison skips because they lack a tag of `by` */
};

/* Copies what it needs of `query`, and checks it against `snapshot`'s settings. Call answer_free
 * after a failure too. */
bool answer_init(struct answer *answer, const Welford__Query *query,
                 const struct snapshot *snapshot, struct error *error);

/* Starts the answer from `snapshot`, which the caller holds until the last page. `past` is that
 * snapshot's archive, which must last as long. With NULL, the answer has only what is in memory.
 * Call it again to answer the same query once more. */
void answer_begin(struct answer *answer, const struct snapshot *snapshot, struct past *past);

/* Does one step of work, and sets `*page` to the next page, which lives in `arena`. `*page` is NULL
 * while there is more to read before the first page. */
bool answer_step(struct answer *answer, int64_t now_us, struct arena *arena, Welford__Answer **page,
                 struct error *error);

/* answer_end frees the answer so far, and keeps the query for another answer_begin. answer_free
 * frees both. */
void answer_end(struct answer *answer);
void answer_free(struct answer *answer);
