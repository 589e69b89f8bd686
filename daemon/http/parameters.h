/* A request's parameters, read into the Query that the command would send. */
#pragma once

#include "daemon/http/exchange.h"
#include "proto/key.h"
#include "proto/statistic.h"

/* The parameters of every route that selects series. */
#define QUERY_PARAMETERS "pattern", "tag", "fresh", "timeout", "window", "merge", "by", "quantile"
/* The parameters of every route that compares groups. */
#define COMPARE_PARAMETERS "direction", "min_effect", "top"

/* This points into itself and into the request, so it cannot be copied. */
struct parameters {
    Welford__Query query;
    Welford__Compare compare;
    int64_t timeout_ms;
    struct text from, to; /* as written, since each is read in the light of the other */
    bool wants_csv;
    uint64_t limit;    /* UINT64_MAX: none */
    unsigned families; /* a bit for each of `enum family`; 0 if none is named */

    struct quantiles quantiles;
    Welford__Tag tags[KEY_MAX_TAGS], *tag_list[KEY_MAX_TAGS];
    ProtobufCBinaryData by[KEY_MAX_TAGS];
};

/* `allowed` lists the names that the route takes, and ends in NULL. */
bool parameters_read(struct parameters *parameters, const struct exchange *exchange,
                     const char *const *allowed, struct error *error);

/* For a route that takes no parameters: fails the exchange if its request has any. */
void parameters_refuse_all(struct exchange *exchange);

/* Gives a fresh query its deadline. */
void parameters_set_deadline(const struct parameters *parameters, struct exchange *exchange);
