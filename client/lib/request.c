#include "client/lib/request.h"

#include <math.h>
#include <stdlib.h>

#include "client/lib/answer.h"
#include "client/lib/asking.h"
#include "client/lib/handle.h"
#include "client/lib/tags.h"
#include "proto/effect.h"
#include "proto/statistic.h"

struct filters {
    Welford__Tag tags[KEY_MAX_TAGS], *pointers[KEY_MAX_TAGS];
    size_t count;
};

static bool filters_read(struct filters *filters, const char *const *strings, struct error *error)
{
    struct tag parts[KEY_MAX_TAGS + 1];
    if (!tags_split(strings, parts, &filters->count, error))
        return false;
    if (filters->count > KEY_MAX_TAGS)
        return error_set(error, REASON(TOO_MANY_TAGS),
                         "the query has more than the limit of %d tags", KEY_MAX_TAGS);
    tags_to_messages(parts, filters->count, filters->tags, filters->pointers);
    return true;
}

static bool quantiles_check(const struct welford_query *query, struct error *error)
{
    if (!query->quantiles && query->quantile_count > 0)
        return error_set(error, REASON(BAD_REQUEST), "`quantiles` is NULL");
    if (query->quantile_count > QUANTILES_MAX)
        return error_set(error, REASON(BAD_REQUEST),
                         "the query has %zu quantiles, and the limit is %d", query->quantile_count,
                         QUANTILES_MAX);
    for (size_t i = 0; i < query->quantile_count; i++)
        if (!(query->quantiles[i] >= 0 && query->quantiles[i] <= 1))
            return error_set(error, REASON(BAD_REQUEST),
                             "a quantile must be from 0 to 1, such as 0.99, not %.15g",
                             query->quantiles[i]);
    return true;
}

static bool span_check(const struct welford_query *query, struct error *error)
{
    if (query->window_ms < 0)
        return error_set(error, REASON(BAD_REQUEST), "a window cannot be negative");
    if (query->step_ms < 0)
        return error_set(error, REASON(BAD_REQUEST), "a step cannot be negative");
    if (query->from_unix_ms < 0 || query->to_unix_ms < 0)
        return error_set(error, REASON(BAD_REQUEST), "a span cannot begin or end before 1970");
    if (query->from_unix_ms != 0 && query->window_ms != 0)
        return error_set(error, REASON(BAD_REQUEST), "give a span's start or a window, not both");
    if (query->to_unix_ms != 0 && query->to_unix_ms <= query->from_unix_ms)
        return error_set(error, REASON(BAD_REQUEST), "a span must end after it begins");
    return true;
}

/* A program built against an earlier header passes fewer fields. A program built against a later
 * header may pass more, if it leaves them 0. */
static bool query_read(const struct welford_query *query, struct welford_query *whole,
                       struct error *error)
{
    if (!query || query->size < offsetof(struct welford_query, window_ms))
        return error_set(error, REASON(BAD_REQUEST), "a query must start from WELFORD_QUERY_INIT");
    for (size_t i = sizeof *query; i < query->size; i++)
        if (((const char *)query)[i] != 0)
            return error_set(error, REASON(BAD_REQUEST),
                             "the query has a field that libwelford " WELFORD_VERSION " lacks");
    *whole = (struct welford_query){0};
    memcpy(whole, query, query->size < sizeof *whole ? query->size : sizeof *whole);
    if (whole->compare < WELFORD_COMPARE_NONE || whole->compare > WELFORD_COMPARE_LOW)
        return error_set(error, REASON(BAD_REQUEST), "`compare` is not a welford_compare");
    if (whole->compare != WELFORD_COMPARE_NONE && !(whole->by && *whole->by))
        return error_set(error, REASON(BAD_REQUEST), "a comparison needs a tag to group by");
    if (whole->min_effect != WELFORD_ANY_EFFECT && !effect_is_valid(whole->min_effect))
        return error_set(error, REASON(BAD_REQUEST),
                         "`min_effect` must be finite and 0 or more, or WELFORD_ANY_EFFECT");
    if (whole->top < 0)
        return error_set(error, REASON(BAD_REQUEST), "`top` cannot be negative");
    if (whole->compare == WELFORD_COMPARE_NONE &&
        (whole->min_effect != 0 || whole->top != 0 || whole->stat))
        return error_set(error, REASON(BAD_REQUEST),
                         "`min_effect`, `top` and `stat` need `compare`");
    /* A header without `stat` promises a comparison of means, and cannot show any other's values.
     */
    if (query->size <= offsetof(struct welford_query, stat))
        whole->stat = STAT_MEAN;
    return span_check(whole, error) && quantiles_check(whole, error);
}

static welford_status copy_request(welford *handle, const Welford__Request *request,
                                   Welford__Request **copy)
{
    if (!asking_check_size(request, &handle->error))
        return WELFORD_INVALID;
    uint8_t *packed = malloc(welford__request__get_packed_size(request));
    *copy = packed ? welford__request__unpack(NULL, welford__request__pack(request, packed), packed)
                   : NULL;
    free(packed);
    return *copy ? WELFORD_OK : handle_fail_for_memory(handle);
}

static welford_status encode_query(welford *handle, const struct welford_query *query,
                                   Welford__Request **encoded)
{
    struct filters filters;
    if (!filters_read(&filters, query->tags, &handle->error))
        return WELFORD_INVALID;
    Welford__Query body = WELFORD__QUERY__INIT;
    body.pattern = text_to_bytes(text_of(query->pattern ? query->pattern : ""));
    body.n_tags = filters.count;
    body.tags = filters.pointers;
    body.fresh = query->fresh != 0;
    body.window_ms = query->window_ms;
    body.merge = query->merge != 0;
    body.n_quantiles = query->quantile_count;
    body.quantiles = (double *)query->quantiles;
    body.histogram = query->histogram != 0;
    body.from_unix_ms = query->from_unix_ms;
    body.to_unix_ms = query->to_unix_ms;
    body.step_ms = query->step_ms;
    body.timeline = query->timeline != 0 || query->step_ms != 0;
    ProtobufCBinaryData by[KEY_MAX_TAGS];
    for (body.by = by; query->by && query->by[body.n_by]; body.n_by++) {
        if (body.n_by == KEY_MAX_TAGS)
            return handle_fail(handle, WELFORD_INVALID, REASON(TOO_MANY_TAGS),
                               "`by` has more than the limit of %d tags", KEY_MAX_TAGS);
        by[body.n_by] = text_to_bytes(text_of(query->by[body.n_by]));
    }
    Welford__Compare compare = WELFORD__COMPARE__INIT;
    if (query->compare != WELFORD_COMPARE_NONE) {
        compare.direction = (Welford__Compare__Direction)(query->compare - WELFORD_COMPARE_BOTH);
        if (query->min_effect != 0)
            compare.has_min_effect_case = WELFORD__COMPARE__HAS_MIN_EFFECT_MIN_EFFECT;
        compare.min_effect = fmax(query->min_effect, 0);
        compare.top = (uint64_t)query->top;
        compare.stat = text_to_bytes(text_of(query->stat ? query->stat : ""));
        body.compare = &compare;
    }
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_QUERY;
    request.query = &body;
    return copy_request(handle, &request, encoded);
}

welford_status request_query(welford *handle, const struct welford_query *query,
                             Welford__Request **request)
{
    struct welford_query whole;
    return query_read(query, &whole, &handle->error) ? encode_query(handle, &whole, request)
                                                     : WELFORD_INVALID;
}

welford_status request_delete(welford *handle, const char *pattern, const char *const *tags,
                              Welford__Request **request)
{
    if (!pattern || !*pattern)
        return handle_fail(handle, WELFORD_INVALID, REASON(BAD_REQUEST),
                           "a delete needs a pattern; * is every name");
    struct filters filters;
    if (!filters_read(&filters, tags, &handle->error))
        return WELFORD_INVALID;
    Welford__Delete body = WELFORD__DELETE__INIT;
    body.pattern = text_to_bytes(text_of(pattern));
    body.n_tags = filters.count;
    body.tags = filters.pointers;
    Welford__Request whole = WELFORD__REQUEST__INIT;
    whole.body_case = WELFORD__REQUEST__BODY_REMOVE;
    whole.remove = &body;
    return copy_request(handle, &whole, request);
}
