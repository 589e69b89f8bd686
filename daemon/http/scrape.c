/* /metrics/global. The format wants each family's lines together, so the query is answered once
 * for each statistic, all from one snapshot. That holds a page, where sorting would hold it all. */
#include "daemon/base/system.h"
#include "daemon/http/exposition.h"
#include "daemon/http/parameters.h"
#include "daemon/net/lease.h"
#include "daemon/query/answer.h"

#define OF_SERIES ((1u << STATISTIC_SCORE) - 1)
#define OF_COMPARISON ((1u << STATISTIC_COUNT) - 1)

struct scrape {
    struct exchange *exchange; /* NULL until it is opened */
    struct answer answer;
    struct lease lease;
    uint64_t ticket;
    unsigned remaining; /* a bit for each statistic; the lowest is being written */
    bool begun;
};

static void on_revoked(struct lease *lease, const struct error *error)
{
    exchange_fail(OWNER_OF(lease, struct scrape, lease)->exchange, 0, error);
}

static bool open_scrape(struct exchange *exchange, struct error *error)
{
    static const char *const allowed[] = {QUERY_PARAMETERS, "stat", "compare", "direction", NULL};
    struct scrape *scrape = exchange->state;
    struct worker *worker = exchange->worker;
    struct parameters parameters;
    if (!parameters_read(&parameters, exchange, allowed, error) ||
        !answer_init(&scrape->answer, &parameters.query, worker->snapshot, error))
        return false;
    unsigned possible = parameters.query.compare ? OF_COMPARISON : OF_SERIES;
    if ((parameters.statistics & ~possible) ||
        (parameters.compare.direction && !parameters.query.compare))
        return error_set(error, REASON(BAD_REQUEST),
                         "a direction, and the stats score and odd, need the parameter compare=1");
    scrape->exchange = exchange;
    scrape->remaining = parameters.statistics ? parameters.statistics : possible;
    scrape->lease = (struct lease){.worker = worker, .revoked = on_revoked};
    scrape->ticket = parameters.query.fresh ? cluster_ask_fresh(worker->service->cluster) : 0;
    parameters_set_deadline(&parameters, exchange);
    exchange->content_type = EXPOSITION_TYPE;
    return true;
}

static void put_coverage(struct exchange *out, const Welford__Coverage *coverage)
{
    exposition_put_gauge(out, "answer_stale", "1 if these series are stale.", coverage->stale);
    exposition_put_gauge(out, "answer_window_seconds", "The time that these series cover.",
                         (double)(coverage->to_unix_ms - coverage->from_unix_ms) / 1e3);
}

static void put_page(struct scrape *scrape, const Welford__Answer *page)
{
    struct exchange *out = scrape->exchange;
    enum statistic statistic = (enum statistic)__builtin_ctz(scrape->remaining);
    if (!scrape->begun)
        put_coverage(out, page->coverage);
    scrape->begun = true;
    if (page->coverage)
        exposition_put_statistic_family(out, statistic);
    for (size_t i = 0; i < page->n_series; i++)
        exposition_put_statistic(out, statistic, page->series[i]);
    if (!page->more) {
        scrape->remaining &= scrape->remaining - 1;
        answer_begin(&scrape->answer, scrape->lease.snapshot);
    }
}

static bool advance(struct exchange *exchange, struct error *error)
{
    struct scrape *scrape = exchange->state;
    struct worker *worker = exchange->worker;
    if (!scrape->lease.snapshot) {
        lease_take(&scrape->lease);
        answer_begin(&scrape->answer, scrape->lease.snapshot);
    }
    Welford__Answer *page;
    bool stepped =
        answer_step(&scrape->answer, clock_monotonic_us(), &worker->reply_arena, &page, error);
    if (stepped && page)
        put_page(scrape, page);
    arena_reset(&worker->reply_arena);
    exchange->other_bytes = scrape->answer.groups.bytes;
    return stepped;
}

static void step(struct exchange *exchange)
{
    struct scrape *scrape = exchange->state;
    struct worker *worker = exchange->worker;
    struct error error;
    bool is_open = scrape->exchange || open_scrape(exchange, &error);
    if (is_open && worker->snapshot->fresh_ticket < scrape->ticket) {
        worker_schedule(worker, &exchange->step, NEXT_EPOCH);
    } else if (!is_open || !advance(exchange, &error)) {
        exchange_fail(exchange, 0, &error);
    } else if (scrape->remaining) {
        worker_schedule(worker, &exchange->step, SOON);
        exchange_send(exchange);
    } else {
        exchange_finish(exchange, MHD_HTTP_OK);
    }
}

static void close_scrape(struct exchange *exchange)
{
    struct scrape *scrape = exchange->state;
    answer_free(&scrape->answer);
    lease_end(&scrape->lease);
}

const struct route global_metrics_route = {"/metrics/global", ACCESS_READ, sizeof(struct scrape),
                                           .step = step, .close = close_scrape};
