/* InfluxDB's lines over HTTP: the writes of its versions 1 and 2, and the answers that its clients
 * expect. side_routes.c has what they ask before they write. */
#include <inttypes.h>

#include "daemon/http/decoder.h"
#include "daemon/http/exchange.h"
#include "daemon/influx/parser/parser.h"
#include "daemon/influx/side_routes.h"
#include "daemon/server/protocol.h"

extern const struct protocol influx_protocol;

struct influx_node {
    _Atomic uint64_t strings;
};

struct write {
    const struct influx_precision *precision;
};

static struct influx *parser_of(const struct worker *worker)
{
    return protocol_worker(&influx_protocol, worker);
}

static const struct influx_precision *precision_of(const struct decoding *decoding)
{
    return ((const struct write *)decoding->state)->precision;
}

/* ---- Decoding ---- */

/* The other parameters say where InfluxDB would store the lines, and mean nothing here. */
static void open_write(struct exchange *exchange, struct decoding *decoding)
{
    struct write *write = decoding->state;
    struct error error;
    write->precision = influx_precision_find(
        MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, "precision"),
        &error);
    if (!write->precision)
        exchange_fail(exchange, 0, &error);
}

static struct text slice(struct decoding *decoding, size_t from, size_t size)
{
    struct text rest = {decoding->body.data + from, decoding->body.size - from};
    return influx_slice(parser_of(decoding->worker), rest, size);
}

static bool has_dated(struct decoding *decoding, struct text part, double unix_seconds)
{
    return influx_has_dated(parser_of(decoding->worker), part, precision_of(decoding),
                            unix_seconds);
}

static void decode(struct decoding *decoding, struct text part)
{
    struct influx_node *node = protocol_node(&influx_protocol, decoding->worker->service);
    node->strings += influx_feed(parser_of(decoding->worker), part, precision_of(decoding));
}

/* ---- Answering ---- */

static const char *code_of(reason_t reason)
{
    switch (exchange_status_for(reason)) {
    case MHD_HTTP_UNAUTHORIZED:
        return "unauthorized";
    case MHD_HTTP_FORBIDDEN:
        return "forbidden";
    case MHD_HTTP_BAD_REQUEST:
        return reason == REASON(FRAME_TOO_LARGE) ? "request too large" : "invalid";
    default:
        return "unavailable";
    }
}

static void write_error_v2(struct exchange *exchange, const struct error *error)
{
    struct json_writer json;
    exchange_start_json(exchange, &json);
    json_put_string(&json, "code", code_of(error->reason));
    json_put_string(&json, "message", error->text);
    json_finish(&json);
}

/* On 204 a client says nothing, and on 200 or 5xx some send the batch again. On 400 all of them
 * show the message and drop the batch, so that is the answer once a part has counted. The words
 * "partial write" make older versions of Telegraf drop it too. */
static unsigned answer(struct exchange *exchange, struct decoding *decoding,
                       const struct receipt *receipt)
{
    (void)decoding;
    const struct tally *refusals = receipt->refusals;
    if (!refusals)
        return MHD_HTTP_NO_CONTENT;
    /* Lines that were good and did not count matter most. */
    reason_t shown = REASON_COUNT;
    for (reason_t reason = 0; reason < REASON_COUNT; reason++)
        if (refusals->reasons[reason].count > 0 &&
            (shown == REASON_COUNT || reason_is_transient(reason)))
            shown = reason;
    struct error error;
    error_format(&error, shown, "%s", refusals->reasons[shown].message);
    if (receipt->accepted > 0 || !reason_is_transient(shown)) {
        error.reason = REASON(BAD_REQUEST);
        error_prefix(&error, "partial write: %" PRIu64 " refused, %s", refusals->total,
                     receipt->accepted > 0 ? "and the rest counted" : "and nothing counted");
    }
    exchange->decoder->fail(exchange, &error);
    return exchange_status_for(error.reason);
}

/* ---- Its row in the table of protocols ---- */

static void describe(struct service *service, Welford__Status *status, struct arena *arena)
{
    (void)arena;
    const struct influx_node *node = protocol_node(&influx_protocol, service);
    status->non_numeric_points += node->strings;
}

static void start(struct worker *worker)
{
    influx_init(parser_of(worker), &worker->feed);
}

static void sweep(struct worker *worker)
{
    series_cache_sweep(&parser_of(worker)->points.cache, &worker->feed);
}

static void stop(struct worker *worker)
{
    influx_free(parser_of(worker));
}

#define WRITE_DECODER                                                                              \
    .contents = "InfluxDB's lines", .state_size = sizeof(struct write), .open = open_write,        \
    .slice = slice, .count = decoder_count_lines, .has_dated = has_dated, .decode = decode,        \
    .answer = answer

static const struct decoder write_v1 = {"/write", WRITE_DECODER, .fail = influx_write_error};
static const struct decoder write_v2 = {"/api/v2/write", WRITE_DECODER, .fail = write_error_v2};

const struct protocol influx_protocol = {
    .node_size = sizeof(struct influx_node),
    .worker_size = sizeof(struct influx),
    .decoders = (const struct decoder *const[]){&write_v1, &write_v2, NULL},
    .routes = influx_side_routes,
    .describe = describe,
    .start = start,
    .tick = sweep,
    .stop = stop,
};
