/* welford_ask: gathers the pages of an Answer into plain C structures. */
#include <math.h>
#include <stdlib.h>

#include "client/lib/ask.h"
#include "client/lib/handle.h"
#include "client/lib/tags.h"

/* Each structure is one allocation, with its lists and strings behind it. */
struct welford_answer {
    struct welford_coverage *coverage;
    struct welford_statistics **series;
    size_t size;
};

struct gathering {
    welford *handle;
    welford_answer *answer;
    welford_status status;
};

static char *append(char *at, ProtobufCBinaryData bytes, char end)
{
    at = mempcpy(at, text_of_bytes(bytes).data, bytes.len);
    *at = end;
    return at + 1;
}

static struct welford_coverage *coverage_new(const Welford__Coverage *from)
{
    size_t size = sizeof(struct welford_coverage) + (from->n_absent + 1) * sizeof(char *);
    for (size_t i = 0; i < from->n_absent; i++)
        size += strlen(from->absent[i]) + 1;
    struct welford_coverage *coverage = malloc(size);
    if (!coverage)
        return NULL;
    const char **absent = (const char **)(coverage + 1);
    char *at = (char *)(absent + from->n_absent + 1);
    for (size_t i = 0; i < from->n_absent; i++) {
        absent[i] = at;
        at = stpcpy(at, from->absent[i]) + 1;
    }
    absent[from->n_absent] = NULL;
    *coverage = (struct welford_coverage){
        .epoch = from->epoch,
        .age_seconds = from->age_seconds,
        .stale = from->stale,
        .nodes_reporting = from->nodes_reporting,
        .nodes_expected = from->nodes_expected,
        .from_unix_ms = from->from_unix_ms,
        .to_unix_ms = from->to_unix_ms,
        .absent = absent,
    };
    return coverage;
}

static struct welford_statistics *statistics_new(const Welford__Statistics *from)
{
    size_t size = sizeof(struct welford_statistics) + (from->n_tags + 1) * sizeof(char *) +
                  from->name.len + 1;
    for (size_t i = 0; i < from->n_tags; i++)
        size += from->tags[i]->key.len + from->tags[i]->value.len + 2;
    struct welford_statistics *statistics = malloc(size);
    if (!statistics)
        return NULL;
    const char **tags = (const char **)(statistics + 1);
    char *name = (char *)(tags + from->n_tags + 1), *at = append(name, from->name, '\0');
    for (size_t i = 0; i < from->n_tags; i++) {
        tags[i] = at;
        at = append(append(at, from->tags[i]->key, '='), from->tags[i]->value, '\0');
    }
    tags[from->n_tags] = NULL;
    double variance = from->count > 0 ? from->m2 / from->count : NAN;
    double sample_variance = from->count > 1 ? from->m2 / (from->count - 1) : NAN;
    *statistics = (struct welford_statistics){
        .name = name,
        .tags = tags,
        .count = from->count,
        .sum = from->sum,
        .mean = from->mean,
        .m2 = from->m2,
        .variance = variance,
        .stddev = sqrt(variance),
        .sample_variance = sample_variance,
        .sample_stddev = sqrt(sample_variance),
        .min = from->min,
        .max = from->max,
        .last = from->last,
    };
    return statistics;
}

static bool add_page(welford_answer *answer, const Welford__Answer *page)
{
    if (!answer->coverage)
        answer->coverage = coverage_new(page->coverage);
    void *series = reallocarray(answer->series, answer->size + page->n_series + 1, sizeof(void *));
    if (series)
        answer->series = series;
    if (!series || !answer->coverage)
        return false;
    for (size_t i = 0; i < page->n_series; i++, answer->size++) {
        answer->series[answer->size] = statistics_new(page->series[i]);
        if (!answer->series[answer->size])
            return false;
    }
    return true;
}

static bool gather(const Welford__Reply *page, void *context)
{
    struct gathering *gathering = context;
    if (page->body_case != WELFORD__REPLY__BODY_ANSWER ||
        !(gathering->answer->coverage || page->answer->coverage))
        gathering->status =
            handle_fail(gathering->handle, WELFORD_UNREACHABLE, REASON(WRONG_PROTOCOL),
                        "the reply to a query is not an answer");
    else if (!add_page(gathering->answer, page->answer))
        gathering->status = handle_fail_for_memory(gathering->handle);
    return gathering->status == WELFORD_OK;
}

static welford_status send_query(const struct welford_query *query, int timeout_ms,
                                 struct gathering *gathering)
{
    welford *handle = gathering->handle;
    struct tag parts[KEY_MAX_TAGS + 1];
    Welford__Tag tags[KEY_MAX_TAGS], *pointers[KEY_MAX_TAGS];
    Welford__Query body = WELFORD__QUERY__INIT;
    if (!tags_split(query->tags, parts, &body.n_tags, &handle->error))
        return WELFORD_INVALID;
    if (body.n_tags > KEY_MAX_TAGS)
        return handle_fail(handle, WELFORD_INVALID, REASON(TOO_MANY_TAGS),
                           "the query has more than the limit of %d tags", KEY_MAX_TAGS);
    tags_to_messages(parts, body.n_tags, tags, pointers);
    body.tags = pointers;
    body.pattern = text_to_bytes(text_of(query->pattern ? query->pattern : ""));
    body.fresh = query->fresh != 0;
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_QUERY;
    request.query = &body;
    welford_status status = ask(handle, &request, timeout_ms, gather, gathering);
    return status == WELFORD_OK ? gathering->status : status;
}

/* A program built against a later header may pass more fields, if it leaves them 0. */
static bool query_check(const struct welford_query *query, struct error *error)
{
    if (!query || query->size < sizeof *query)
        return error_set(error, REASON(BAD_REQUEST), "a query must start from WELFORD_QUERY_INIT");
    for (size_t i = sizeof *query; i < query->size; i++)
        if (((const char *)query)[i] != 0)
            return error_set(error, REASON(BAD_REQUEST),
                             "the query has a field that libwelford " WELFORD_VERSION " lacks");
    return true;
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
    if (!query_check(query, &handle->error))
        return WELFORD_INVALID;
    struct gathering gathering = {handle, calloc(1, sizeof(welford_answer)), WELFORD_OK};
    if (!gathering.answer)
        return handle_fail_for_memory(handle);
    welford_status status = send_query(query, timeout_ms, &gathering);
    if (status == WELFORD_OK)
        *answer = gathering.answer;
    else
        welford_answer_free(gathering.answer);
    return status;
}

const struct welford_coverage *welford_answer_coverage(const welford_answer *answer)
{
    return answer ? answer->coverage : NULL;
}

size_t welford_answer_size(const welford_answer *answer)
{
    return answer ? answer->size : 0;
}

const struct welford_statistics *welford_answer_at(const welford_answer *answer, size_t index)
{
    return index < welford_answer_size(answer) ? answer->series[index] : NULL;
}

void welford_answer_free(welford_answer *answer)
{
    if (!answer)
        return;
    for (size_t i = 0; i < answer->size; i++)
        free(answer->series[i]);
    free(answer->series);
    free(answer->coverage);
    free(answer);
}
