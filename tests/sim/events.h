/* The virtual clock, and what is due on it. Events of one instant run in the order of adding. */
#pragma once

#include "daemon/series/piece.h"

#define MS INT64_C(1000)
#define SECOND (1000 * MS)

struct world;
struct rank;

struct event {
    void (*run)(struct world *, const struct event *);
    /* The rank that it runs on, if any. It waits while that is stopped, and is dropped if that has
     * ended. */
    struct rank *rank;
    void *subject;
    uint64_t number;
    struct piece *piece; /* released after it has run */

    int64_t at_us;
    uint64_t order;
};

/* A zeroed queue is empty, and its clock is at 0. */
struct events {
    int64_t now_us;
    uint64_t added;
    VEC(struct event) heap;
};

void events_add(struct events *events, int64_t at_us, struct event event);

/* Takes the next event that is due by `until_us`, and moves the clock to it. */
bool events_take(struct events *events, int64_t until_us, struct event *event);
void events_clear(struct events *events);
