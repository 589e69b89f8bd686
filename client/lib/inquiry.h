/* A query from its start to its answer, whose pages it checks and gathers. A watch has an answer
 * for each epoch, and outlasts its connections. */
#pragma once

#include "client/lib/asking.h"

/* All zeros while it is not open. */
struct inquiry {
    Welford__Request *request;
    struct connection *connection;
    int timeout_ms;
    struct asking asking;
    bool is_asking;
    int64_t resume_ms;       /* when it may next ask */
    welford_answer *partial; /* the pages so far of an answer that has more */
    /* Of a watch's latest answer. */
    uint64_t epoch;
    bool is_current; /* there was one, and it was not stale */
};

static inline bool inquiry_is_open(const struct inquiry *inquiry)
{
    return inquiry->request != NULL;
}

/* Takes over the request, and sends nothing yet. */
void inquiry_open(struct inquiry *inquiry, Welford__Request *request, struct connection *connection,
                  int timeout_ms);

/* As welford_ask_next. It closes the inquiry when the question ends. */
welford_status inquiry_next(struct inquiry *inquiry, welford *handle, int64_t until_ms,
                            welford_answer **answer);

/* The connection stays open only if the question was answered. */
void inquiry_close(struct inquiry *inquiry);
