#include "daemon/influx/side_routes.h"

#include "daemon/http/exchange.h"
#include "daemon/influx/parser/query.h"

#define FORM_MAX_BYTES 4096

void influx_write_error(struct exchange *exchange, const struct error *error)
{
    struct json_writer json;
    exchange_start_json(exchange, &json);
    json_put_string(&json, "error", error->text);
    json_finish(&json);
}

/* Python's client fails without that header. */
static void serve_ping(struct exchange *exchange)
{
    exchange->header[0] = "X-Influxdb-Version";
    exchange->header[1] = "welford";
    exchange_finish(exchange, MHD_HTTP_NO_CONTENT);
}

static void serve_health(struct exchange *exchange)
{
    struct error error;
    bool takes_writes = worker_check_can_commit(exchange->worker, &error);
    struct json_writer json;
    exchange_start_json(exchange, &json);
    json_put_string(&json, "name", "welford");
    json_put_string(&json, "status", takes_writes ? "pass" : "fail");
    json_put_string(&json, "message", takes_writes ? "ready for writes" : error.text);
    json_finish(&json);
    exchange_finish(exchange, takes_writes ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE);
}

/* ---- /query ---- */

struct form {
    char bytes[FORM_MAX_BYTES + 1]; /* ends in NUL */
    size_t size;                    /* of all that was sent */
};

static void receive_form(struct exchange *exchange, struct text part)
{
    struct form *form = exchange->state;
    if (form->size + part.size <= FORM_MAX_BYTES)
        memcpy(form->bytes + form->size, part.data, part.size);
    form->size += part.size;
}

/* Decodes the form's member `q` in place. Returns "" if it has none. */
static const char *query_of(struct form *form)
{
    for (char *rest = form->bytes, *member;
         form->size <= FORM_MAX_BYTES && (member = strsep(&rest, "&"));) {
        if (!text_opens_with(text_of(member), "q="))
            continue;
        for (char *plus = member; (plus = strchr(plus, '+'));)
            *plus = ' ';
        MHD_http_unescape(member);
        return member + strlen("q=");
    }
    return "";
}

/* The refusal does not quote the query, which can hold a password. */
static void serve_query(struct exchange *exchange)
{
    static const char done[] = "{\"results\":[{\"statement_id\":0}]}\n";
    static const struct error unsupported = {
        REASON(UNSUPPORTED), "this is Welford, which takes InfluxDB's writes and CREATE DATABASE, "
                             "and answers no InfluxQL: ask /v1/query"};
    const char *query =
        MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, "q");
    if (influx_query_only_creates_database(query ? query : query_of(exchange->state))) {
        exchange->content_type = "application/json";
        exchange_write(exchange, done, strlen(done));
        exchange_finish(exchange, MHD_HTTP_OK);
    } else {
        client_count_refusal(exchange->client, &unsupported);
        influx_write_error(exchange, &unsupported);
        exchange_finish(exchange, MHD_HTTP_BAD_REQUEST);
    }
}

const struct route *const influx_side_routes[] = {
    &(const struct route){"/ping", ACCESS_PUBLIC, .step = serve_ping},
    &(const struct route){"/health", ACCESS_PUBLIC, .step = serve_health},
    &(const struct route){"/query", ACCESS_PUSH, sizeof(struct form), .receive = receive_form,
                          .step = serve_query, .also_takes_get = true},
    NULL,
};
