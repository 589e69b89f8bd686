/* An HTTP client's connection: its deadline, and the memory that it holds. */
#pragma once

#include <microhttpd.h>

#include "daemon/http/http.h"

#define REFUSED_REQUEST_MS 2000 /* the deadline of a client that will only be refused */

/* One worker's server. */
struct http {
    struct worker *worker;
    struct MHD_Daemon *daemon; /* NULL until its first client */
    uv_poll_t poll;
    struct task serve, rest;
    unsigned unprompted_turns; /* in which it served with no event to prompt it */
    TAILQ_HEAD(, client) clients;
    struct client *arriving; /* the client being added, until libmicrohttpd has taken it */
    size_t body_bytes, answer_bytes;
    size_t held_bytes; /* of `body_bytes`, those of pushes that were slowed for their old samples */
    int64_t drain_deadline_us; /* until then, a drain feeds the pushes that have begun */
    char host_name[256];
};

struct client {
    struct http *http;
    int descriptor;
    char peer[PEER_TEXT_SIZE];
    struct identity *identity; /* what its TLS session uses, or NULL */
    struct error *refusal;     /* the answer to its first request, or NULL */
    struct exchange *exchange; /* NULL between requests */
    int64_t deadline_ms;
    int64_t read_ms; /* when it last took some of an answer */
    size_t answer_bytes;
    bool has_asked, is_cut;
    bool may_be_sending; /* it may still be sending bytes that will not be read */
    TAILQ_ENTRY(client) link;
};

struct client *client_of(struct MHD_Connection *connection);

/* Sets the client's deadline to `ms` from now. */
void client_allow(struct client *client, int64_t ms);

/* Notes the memory that the client's answer holds. Past the worker's bound, this cuts off the other
 * clients that have not read for the longest. */
void client_hold_answer(struct client *client, size_t bytes);

void client_count_refusal(const struct client *client, const struct error *error);

/* Schedules a turn for libmicrohttpd, for work that no socket will announce. */
void http_wake(struct http *http);
