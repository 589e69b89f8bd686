#include "client/cli/command.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "client/cli/words.h"

#define RETRY_PAUSE_MS 50

int command_library_ms(int64_t ms)
{
    return ms > INT_MAX ? WELFORD_FOREVER : (int)ms;
}

char *command_servers(const struct invocation *invocation)
{
    return words_join(
        &(struct words){(char **)invocation->servers.items, invocation->servers.count}, ',');
}

enum exit_status command_fail(const welford *handle, welford_status status, struct error *error)
{
    if (handle)
        *error = *ask_error(handle);
    else
        error_format(error, REASON(FAILED), "out of memory");
    if (status == WELFORD_IN_DOUBT)
        return EXIT_PARTLY_PUSHED;
    bool no_answer = status == WELFORD_UNREACHABLE || status == WELFORD_TIMED_OUT ||
                     error->reason == REASON(TIMED_OUT);
    return no_answer ? EXIT_NO_ANSWER : EXIT_REFUSED;
}

enum exit_status command_open(const struct invocation *invocation, welford **handle,
                              struct error *error)
{
    char *servers = command_servers(invocation);
    welford_status status = welford_open(servers, handle);
    free(servers);
    if (status == WELFORD_OK && invocation->cluster)
        status = welford_set_cluster(*handle, invocation->cluster);
    if (status == WELFORD_OK && (invocation->tls || invocation->tls_ca))
        status = welford_set_tls(*handle, invocation->tls_ca);
    if (status == WELFORD_OK && invocation->token_file)
        status = welford_set_token_file(*handle, invocation->token_file);
    if (status == WELFORD_OK)
        return EXIT_DONE;
    enum exit_status failure = command_fail(*handle, status, error);
    return status == WELFORD_INVALID ? EXIT_USAGE : failure;
}

enum exit_status command_ask(const struct invocation *invocation, const Welford__Request *question,
                             ask_page_fn *on_page, void *context, struct error *error)
{
    welford *handle;
    enum exit_status result = command_open(invocation, &handle, error);
    if (result == EXIT_DONE) {
        welford_status status =
            ask(handle, question, command_library_ms(invocation->timeout_ms), on_page, context);
        if (status != WELFORD_OK)
            result = command_fail(handle, status, error);
    }
    welford_close(handle, 0);
    return result;
}

enum exit_status command_ask_done(const struct invocation *invocation,
                                  const Welford__Request *request, Welford__Done *done,
                                  struct error *error)
{
    welford *handle;
    enum exit_status result = command_open(invocation, &handle, error);
    if (result == EXIT_DONE) {
        welford_status status =
            ask_done(handle, request, command_library_ms(invocation->timeout_ms), done);
        if (status != WELFORD_OK)
            result = command_fail(handle, status, error);
    }
    welford_close(handle, 0);
    return result;
}

enum exit_status command_unexpected_reply(struct error *error)
{
    error_format(error, REASON(WRONG_PROTOCOL), "the node's reply does not fit the question");
    return EXIT_REFUSED;
}

bool command_should_retry(enum exit_status status, const struct error *error, int64_t deadline_ms)
{
    bool transient =
        status == EXIT_NO_ANSWER || (status == EXIT_REFUSED && reason_is_transient(error->reason));
    if (!transient || clock_now_ms() + RETRY_PAUSE_MS >= deadline_ms)
        return false;
    poll(NULL, 0, RETRY_PAUSE_MS);
    return true;
}
