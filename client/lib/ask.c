#include "client/lib/ask.h"

#include "client/lib/asking.h"
#include "client/lib/clock.h"
#include "client/lib/handle.h"

welford_status ask_until(welford *handle, const Welford__Request *question, int timeout_ms,
                         int64_t end_ms, ask_page_fn *on_page, void *context)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (!asking_check_size(question, &handle->error))
        return WELFORD_INVALID;
    struct asking asking;
    asking_start(&asking, handle, &handle->questions, question, timeout_ms, end_ms);
    for (bool wanted = true; wanted && asking.state != ASKING_ANSWERED;) {
        Welford__Reply *page;
        if (asking_next(&asking, NEVER, &page) == IO_FAILED) {
            handle->error = handle->questions.error;
            return handle->questions.failure;
        }
        wanted = on_page(page, context);
        welford__reply__free_unpacked(page, NULL);
    }
    asking_end(&asking);
    return WELFORD_OK;
}

welford_status ask(welford *handle, const Welford__Request *question, int timeout_ms,
                   ask_page_fn *on_page, void *context)
{
    return ask_until(handle, question, timeout_ms, NEVER, on_page, context);
}

static bool take_done(const Welford__Reply *reply, void *context)
{
    Welford__Done *done = context;
    if (reply->body_case == WELFORD__REPLY__BODY_DONE) {
        welford__done__init(done);
        done->epoch = reply->done->epoch;
        done->count = reply->done->count;
        done->reaches_archive = reply->done->reaches_archive;
    }
    return false;
}

welford_status ask_done(welford *handle, const Welford__Request *question, int timeout_ms,
                        Welford__Done *done)
{
    *done = (Welford__Done){0};
    welford_status status = ask(handle, question, timeout_ms, take_done, done);
    if (status == WELFORD_OK && !done->base.descriptor)
        return handle_fail(handle, WELFORD_REFUSED, REASON(WRONG_PROTOCOL),
                           "the node's reply does not fit the question");
    return status;
}

const struct error *ask_error(const welford *handle)
{
    return &handle->error;
}
