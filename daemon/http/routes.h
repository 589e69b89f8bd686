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
    const char *path;
    enum access access;
    size_t state_size;

    /* Optional: the head has arrived, and then each part of the body. Only a route that receives
     * takes POST; the others take GET and HEAD. */
    void (*open)(struct exchange *exchange);
    void (*receive)(struct exchange *exchange, struct text part);
    /* First once the request is whole. Then when scheduled, when all that it sent is taken, and
     * when its question fails. */
    void (*step)(struct exchange *exchange);
    /* Optional: a deadline or a drain, before it has answered. By default it fails. */
    void (*interrupt)(struct exchange *exchange, const struct error *error);
    /* Optional: releases what its state holds. */
    void (*close)(struct exchange *exchange);
};

extern const struct route query_route, compare_route, status_route, push_route, metrics_route,
    global_metrics_route;

/* Embedded at build time. */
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
