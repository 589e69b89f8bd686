/* One exporter's HTTP requests, by libcurl. Only the scraper's thread uses a transfer. */
#pragma once

#include <curl/curl.h>
#include <stdatomic.h>

#include "daemon/scrape/parser/points.h"
#include "daemon/scrape/settings.h"

#define TRANSFER_MAX_MIB 64 /* of an answer, once it is unpacked */
#define TRANSFER_MAX_HEADER_BYTES (64u << 10)

struct transfer {
    CURL *request;
    struct curl_slist *headers;
    int64_t timeout_ms;
    const atomic_bool *is_stopped; /* ends a request that is under way */

    /* Of the request under way. */
    struct points *points;
    size_t header_bytes, body_bytes;
    bool is_chunked, met_other_host;
    struct error fault; /* why a callback ended it; with no text if none did */
};

/* The transfer must stay where it is. */
void transfer_init(struct transfer *transfer, const struct target *target,
                   const struct scrape_settings *settings, const atomic_bool *is_stopped);

/* Call it before `request` is added to a multi handle. The answer is read into `points`. */
void transfer_begin(struct transfer *transfer, struct points *points);

/* Whether the points are whole. If not, the error has no time or count in it, so that hosts with
 * one fault share a line in a status. */
bool transfer_end(struct transfer *transfer, CURLcode result, struct error *error);

void transfer_free(struct transfer *transfer);
