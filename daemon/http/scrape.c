/* /metrics/global. The format wants each family's lines together, so the query is answered once
 * for each family, all from one snapshot. That holds one page in memory, where sorting the lines
 * would hold the whole answer. */
#include "daemon/http/exposition.h"
#include "daemon/http/parameters.h"
#include "daemon/server/question.h"
#include "proto/coverage.h"

struct scrape {
    unsigned remaining; /* a bit for each family; the lowest is being written */
    bool begun;
};

/* Merging sketches takes time, so only the families that show them do it. */
static bool needs_sketches(const struct scrape *scrape)
{
    return scrape->remaining & -scrape->remaining & FAMILIES_OF_SKETCHES;
}

static bool open_scrape(struct exchange *exchange, struct error *error)
{
    static const char *const allowed[] = {QUERY_PARAMETERS, "stat", "compare", COMPARE_PARAMETERS,
                                          NULL};
    struct scrape *scrape = exchange->state;
    struct parameters parameters;
    if (!parameters_read(&parameters, exchange, allowed, error))
        return false;
    unsigned possible = FAMILIES_ALL & ~(parameters.query.compare ? 0 : FAMILIES_OF_COMPARISON);
    const Welford__Compare *compare = &parameters.compare;
    bool has_options = compare->direction || compare->has_min_effect_case || compare->top;
    if ((parameters.families & ~possible) || (has_options && !parameters.query.compare))
        return error_set(error, REASON(BAD_REQUEST),
                         "direction, min_effect, top, and the stats value, score and odd, need the "
                         "parameter compare=1");
    scrape->remaining = parameters.families ? parameters.families : possible;
    if (parameters.query.n_quantiles > 0)
        scrape->remaining |= FAMILIES_OF_QUANTILES;
    parameters.query.skip_sketches = !needs_sketches(scrape);
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_QUERY;
    request.query = &parameters.query;
    exchange->question = question_open(exchange->worker, &request, &exchange->step);
    question_repeat(exchange->question, (unsigned)__builtin_popcount(scrape->remaining));
    parameters_set_deadline(&parameters, exchange);
    exchange->content_type = EXPOSITION_TYPE;
    return true;
}

static void put_coverage(struct exchange *out, const Welford__Coverage *coverage)
{
    exposition_put_gauge(out, "answer_stale", "1 if these series are stale.", coverage->stale);
    exposition_put_gauge(out, "answer_window_seconds", "The time that these series cover.",
                         (double)(coverage->to_unix_ms - coverage->from_unix_ms) / 1e3);
    exposition_put_gauge(out, "answer_covered_ratio",
                         "The share of that time in which the expected nodes were taking samples.",
                         coverage_share(coverage));
    /* The recording rules choose among the nodes' answers by these two. A scrape takes no `to`, so
     * its span ends at the epoch. */
    if (coverage_has_epoch(coverage)) {
        exposition_put_gauge(out, "answer_epoch", "The epoch of these series.",
                             (double)coverage->epoch);
        exposition_put_gauge(out, "answer_timestamp_seconds", "When that epoch was made.",
                             (double)coverage->to_unix_ms / 1e3);
    }
}

static void put_page(struct exchange *out, const Welford__Reply *reply)
{
    const Welford__Answer *page = reply->answer;
    struct scrape *scrape = out->state;
    enum family family = (enum family)__builtin_ctz(scrape->remaining);
    if (!scrape->begun)
        put_coverage(out, page->coverage);
    scrape->begun = true;
    if (page->coverage)
        exposition_open_family(out, family);
    for (size_t i = 0; i < page->n_series; i++)
        exposition_put_series(out, family, page->series[i]);
    if (!page->more) {
        scrape->remaining &= scrape->remaining - 1;
        question_read_sketches(out->question, needs_sketches(scrape));
    }
    if (scrape->remaining)
        exchange_send(out);
    else
        exchange_finish(out, MHD_HTTP_OK);
}

static void step(struct exchange *exchange)
{
    struct error error;
    if (exchange->question || open_scrape(exchange, &error))
        exchange_pull_reply(exchange, put_page);
    else
        exchange_fail(exchange, 0, &error);
}

const struct route global_metrics_route = {"/metrics/global", ACCESS_READ, sizeof(struct scrape),
                                           .step = step};
