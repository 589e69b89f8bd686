/* An HTTP client's connection: its deadline, and the memory that it holds. */
#pragma once

#include <microhttpd.h>

#include "daemon/http/http.h"

#define REFUSED_REQUEST_MS 2000 /* for a client that can only be told no */

/* One worker's server. */
struct http {
    struct worker *worker;
    struct MHD_Daemon *daemon; /* NULL until its first client */
    uv_poll_t poll;
    struct task serve, rest;
    unsigned unprompted_turns; /* in which it served with no event to prompt it */
    TAILQ_HEAD(, client) clients;
    struct client *arriving; /* until libmicrohttpd says that it has it */
    size_t body_bytes, answer_bytes;
    char host_name[256];
};

struct client {
    struct http *http;
    int descriptor;
    char peer[PEER_TEXT_SIZE];
    struct error *refusal;
    struct exchange *exchange; /* NULL between requests */
    int64_t deadline_ms;
    int64_t read_ms; /* when it last took some of an answer */
    size_t answer_bytes;
    bool has_asked, is_cut;
    bool may_be_sending; /* what will not be read */
    TAILQ_ENTRY(client) link;
};

struct client *client_of(struct MHD_Connection *connection);

/* From now. */
void client_allow(struct client *client, int64_t ms);

/* Past the worker's bound, this cuts off the other clients that have not read for the longest. */
void client_hold_answer(struct client *client, size_t bytes);

void client_count_refusal(const struct client *client, const struct error *error);

/* libmicrohttpd has work that no socket will announce. */
void http_wake(struct http *http);
