/* /v1/query, /v1/compare and /v1/status: a question, and its replies as JSON or CSV. */
#include <stdio.h>

#include "daemon/http/parameters.h"
#include "daemon/server/question.h"
#include "proto/answer_csv.h"
#include "proto/coverage.h"

#define ANSWER_PARAMETERS                                                                          \
    "from", "to", "timeline", "step", "histogram", "sketches", "limit", "format"

struct asking {
    union {
        struct json_writer json;
        struct csv_writer csv;
    };
    bool is_csv, is_surveyed;
    uint64_t limit, series_left; /* UINT64_MAX: no limit */
};

/* Returns whether the limit cut the page short, which makes it the last. */
static bool apply_limit(struct asking *asking, Welford__Answer *page)
{
    bool truncated = page->n_series > asking->series_left;
    if (truncated) {
        page->n_series = asking->series_left;
        page->more = false;
    }
    asking->series_left -= page->n_series;
    return truncated;
}

/* ---- CSV ---- */

static void warn(struct exchange *exchange, bool applies, const char *word)
{
    size_t used = strlen(exchange->warnings);
    if (applies && !strstr(exchange->warnings, word))
        snprintf(exchange->warnings + used, sizeof exchange->warnings - used, "%s%s",
                 used ? ", " : "", word);
}

static void warn_of_page(struct exchange *exchange, const Welford__Answer *page)
{
    const Welford__Coverage *coverage = page->coverage;
    if (!coverage)
        return;
    warn(exchange, coverage->stale, "stale");
    warn(exchange, coverage->n_absent > 0, "absent");
    warn(exchange, coverage->n_late > 0, "late");
    warn(exchange, coverage_share(coverage) < 1 || coverage->n_gaps > 0, "gaps");
    warn(exchange, coverage->clipped, "clipped");
    warn(exchange, coverage->no_keeper, "no_keeper");
    warn(exchange,
         page->comparison && page->comparison->left_out + page->comparison->unknown_groups > 0,
         "left_out");
}

/* The query is answered twice from one snapshot, first for the header's sake. An answer of one page
 * needs no second time. */
static void put_csv(struct exchange *exchange, const Welford__Reply *reply)
{
    struct asking *asking = exchange->state;
    Welford__Answer page = *reply->answer;
    warn(exchange, apply_limit(asking, &page), "truncated");
    if (!asking->is_surveyed) {
        struct error error;
        warn_of_page(exchange, &page);
        if (!csv_survey(&asking->csv, &page, &error)) {
            exchange_fail(exchange, 0, &error);
            return;
        }
        asking->is_surveyed = !reply->answer->more;
        if (asking->is_surveyed)
            asking->series_left = asking->limit;
        if (page.more || !page.coverage)
            return;
    }
    csv_put_page(&asking->csv, &page);
    if (page.more)
        exchange_send(exchange);
    else
        exchange_finish(exchange, MHD_HTTP_OK);
}

static void ask_for_csv(struct exchange *exchange, const Welford__Request *request)
{
    struct asking *asking = exchange->state;
    exchange->content_type = "text/csv; charset=utf-8; header=present";
    csv_start(&asking->csv, request->query, exchange_take, exchange);
    exchange->question = question_open(exchange->worker, request, &exchange->step);
    question_repeat(exchange->question, 2);
}

/* ---- JSON ---- */

/* Returns whether the answer has ended. */
static bool put_page(struct asking *asking, Welford__Answer page)
{
    bool truncated = apply_limit(asking, &page);
    json_put_page(&asking->json, &page);
    if (!page.more && asking->limit != UINT64_MAX)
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

/* ---- The routes ---- */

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

static bool check_format(const struct parameters *parameters, struct error *error)
{
    return !parameters->wants_csv || !parameters->query.histogram ||
           error_set(error, REASON(BAD_REQUEST), "give format=csv or histogram, not both");
}

static bool open_query(struct exchange *exchange, struct error *error)
{
    static const char *const of_query[] = {QUERY_PARAMETERS, ANSWER_PARAMETERS, NULL};
    static const char *const of_compare[] = {
        "name", "stat", COMPARE_PARAMETERS, QUERY_PARAMETERS, ANSWER_PARAMETERS, NULL};
    bool compares = exchange->route == &compare_route;
    struct parameters parameters;
    if (!parameters_read(&parameters, exchange, compares ? of_compare : of_query, error) ||
        !check_sketches(&parameters.query, error) || !check_format(&parameters, error) ||
        (compares && !check_comparison(&parameters.query, error)))
        return false;
    parameters.query.compare = compares ? &parameters.compare : NULL;
    parameters_set_deadline(&parameters, exchange);
    struct asking *asking = exchange->state;
    asking->is_csv = parameters.wants_csv;
    asking->series_left = asking->limit = parameters.limit;
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_QUERY;
    request.query = &parameters.query;
    (asking->is_csv ? ask_for_csv : ask)(exchange, &request);
    return true;
}

static void step_query(struct exchange *exchange)
{
    const struct asking *asking = exchange->state;
    struct error error;
    if (exchange->question || open_query(exchange, &error))
        exchange_pull_reply(exchange, asking->is_csv ? put_csv : put_reply);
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
