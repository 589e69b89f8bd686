#include "client/cli/follow.h"

#include <limits.h>
#include <poll.h>

#include "client/cli/selection.h"

/* The pause between attempts is long, because many watchers may be waiting for one node. */
#define PAUSE_MS 200

struct attempt {
    const struct follower *follower;
    const Welford__Query *query;
    bool got_page, within_answer, ended, is_misread;
    struct error misreading;
};

static bool take_page(const Welford__Reply *reply, void *context)
{
    struct attempt *attempt = context;
    if (reply->body_case != WELFORD__REPLY__BODY_ANSWER ||
        attempt->within_answer == (reply->answer->coverage != NULL))
        return false;
    attempt->is_misread =
        !selection_check_page(attempt->query, reply->answer, &attempt->misreading);
    if (attempt->is_misread)
        return false;
    attempt->got_page = true;
    attempt->within_answer = reply->answer->more;
    attempt->ended = !attempt->follower->on_page(reply->answer, attempt->follower->context);
    return !attempt->ended;
}

static enum exit_status try_once(welford *handle, const Welford__Request *request,
                                 int64_t timeout_ms, struct attempt *attempt, struct error *error)
{
    welford_status status = ask_until(handle, request, command_library_ms(timeout_ms),
                                      attempt->follower->deadline_ms, take_page, attempt);
    if (status != WELFORD_OK)
        return command_fail(handle, status, error);
    if (attempt->is_misread) {
        *error = attempt->misreading;
        return EXIT_REFUSED;
    }
    return attempt->ended ? EXIT_DONE : command_unexpected_reply(error);
}

static enum exit_status keep_asking(welford *handle, const struct invocation *invocation,
                                    Welford__Request *request, const struct follower *follower,
                                    struct error *error)
{
    request->query->watch = true;
    bool persists = follower->waits_for_node, in_outage = false;
    for (int64_t timeout_ms = invocation->timeout_ms;;) {
        struct attempt attempt = {.follower = follower, .query = request->query};
        enum exit_status status = try_once(handle, request, timeout_ms, &attempt, error);
        persists |= attempt.got_page;
        if (status != EXIT_NO_ANSWER || !persists)
            return status;

        /* A node that is quiet between answers may be dead or have no news. Asking again tells. */
        bool timed_out = error->reason == REASON(TIMED_OUT);
        bool only_quiet = timed_out && attempt.got_page && !attempt.within_answer;
        int64_t left_ms = follower->deadline_ms - clock_now_ms();
        follower->on_break(error, !only_quiet && (attempt.got_page || !in_outage) && left_ms > 0,
                           follower->context);
        in_outage = !only_quiet;
        /* A fresh answer takes a round, which may be longer than the timeout. */
        if (timed_out && !attempt.got_page && request->query->fresh && timeout_ms < INT_MAX / 2)
            timeout_ms *= 2;
        if (in_outage && left_ms > 0)
            poll(NULL, 0, left_ms < PAUSE_MS ? (int)left_ms : PAUSE_MS);
        if (clock_now_ms() >= follower->deadline_ms)
            return EXIT_NO_ANSWER;
    }
}

/* One handle serves every attempt, as it keeps the token that worked while its file is replaced. */
enum exit_status follow(const struct invocation *invocation, Welford__Request *request,
                        const struct follower *follower, struct error *error)
{
    welford *handle;
    enum exit_status status = command_open(invocation, &handle, error);
    if (status == EXIT_DONE)
        status = keep_asking(handle, invocation, request, follower, error);
    welford_close(handle, 0);
    return status;
}
