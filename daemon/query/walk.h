/* Goes through the series that a selector matches, in key order, and reads what each has in a
 * window. The series are the snapshot's and the archive's together. */
#pragma once

#include "daemon/query/window.h"

/* What is known of when a series began. */
struct tenure {
    bool is_older;    /* it had samples before the window */
    int64_t since_ms; /* the end of the window's first bucket that has it, or INT64_MAX */
};

struct walk {
    struct window *window;
    bool ended;
    /* The current series, until the next call of walk_next. Its id is NO_ID if only the archive has
     * it. */
    const struct key *key;
    size_t reads;          /* how many buckets have been looked at for it */
    size_t stand_in_bytes; /* the size of the sketches that were merged for its stand-in */

    struct selection selection;
    const struct key *live; /* the snapshot's next series, if it has been found */
    struct text archived;   /* likewise the archive's */
    bool is_in_archive;
    struct tenure archived_tenure;
    double archived_count; /* in the window */
    uint32_t bucket;       /* the next to read of the history */
};

void walk_begin(struct walk *walk, struct window *window, const struct selector *selector);

/* Moves on to the next series, and takes the work off `budget`. Returns false once the budget is
 * spent, or the walk has `ended`. */
bool walk_next(struct walk *walk, size_t *budget);

/* Gives the series' next bucket with samples, which is valid until the next call. */
bool walk_read(struct walk *walk, struct record *record);
void walk_read_total(const struct walk *walk, struct record *record);

/* In place of reading the series: moves the window's start back to its first samples there. */
void walk_reach_back(struct walk *walk);

/* Call it once the series is read. */
struct tenure walk_tenure(const struct walk *walk);
