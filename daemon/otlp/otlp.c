/* OpenTelemetry's metrics over HTTP: the choice of a request's form, and the answers that OTLP
 * prescribes. */
#include <strings.h>

#include "daemon/http/decoder.h"
#include "daemon/http/exchange.h"
#include "daemon/http/parameters.h"
#include "daemon/otlp/parser/reader.h"
#include "daemon/server/protocol.h"

#define PROTOBUF_TYPE "application/x-protobuf"
#define JSON_TYPE "application/json"
/* This opens the User-Agent of each SDK's exporter, and not the Collector's. */
#define SDK_AGENT "OTel"

static const char *content_type_of(const struct exchange *exchange)
{
    const char *type = exchange_header(exchange, "Content-Type");
    return type ? type : "";
}

/* Returns NULL for any other type. */
static const struct otlp_form *form_of(const struct exchange *exchange)
{
    static const struct {
        const char *type;
        const struct otlp_form *form;
    } forms[] = {
        {PROTOBUF_TYPE, &otlp_protobuf},
        {"application/protobuf", &otlp_protobuf},
        {JSON_TYPE, &otlp_json},
    };
    const char *type = content_type_of(exchange);
    size_t size = strcspn(type, "; \t");
    for (size_t i = 0; i < LENGTH(forms); i++)
        if (size == strlen(forms[i].type) && strncasecmp(type, forms[i].type, size) == 0)
            return forms[i].form;
    return NULL;
}

/* ---- Decoding ---- */

static void open_request(struct exchange *exchange, struct decoding *decoding)
{
    struct otlp_reader *reader = decoding->state;
    const char *agent = exchange_header(exchange, "User-Agent");
    reader->points.is_from_sdk = agent && text_opens_with(text_of(agent), SDK_AGENT);
    reader->form = form_of(exchange);
    if (reader->form) {
        parameters_refuse_all(exchange);
        return;
    }
    struct error error;
    error_format(&error, REASON(UNSUPPORTED),
                 "OTLP needs the Content-Type " PROTOBUF_TYPE " or " JSON_TYPE ", not \"%s\"",
                 TEXT_EXCERPT(text_of(content_type_of(exchange))));
    exchange_fail(exchange, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, &error);
}

static struct text slice(struct decoding *decoding, size_t from, size_t size)
{
    return otlp_reader_slice(decoding->state, decoding->body, from, size);
}

static uint64_t count(struct decoding *decoding, struct text rest)
{
    const struct otlp_reader *reader = decoding->state;
    return otlp_body_count(reader->form, decoding->body, decoding->body.size - rest.size);
}

static bool has_dated(struct decoding *decoding, struct text part, double unix_seconds)
{
    const struct otlp_reader *reader = decoding->state;
    return reader->has_slice ? otlp_reader_has_dated(reader, unix_seconds)
                             : otlp_body_has_dated(reader->form, part, unix_seconds);
}

static void decode(struct decoding *decoding, struct text part)
{
    (void)part; /* the reader has its records */
    otlp_reader_decode(decoding->state, &decoding->worker->feed);
}

static void close_request(struct decoding *decoding)
{
    otlp_reader_free(decoding->state);
}

/* ---- Answering ---- */

static void write_protobuf(struct exchange *exchange, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    exchange->content_type = PROTOBUF_TYPE;
    vec_reserve(&exchange->output, size + 1);
    exchange->output.count = protobuf_c_message_pack(message, (uint8_t *)exchange->output.at);
}

static void write_status(struct exchange *exchange, const struct error *error)
{
    if (form_of(exchange) == &otlp_protobuf) {
        Otlp__Status status = OTLP__STATUS__INIT;
        status.message = (char *)error->text;
        write_protobuf(exchange, &status.base);
        return;
    }
    struct json_writer json;
    exchange_start_json(exchange, &json);
    json_put_string(&json, "message", error->text);
    json_put_error(&json, error); /* as on every other path; OTLP's senders pass over it */
    json_finish(&json);
}

/* `message` is empty if all went well. */
static void write_response(struct exchange *exchange, uint64_t rejected, const char *message)
{
    if (form_of(exchange) == &otlp_protobuf) {
        Otlp__PartialSuccess partial = OTLP__PARTIAL_SUCCESS__INIT;
        Otlp__Response response = OTLP__RESPONSE__INIT;
        partial.has_rejected_data_points = rejected > 0;
        partial.rejected_data_points = (int64_t)rejected;
        partial.error_message = (char *)message;
        response.partial_success = *message ? &partial : NULL;
        write_protobuf(exchange, &response.base);
        return;
    }
    struct json_writer json;
    exchange_start_json(exchange, &json);
    if (*message) {
        json_open_object(&json, "partialSuccess");
        json_put_count(&json, "rejectedDataPoints", rejected);
        json_put_string(&json, "errorMessage", message);
        json_close_object(&json);
    }
    json_finish(&json);
}

/* Finds the cause for which a request of which nothing counted has failed as a whole. */
static bool find_failure(const struct tally *refusals, struct error *error)
{
    for (reason_t reason = 0; reason < REASON_COUNT; reason++) {
        if (refusals->reasons[reason].count > 0 &&
            (reason == REASON(MALFORMED_FRAME) || reason_is_transient(reason))) {
            error_format(error, reason, "%s", refusals->reasons[reason].message);
            return true;
        }
    }
    return false;
}

/* One example for each reason. */
static void write_refusals(struct exchange *exchange, const struct tally *refusals)
{
    VEC(char) text = {0};
    for (reason_t reason = 0; reason < REASON_COUNT; reason++) {
        const char *message = refusals->reasons[reason].message;
        if (refusals->reasons[reason].count == 0)
            continue;
        if (text.count > 0)
            vec_append(&text, "; ", strlen("; "));
        vec_append(&text, message, strlen(message));
    }
    vec_push(&text, '\0');
    write_response(exchange, refusals->total, text.at);
    vec_free(&text);
}

static unsigned answer(struct exchange *exchange, struct decoding *decoding,
                       const struct receipt *receipt)
{
    const struct otlp_reader *reader = decoding->state;
    struct error error;
    if (!receipt->refusals) {
        write_response(exchange, 0, reader->points.warning.text);
    } else if (receipt->accepted == 0 && find_failure(receipt->refusals, &error)) {
        write_status(exchange, &error);
        return exchange_status_for(error.reason);
    } else {
        write_refusals(exchange, receipt->refusals);
    }
    return MHD_HTTP_OK;
}

static const struct decoder decoder = {
    .path = "/v1/metrics",
    .contents = "OTLP metrics",
    .state_size = sizeof(struct otlp_reader),
    .open = open_request,
    .slice = slice,
    .count = count,
    .has_dated = has_dated,
    .decode = decode,
    .answer = answer,
    .fail = write_status,
    .close = close_request,
};

const struct protocol otlp_protocol = {
    .decoders = (const struct decoder *const[]){&decoder, NULL},
};
