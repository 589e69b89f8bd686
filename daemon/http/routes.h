/* What the server offers, and what each path needs of a request. */
#pragma once

#include "proto/error.h"
#include "proto/text.h"

struct exchange;

/* What a route gives away or changes. */
enum access {
    ACCESS_PUBLIC, /* nothing of the cluster's data */
    ACCESS_READ,
    ACCESS_PUSH,
};

struct route {
    const char *path; /* NULL for a route that serves several */
    enum access access;
    size_t state_size;

    /* Optional: called when the head has arrived, and then for each part of the body. Only a route
     * that receives takes POST; the others take GET and HEAD. */
    void (*open)(struct exchange *exchange);
    void (*receive)(struct exchange *exchange, struct text part);
    /* Called first once the request is whole. It is called again when the route has scheduled it,
     * when the client has taken all that was sent, and when its question fails. */
    void (*step)(struct exchange *exchange);
    /* Optional: called at a deadline or a drain, before the route has answered. By default the
     * exchange fails. */
    void (*interrupt)(struct exchange *exchange, const struct error *error);
    /* Optional: releases what its state holds. */
    void (*close)(struct exchange *exchange);

    bool also_takes_get; /* although it receives */
};

extern const struct route query_route, compare_route, status_route, push_route, metrics_route,
    global_metrics_route;

/* A file that the build has embedded in the program. */
struct file {
    const char *name;
    const unsigned char *data;
    size_t size;
};

extern const struct file embedded_files[]; /* the last has no name */

/* Returns NULL if no route serves the path. Sets the exchange's `file` or `decoder`, for a route
 * that serves several paths. */
const struct route *route_find(struct exchange *exchange, const char *path);

bool route_takes(const struct route *route, const char *method);
const char *route_methods(const struct route *route);
