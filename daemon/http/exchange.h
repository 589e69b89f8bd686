/* One request and its answer. A route writes the answer in steps, each a turn of the worker's loop,
 * and the next step waits until the client has taken the last. So a slow reader holds one page. */
#pragma once

#include "daemon/http/client.h"
#include "daemon/http/routes.h"
#include "daemon/server/question.h"
#include "proto/json.h"

enum exchange_stage {
    EXCHANGE_READING_HEAD,
    EXCHANGE_READING_BODY,
    EXCHANGE_WORKING, /* the route has not settled on a status yet */
    EXCHANGE_ANSWERING,
};

struct exchange {
    struct worker *worker;
    struct client *client;
    struct MHD_Connection *connection;
    const struct route *route;
    const struct file *file;       /* what is served, if it is an embedded file */
    const struct decoder *decoder; /* what reads the body, if it is a push */
    void *state;      /* the route's own, all zero at first; NULL once the route has ended */
    struct task step; /* runs the route's next step */
    struct question *question; /* what the route asks, or NULL; closed when the route ends */
    const char *if_late;       /* the message if the deadline passes */
    struct grant grant;        /* what its token allows; all zero if none was needed */

    enum exchange_stage stage;
    bool is_head, only_reads, suspended, refused, broken;
    bool is_replayed; /* the answer repeats an earlier one */
    unsigned status;
    const char *content_type;
    const char *header[2]; /* a further header's name and value, or NULL */
    char warnings[96]; /* what the answer lacks, for a header, if its body has no place for that */
    VEC(char) output;
    size_t sent;
};

/* ---- For routes ---- */

void exchange_write(struct exchange *exchange, const char *data, size_t size);
/* exchange_write as a json_sink_fn, whose context is the exchange. */
bool exchange_take(const char *data, size_t size, void *context);
void exchange_start_json(struct exchange *exchange, struct json_writer *json);

/* Takes the next reply to the exchange's question, if there is one, and gives it to `put`. An Error
 * fails the exchange instead. The route's next step comes when there may be another. */
void exchange_pull_reply(struct exchange *exchange,
                         void (*put)(struct exchange *exchange, const Welford__Reply *reply));

/* Sends what is written, with status 200. There is more to come. */
void exchange_send(struct exchange *exchange);

/* These two end the route and free its state. */
void exchange_finish(struct exchange *exchange, unsigned status);
/* Counts the refusal. A `status` of 0 follows from the reason. An answer that has begun is broken
 * off. */
void exchange_fail(struct exchange *exchange, unsigned status, const struct error *error);

unsigned exchange_status_for(reason_t reason);

/* Sets the exchange's deadline to `ms` from now. `if_late` says what did not happen. */
void exchange_allow(struct exchange *exchange, int64_t ms, const char *if_late);

/* Returns NULL if the request has no such header. */
const char *exchange_header(const struct exchange *exchange, const char *name);
unsigned exchange_count_headers(const struct exchange *exchange, const char *name);

/* ---- For http.c ---- */

/* Ends the route's work with `error`, at a deadline or a drain. Returns false if the client cannot
 * be told. */
bool exchange_interrupt(struct exchange *exchange, const struct error *error);
void exchange_cut(struct exchange *exchange, const struct error *error);

void *exchange_on_begin(void *unused, const char *target, struct MHD_Connection *connection);
enum MHD_Result exchange_on_request(void *unused, struct MHD_Connection *connection,
                                    const char *path, const char *method, const char *version,
                                    const char *body, size_t *body_size, void **context);
void exchange_on_end(void *unused, struct MHD_Connection *connection, void **context,
                     enum MHD_RequestTerminationCode code);
