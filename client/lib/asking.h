/* One question on its way: it finds a server, moves on from one that fails, and gives the reply a
 * page at a time. ask.h states the rules. A caller may leave it between any two steps. */
#pragma once

#include "client/lib/race.h"
#include "client/lib/welford.h"

struct asking {
    enum {
        ASKING_CONNECTING,
        ASKING_WAITING,
        ASKING_ANSWERED,
        ASKING_FAILED
    } state;
    welford *handle;
    struct connection *connection;
    const Welford__Request *question;
    int timeout_ms;
    int64_t deadline_ms; /* for the next page; 0 until the wait for a later one begins */
    int64_t end_ms;
    int64_t check_ms; /* when to check on the server, if it has said nothing */
    struct race race; /* for the connection, or for that check */
    size_t races_left;
    bool is_reused; /* the connection is an earlier question's */
    bool sent;
    bool has_page; /* so the question cannot move to another server */
};

bool asking_check_size(const Welford__Request *question, struct error *error);

/* `connection` is closed, or was left open by an answered question. It and `question` must outlast
 * the asking. */
void asking_start(struct asking *asking, welford *handle, struct connection *connection,
                  const Welford__Request *question, int timeout_ms, int64_t end_ms);

/* Waits for the next page of a question that is not yet answered, and returns IO_AGAIN if
 * `until_ms` comes first. At IO_DONE the caller frees `*page`. At IO_FAILED the asking has ended,
 * and the connection has the failure. */
enum io asking_next(struct asking *asking, int64_t until_ms, Welford__Reply **page);

/* Closes the connection unless the question was answered, since nothing else stops a reply. */
void asking_end(struct asking *asking);
