/* welford_parse_span, which gives programs the command's reader of times. */
#include "client/lib/clock.h"
#include "client/lib/handle.h"
#include "proto/instant.h"

static struct text text_or_none(const char *text)
{
    return text ? text_of(text) : (struct text){0};
}

welford_status welford_parse_span(welford *handle, const char *from, const char *to,
                                  struct welford_span *span)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (!span)
        return handle_fail(handle, WELFORD_INVALID, REASON(BAD_REQUEST), "`span` is NULL");
    Welford__Query query = WELFORD__QUERY__INIT;
    if (!instant_parse_span(text_or_none(from), text_or_none(to), INSTANT_TYPED,
                            clock_read_ms(CLOCK_REALTIME), &query, &handle->error))
        return WELFORD_INVALID;
    *span = (struct welford_span){query.from_unix_ms, query.to_unix_ms};
    return WELFORD_OK;
}
