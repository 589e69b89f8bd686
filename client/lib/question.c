/* The calls of welford.h that ask, watch and delete. */
#include "client/lib/ask.h"
#include "client/lib/clock.h"
#include "client/lib/handle.h"
#include "client/lib/request.h"

static welford_status check_call(welford *handle, welford_answer **answer)
{
    if (answer)
        *answer = NULL;
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    return answer ? WELFORD_OK
                  : handle_fail(handle, WELFORD_INVALID, REASON(BAD_REQUEST), "`answer` is NULL");
}

welford_status welford_ask(welford *handle, const struct welford_query *query, int timeout_ms,
                           welford_answer **answer)
{
    Welford__Request *request;
    welford_status status = check_call(handle, answer);
    if (status == WELFORD_OK)
        status = request_query(handle, query, &request);
    if (status != WELFORD_OK)
        return status;
    struct inquiry inquiry;
    inquiry_open(&inquiry, request, &handle->questions, timeout_ms);
    return inquiry_next(&inquiry, handle, NEVER, answer);
}

static welford_status start(welford *handle, const struct welford_query *query, int timeout_ms,
                            bool watches)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    welford_ask_stop(handle);
    Welford__Request *request;
    welford_status status = request_query(handle, query, &request);
    if (status != WELFORD_OK)
        return status;
    request->query->watch = watches;
    inquiry_open(&handle->started, request, &handle->started_connection, timeout_ms);
    return WELFORD_OK;
}

welford_status welford_ask_start(welford *handle, const struct welford_query *query, int timeout_ms)
{
    return start(handle, query, timeout_ms, false);
}

welford_status welford_watch_start(welford *handle, const struct welford_query *query,
                                   int timeout_ms)
{
    return start(handle, query, timeout_ms, true);
}

welford_status welford_ask_next(welford *handle, int wait_ms, welford_answer **answer)
{
    welford_status status = check_call(handle, answer);
    if (status != WELFORD_OK)
        return status;
    if (!inquiry_is_open(&handle->started))
        return handle_fail(handle, WELFORD_INVALID, REASON(BAD_REQUEST),
                           "no question is under way: it was not started, or has ended");
    status =
        inquiry_next(&handle->started, handle, deadline_after(clock_now_ms(), wait_ms), answer);
    if (!inquiry_is_open(&handle->started))
        welford_ask_stop(handle);
    return status;
}

void welford_ask_stop(welford *handle)
{
    if (!handle)
        return;
    inquiry_close(&handle->started);
    connection_close(&handle->started_connection);
}

welford_status welford_delete(welford *handle, const char *pattern, const char *const *tags,
                              int timeout_ms, uint64_t *deleted)
{
    if (deleted)
        *deleted = 0;
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    Welford__Request *request = NULL;
    Welford__Done done = WELFORD__DONE__INIT;
    welford_status status = request_delete(handle, pattern, tags, &request);
    if (status == WELFORD_OK)
        status = ask_done(handle, request, timeout_ms, &done);
    welford__request__free_unpacked(request, NULL);
    handle->delete_reached_archive = done.reaches_archive;
    if (deleted)
        *deleted = done.count;
    return status;
}

bool welford_delete_reached_archive(const welford *handle)
{
    return handle && handle->delete_reached_archive;
}
