/* /v1/query, /v1/compare and /v1/status: a question, and its replies as JSON. */
#include "daemon/http/parameters.h"
#include "daemon/server/question.h"

#define ANSWER_PARAMETERS "timeline", "histogram", "sketches", "limit"

struct asking {
    struct json_writer json;
    bool is_limited;
    uint64_t series_left; /* under the limit */
};

/* Returns whether the answer has ended. */
static bool put_page(struct asking *asking, Welford__Answer page)
{
    bool truncated = page.n_series > asking->series_left;
    if (truncated) {
        page.n_series = asking->series_left;
        page.more = false;
    }
    asking->series_left -= page.n_series;
    json_put_page(&asking->json, &page);
    if (!page.more && asking->is_limited)
        json_put_bool(&asking->json, "truncated", truncated);
    return !page.more;
}

static void put_reply(struct exchange *exchange, const Welford__Reply *reply)
{
    struct asking *asking = exchange->state;
    if (reply->body_case == WELFORD__REPLY__BODY_STATUS) {
        json_put_status(&asking->json, reply->status);
    } else if (!put_page(asking, *reply->answer)) {
        json_flush(&asking->json);
        exchange_send(exchange);
        return;
    }
    json_finish(&asking->json);
    exchange_finish(exchange, MHD_HTTP_OK);
}

static void ask(struct exchange *exchange, const Welford__Request *request)
{
    struct asking *asking = exchange->state;
    exchange_start_json(exchange, &asking->json);
    asking->json.with_histograms =
        request->body_case == WELFORD__REQUEST__BODY_QUERY && request->query->histogram;
    exchange->question = question_open(exchange->worker, request, &exchange->step);
}

static bool check_comparison(const Welford__Query *query, struct error *error)
{
    if (query->pattern.len > 0 && query->n_by > 0)
        return true;
    return error_set(error, REASON(BAD_REQUEST),
                     "parameter %s is missing: ask as in /v1/compare?name=step.seconds&by=node",
                     query->pattern.len ? "by" : "name");
}

static bool check_sketches(const Welford__Query *query, struct error *error)
{
    return !query->skip_sketches || (query->n_quantiles == 0 && !query->histogram) ||
           error_set(error, REASON(BAD_REQUEST),
                     "quantile and histogram need the sketches that sketches=0 leaves out");
}

static bool open_query(struct exchange *exchange, struct error *error)
{
    static const char *const of_query[] = {QUERY_PARAMETERS, ANSWER_PARAMETERS, NULL};
    static const char *const of_compare[] = {
        "name", "stat", COMPARE_PARAMETERS, QUERY_PARAMETERS, ANSWER_PARAMETERS, NULL};
    bool compares = exchange->route == &compare_route;
    struct parameters parameters;
    if (!parameters_read(&parameters, exchange, compares ? of_compare : of_query, error) ||
        !check_sketches(&parameters.query, error) ||
        (compares && !check_comparison(&parameters.query, error)))
        return false;
    parameters.query.compare = compares ? &parameters.compare : NULL;
    parameters_set_deadline(&parameters, exchange);
    struct asking *asking = exchange->state;
    asking->is_limited = parameters.limit != UINT64_MAX;
    asking->series_left = parameters.limit;
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_QUERY;
    request.query = &parameters.query;
    ask(exchange, &request);
    return true;
}

static void step_query(struct exchange *exchange)
{
    struct error error;
    if (exchange->question || open_query(exchange, &error))
        exchange_pull_reply(exchange, put_reply);
    else
        exchange_fail(exchange, 0, &error);
}

static void step_status(struct exchange *exchange)
{
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_STATUS;
    if (!exchange->question)
        ask(exchange, &request);
    exchange_pull_reply(exchange, put_reply);
}

const struct route query_route = {"/v1/query", ACCESS_READ, sizeof(struct asking),
                                  .step = step_query};
const struct route compare_route = {"/v1/compare", ACCESS_READ, sizeof(struct asking),
                                    .step = step_query};
const struct route status_route = {"/v1/status", ACCESS_READ, sizeof(struct asking),
                                   parameters_refuse_all, .step = step_status};
