#include "client/lib/inquiry.h"

#include "client/lib/answer.h"
#include "client/lib/clock.h"
#include "client/lib/handle.h"
#include "proto/coverage.h"

/* The pause between a watch's attempts is long, because many watchers may wait for one node. */
#define PAUSE_MS 200
/* How long a watch that has an answer may go on reading newer ones that have already arrived. */
#define CATCH_UP_MS 100

/* A 0.1.0 node ignores `stat` and compares means. It names no statistic in its answer. */
static bool ignores_stat(const Welford__Query *query, const Welford__Answer *page)
{
    return query->compare && query->compare->stat.len > 0 && page->comparison &&
           !*page->comparison->stat &&
           !text_equal(text_of_bytes(query->compare->stat), text_of(STAT_MEAN));
}

static welford_status add_page(struct inquiry *inquiry, welford *handle,
                               const Welford__Reply *reply)
{
    const Welford__Query *query = inquiry->request->query;
    if (reply->body_case != WELFORD__REPLY__BODY_ANSWER ||
        !(inquiry->partial || reply->answer->coverage))
        return handle_fail(handle, WELFORD_UNREACHABLE, REASON(WRONG_PROTOCOL),
                           "the reply to a query is not an answer");
    const Welford__Answer *page = reply->answer;
    if (ignores_stat(query, page))
        return handle_fail(
            handle, WELFORD_REFUSED, REASON(UNSUPPORTED),
            "the node runs Welford 0.1.0, which compares only means: upgrade it to compare \"%s\"",
            TEXT_EXCERPT(text_of_bytes(query->compare->stat)));
    if (page->coverage && !coverage_echoes(page->coverage, query))
        return handle_fail(handle, WELFORD_REFUSED, REASON(UNSUPPORTED),
                           "the node runs Welford 0.1.0, which has only windows that end now: "
                           "upgrade it to ask for a span or a step");
    if (!inquiry->partial)
        inquiry->partial = answer_new();
    return inquiry->partial && answer_add_page(inquiry->partial, page)
               ? WELFORD_OK
               : handle_fail_for_memory(handle);
}

/* Moves the gathered answer to `*answer`, unless it only repeats the last, as the first on a new
 * connection may. */
static void finish_answer(struct inquiry *inquiry, welford_answer **answer)
{
    const struct welford_coverage *coverage = welford_answer_coverage(inquiry->partial);
    bool repeats = inquiry->is_current && !coverage->stale && coverage->epoch == inquiry->epoch;
    inquiry->epoch = coverage->epoch;
    inquiry->is_current = !coverage->stale;
    /* Later attempts need not be fresh. A stuck cluster would not answer them, even as stale. */
    inquiry->request->query->fresh = false;
    welford_answer_free(repeats ? inquiry->partial : *answer);
    if (!repeats)
        *answer = inquiry->partial;
    inquiry->partial = NULL;
}

static void end_attempt(struct inquiry *inquiry)
{
    if (inquiry->is_asking)
        asking_end(&inquiry->asking);
    inquiry->is_asking = false;
    welford_answer_free(inquiry->partial);
    inquiry->partial = NULL;
}

/* Ends an attempt whose asking has failed. Returns WELFORD_OK if a watch was only quiet between
 * answers: its node may be dead or have no news, and asking again tells. */
static welford_status explain_break(struct inquiry *inquiry, welford *handle)
{
    const struct connection *connection = inquiry->connection;
    bool timed_out = connection->error.reason == REASON(TIMED_OUT);
    if (timed_out && inquiry->asking.has_page && !inquiry->partial) {
        end_attempt(inquiry);
        return WELFORD_OK;
    }
    handle->error = connection->error;
    /* A node drops an answer that is read too slowly, which must not end a watch. */
    return timed_out && inquiry->request->query->watch ? WELFORD_TIMED_OUT : connection->failure;
}

/* Reads pages until the question is answered or the time is up. A watch that has an answer goes on
 * only with what has arrived, and leaves a failure for the next call. */
static welford_status read_pages(struct inquiry *inquiry, welford *handle, int64_t until_ms,
                                 welford_answer **answer)
{
    do {
        Welford__Reply *page;
        bool had_answer = *answer != NULL;
        enum io io = asking_next(&inquiry->asking, had_answer ? 0 : until_ms, &page);
        if (io != IO_DONE)
            return io == IO_FAILED && !had_answer ? explain_break(inquiry, handle) : WELFORD_OK;
        welford_status status = add_page(inquiry, handle, page);
        if (status == WELFORD_OK && !page->answer->more)
            finish_answer(inquiry, answer);
        welford__reply__free_unpacked(page, NULL);
        if (status != WELFORD_OK)
            return status;
        if (*answer && !had_answer)
            until_ms = clock_now_ms() + CATCH_UP_MS;
    } while (inquiry->asking.state != ASKING_ANSWERED && clock_now_ms() < until_ms);
    return WELFORD_OK;
}

static welford_status advance(struct inquiry *inquiry, welford *handle, int64_t until_ms,
                              welford_answer **answer)
{
    if (!inquiry->is_asking && clock_now_ms() < inquiry->resume_ms) {
        socket_sleep(NULL, 0, earlier(inquiry->resume_ms, until_ms));
        return WELFORD_OK;
    }
    if (!inquiry->is_asking)
        asking_start(&inquiry->asking, handle, inquiry->connection, inquiry->request,
                     inquiry->timeout_ms, NEVER);
    inquiry->is_asking = true;
    return read_pages(inquiry, handle, until_ms, answer);
}

void inquiry_open(struct inquiry *inquiry, Welford__Request *request, struct connection *connection,
                  int timeout_ms)
{
    *inquiry =
        (struct inquiry){.request = request, .connection = connection, .timeout_ms = timeout_ms};
}

welford_status inquiry_next(struct inquiry *inquiry, welford *handle, int64_t until_ms,
                            welford_answer **answer)
{
    bool watches = inquiry->request->query->watch;
    welford_status status;
    *answer = NULL;
    do
        status = advance(inquiry, handle, until_ms, answer);
    while (status == WELFORD_OK && !*answer && clock_now_ms() < until_ms);

    if (status != WELFORD_OK) {
        welford_answer_free(*answer);
        *answer = NULL;
    }
    if (watches && (status == WELFORD_UNREACHABLE || status == WELFORD_TIMED_OUT)) {
        end_attempt(inquiry);
        inquiry->resume_ms = clock_now_ms() + PAUSE_MS;
    } else if (status != WELFORD_OK || (*answer && !watches)) {
        inquiry_close(inquiry);
    }
    return status;
}

void inquiry_close(struct inquiry *inquiry)
{
    end_attempt(inquiry);
    welford__request__free_unpacked(inquiry->request, NULL);
    *inquiry = (struct inquiry){0};
}
