/* welford_ask and welford_delete, which check a caller's question and put it in the protocol's
 * terms. */
#include <math.h>

#include "client/lib/answer.h"
#include "client/lib/ask.h"
#include "client/lib/handle.h"
#include "client/lib/tags.h"
#include "proto/effect.h"
#include "proto/statistic.h"

struct gathering {
    welford *handle;
    const char *stat; /* that the caller asked to compare, or "" */
    welford_answer *answer;
    welford_status status;
};

/* A 0.1.0 node ignores `stat` and compares means. It names no statistic in its answer. */
static bool ignores_stat(const Welford__Answer *page, const char *stat)
{
    return page->comparison && !*page->comparison->stat && *stat && strcmp(stat, STAT_MEAN) != 0;
}

static bool gather(const Welford__Reply *page, void *context)
{
    struct gathering *gathering = context;
    if (page->body_case != WELFORD__REPLY__BODY_ANSWER ||
        !(welford_answer_coverage(gathering->answer) || page->answer->coverage))
        gathering->status =
            handle_fail(gathering->handle, WELFORD_UNREACHABLE, REASON(WRONG_PROTOCOL),
                        "the reply to a query is not an answer");
    else if (ignores_stat(page->answer, gathering->stat))
        gathering->status = handle_fail(
            gathering->handle, WELFORD_REFUSED, REASON(UNSUPPORTED),
            "the node runs Welford 0.1.0, which compares only means: upgrade it to compare \"%s\"",
            TEXT_EXCERPT(text_of(gathering->stat)));
    else if (!answer_add_page(gathering->answer, page->answer))
        gathering->status = handle_fail_for_memory(gathering->handle);
    return gathering->status == WELFORD_OK;
}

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

static welford_status send_query(const struct welford_query *query, int timeout_ms,
                                 struct gathering *gathering)
{
    welford *handle = gathering->handle;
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
        compare.stat = text_to_bytes(text_of(gathering->stat));
        body.compare = &compare;
    }
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_QUERY;
    request.query = &body;
    welford_status status = ask(handle, &request, timeout_ms, gather, gathering);
    return status == WELFORD_OK ? gathering->status : status;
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
    if (whole->window_ms < 0)
        return error_set(error, REASON(BAD_REQUEST), "a window cannot be negative");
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
    return quantiles_check(whole, error);
}

welford_status welford_ask(welford *handle, const struct welford_query *query, int timeout_ms,
                           welford_answer **answer)
{
    if (answer)
        *answer = NULL;
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (!answer)
        return handle_fail(handle, WELFORD_INVALID, REASON(BAD_REQUEST), "`answer` is NULL");
    struct welford_query whole;
    if (!query_read(query, &whole, &handle->error))
        return WELFORD_INVALID;
    struct gathering gathering = {handle, whole.stat ? whole.stat : "", answer_new(), WELFORD_OK};
    if (!gathering.answer)
        return handle_fail_for_memory(handle);
    welford_status status = send_query(&whole, timeout_ms, &gathering);
    if (status == WELFORD_OK)
        *answer = gathering.answer;
    else
        welford_answer_free(gathering.answer);
    return status;
}

welford_status welford_delete(welford *handle, const char *pattern, const char *const *tags,
                              int timeout_ms, uint64_t *deleted)
{
    if (deleted)
        *deleted = 0;
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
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
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_REMOVE;
    request.remove = &body;
    Welford__Done done;
    welford_status status = ask_done(handle, &request, timeout_ms, &done);
    if (deleted)
        *deleted = done.count;
    return status;
}
