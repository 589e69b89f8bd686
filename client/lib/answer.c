/* welford_ask, which gathers the pages of an Answer into plain C structures, and welford_delete. */
#include <math.h>
#include <stdlib.h>

#include "client/lib/ask.h"
#include "client/lib/handle.h"
#include "client/lib/tags.h"
#include "proto/coverage.h"
#include "proto/effect.h"
#include "proto/spread.h"

/* The coverage and each series' statistics are one allocation each, with their lists and strings
 * stored after the structure. */
struct welford_answer {
    struct welford_coverage *coverage;
    struct welford_statistics **series;
    size_t size;
    bool compares;
    struct welford_comparison comparison;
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

/* The bytes that copy_names takes for a list and its text. */
static size_t names_size(char *const *names, size_t count)
{
    size_t size = (count + 1) * sizeof(char *);
    for (size_t i = 0; i < count; i++)
        size += strlen(names[i]) + 1;
    return size;
}

/* Fills `list` and ends it in a NULL. Writes the text at `at`, and returns the text's end. */
static char *copy_names(const char **list, char *at, char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        list[i] = at;
        at = stpcpy(at, names[i]) + 1;
    }
    list[count] = NULL;
    return at;
}

static struct welford_coverage *coverage_new(const Welford__Coverage *from)
{
    struct welford_coverage *coverage =
        malloc(sizeof *coverage + names_size(from->absent, from->n_absent) +
               names_size(from->late, from->n_late));
    if (!coverage)
        return NULL;
    const char **absent = (const char **)(coverage + 1), **late = absent + from->n_absent + 1;
    char *at = copy_names(absent, (char *)(late + from->n_late + 1), from->absent, from->n_absent);
    copy_names(late, at, from->late, from->n_late);
    *coverage = (struct welford_coverage){
        .epoch = from->epoch,
        .age_seconds = from->age_seconds,
        .stale = from->stale,
        .nodes_reporting = from->nodes_reporting,
        .nodes_expected = from->nodes_expected,
        .from_unix_ms = from->from_unix_ms,
        .to_unix_ms = from->to_unix_ms,
        .absent = absent,
        .window_ms = from->window_ms,
        .clipped = from->clipped,
        .late = late,
        .covered = coverage_share(from),
    };
    return coverage;
}

static struct welford_statistics *statistics_new(const Welford__Statistics *from, bool compares)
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
    struct spread spread = spread_of(from->count, from->m2);
    *statistics = (struct welford_statistics){
        .name = name,
        .tags = tags,
        .count = from->count,
        .sum = from->sum,
        .mean = from->mean,
        .m2 = from->m2,
        .variance = spread.variance,
        .stddev = spread.stddev,
        .sample_variance = spread.sample_variance,
        .sample_stddev = spread.sample_stddev,
        .min = from->min,
        .max = from->max,
        .last = from->last,
        .score = compares ? from->score : NAN,
        .odd = from->odd,
        .slight = from->slight,
        .apart = from->apart,
    };
    return statistics;
}

static void add_comparison(welford_answer *answer, const Welford__Comparison *from)
{
    answer->compares = true;
    answer->comparison = (struct welford_comparison){
        .left_out = from->left_out,
        .too_few = from->too_few,
        .median = from->median,
        .scale = from->scale,
        .between_ss = from->between_ss,
        .within_ss = from->within_ss,
        .f = from->f,
        .min_effect = from->min_effect,
        .groups = from->groups,
        .odd_groups = from->odd_groups,
        .slight_groups = from->slight_groups,
        .apart_groups = from->apart_groups,
        .populations = from->populations,
        .difference = from->difference ? from->difference->size : NAN,
        .standard_error = from->difference ? from->difference->standard_error : NAN,
        .beyond_noise = from->difference && from->difference->beyond_noise,
    };
}

static bool add_page(welford_answer *answer, const Welford__Answer *page)
{
    if (!answer->coverage)
        answer->coverage = coverage_new(page->coverage);
    if (page->comparison)
        add_comparison(answer, page->comparison);
    void *series = reallocarray(answer->series, answer->size + page->n_series + 1, sizeof(void *));
    if (series)
        answer->series = series;
    if (!series || !answer->coverage)
        return false;
    for (size_t i = 0; i < page->n_series; i++, answer->size++) {
        answer->series[answer->size] = statistics_new(page->series[i], answer->compares);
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
        body.compare = &compare;
    }
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_QUERY;
    request.query = &body;
    welford_status status = ask(handle, &request, timeout_ms, gather, gathering);
    return status == WELFORD_OK ? gathering->status : status;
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
    if (whole->compare == WELFORD_COMPARE_NONE && (whole->min_effect != 0 || whole->top != 0))
        return error_set(error, REASON(BAD_REQUEST), "`min_effect` and `top` need `compare`");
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
    struct welford_query whole;
    if (!query_read(query, &whole, &handle->error))
        return WELFORD_INVALID;
    struct gathering gathering = {handle, calloc(1, sizeof(welford_answer)), WELFORD_OK};
    if (!gathering.answer)
        return handle_fail_for_memory(handle);
    welford_status status = send_query(&whole, timeout_ms, &gathering);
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

const struct welford_comparison *welford_answer_comparison(const welford_answer *answer)
{
    return answer && answer->compares ? &answer->comparison : NULL;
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
