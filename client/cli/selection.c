#include "client/cli/selection.h"

#include <time.h>

#include "client/cli/readers/reader.h"
#include "proto/coverage.h"
#include "proto/instant.h"
#include "proto/statistic.h"

struct selection selection = {.window_ms = -1, .step_ms = -1};

static bool add_tags(Welford__Query *query, struct error *error)
{
    static Welford__Tag filters[KEY_MAX_TAGS], *pointers[KEY_MAX_TAGS];
    if (selection.tags.count > KEY_MAX_TAGS)
        return error_set(error, REASON(BAD_REQUEST),
                         "--tag is given more than the limit of %d times", KEY_MAX_TAGS);
    for (size_t i = 0; i < selection.tags.count; i++) {
        struct tag tag;
        if (!reader_parse_tag(selection.tags.items[i], &tag, error))
            return false;
        pointers[i] = &filters[i];
        welford__tag__init(&filters[i]);
        filters[i].key = text_to_bytes(tag.key);
        filters[i].value = text_to_bytes(tag.value);
    }
    query->n_tags = selection.tags.count;
    query->tags = pointers;
    return true;
}

static bool add_by(Welford__Query *query, const char *list, struct error *error)
{
    static ProtobufCBinaryData keys[KEY_MAX_TAGS];
    query->by = keys;
    for (const char *at = list, *end;; at = end + 1) {
        end = strchrnul(at, ',');
        struct text key = text_trim(at, end, " ");
        if (key.size == 0 || memchr(key.data, '=', key.size))
            return error_set(error, REASON(BAD_REQUEST),
                             "--by takes the keys of tags, such as rack,node, and not \"%s\"",
                             TEXT_EXCERPT(text_of(list)));
        if (query->n_by == KEY_MAX_TAGS)
            return error_set(error, REASON(BAD_REQUEST), "--by has more than the limit of %d tags",
                             KEY_MAX_TAGS);
        keys[query->n_by++] = text_to_bytes(key);
        if (!*end)
            return true;
    }
}

static bool add_quantiles(Welford__Query *query, const char *list, struct error *error)
{
    static struct quantiles quantiles;
    for (const char *at = list, *end;; at = end + 1) {
        end = strchrnul(at, ',');
        if (!quantiles_add_text(&quantiles, text_trim(at, end, " "), error))
            return error_wrap(error, "--quantile");
        query->quantiles = quantiles.items;
        query->n_quantiles = quantiles.count;
        if (!*end)
            return true;
    }
}

static struct text text_if_given(const char *option)
{
    return option ? text_of(option) : (struct text){0};
}

static bool fill_query(Welford__Query *query, struct error *error)
{
    if (selection.step_ms == 0)
        return error_set(error, REASON(BAD_REQUEST), "--step must be above 0");
    if (selection.window_ms == 0)
        return error_set(error, REASON(BAD_REQUEST), "--window must be above 0");
    if (selection.merge && selection.by.count > 0)
        return error_set(error, REASON(BAD_REQUEST), "give --merge or --by, not both");
    query->fresh = selection.fresh;
    query->window_ms = selection.window_ms > 0 ? selection.window_ms : 0;
    query->merge = selection.merge;
    query->step_ms = selection.step_ms > 0 ? selection.step_ms : 0;
    query->timeline = selection.timeline || query->step_ms > 0;
    query->histogram = selection.histogram;
    for (size_t i = 0; i < selection.quantiles.count; i++)
        if (!add_quantiles(query, selection.quantiles.items[i], error))
            return false;
    for (size_t i = 0; i < selection.by.count; i++)
        if (!add_by(query, selection.by.items[i], error))
            return false;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return add_tags(query, error) &&
           instant_parse_span(text_if_given(selection.from), text_if_given(selection.to),
                              INSTANT_TYPED, now.tv_sec * 1000 + now.tv_nsec / 1000000, query,
                              error);
}

Welford__Request *selection_query(const struct invocation *invocation, struct error *error)
{
    static Welford__Query query;
    static Welford__Request request = WELFORD__REQUEST__INIT;
    welford__query__init(&query);
    request.body_case = WELFORD__REQUEST__BODY_QUERY;
    request.query = &query;
    if (invocation->operands.count > 0)
        query.pattern = text_to_bytes(text_of(invocation->operands.items[0]));
    if (selection.csv && (invocation->json || selection.histogram)) {
        error_format(error, REASON(BAD_REQUEST), "give --csv or %s, not both",
                     invocation->json ? "--json" : "--histogram");
        return NULL;
    }
    return fill_query(&query, error) ? &request : NULL;
}

bool selection_check_page(const Welford__Query *query, const Welford__Answer *page,
                          struct error *error)
{
    const Welford__Coverage *coverage = page->coverage;
    return !coverage || !coverage_has_epoch(coverage) || coverage_echoes(coverage, query) ||
           error_set(
               error, REASON(UNSUPPORTED),
               "the node runs Welford 0.1.0, which knows no --from, --to or --step: upgrade it");
}

/* People paste NAME{KEY=VALUE} from the table. */
static const char *advise(const Welford__Query *query)
{
    if (memchr(text_of_bytes(query->pattern).data, '=', query->pattern.len))
        return "; a pattern matches only the name, so give tags as -t KEY=PATTERN";
    return query->fresh || query->watch || query->to_unix_ms
               ? ""
               : "; for one that was just pushed, add --fresh";
}

/* The times are spelled out, since a user may have meant another day or zone. */
static const char *describe_span(const Welford__Query *query, char *out, size_t size)
{
    int64_t from_ms = query->from_unix_ms, to_ms = query->to_unix_ms;
    char times[SPAN_TEXT_SIZE];
    if (!from_ms && !to_ms)
        return query->window_ms ? " and has samples in the window" : "";
    if (to_ms && query->window_ms)
        from_ms = to_ms - query->window_ms;
    snprintf(out, size, " and has samples %s %s",
             !from_ms ? "before"
             : to_ms  ? "from"
                      : "since",
             from_ms && to_ms ? instant_format_span(from_ms, to_ms, times)
                              : instant_format(from_ms ? from_ms : to_ms, times));
    return out;
}

enum exit_status selection_not_found(const Welford__Query *query, struct error *error)
{
    char span[SPAN_TEXT_SIZE + 32];
    error_format(error, REASON(NOT_FOUND), "no series matches \"%s\"%s%s%s",
                 query->pattern.len ? TEXT_EXCERPT(text_of_bytes(query->pattern)) : "*",
                 query->n_tags ? " with those tags" : "", describe_span(query, span, sizeof span),
                 advise(query));
    return EXIT_REFUSED;
}

const char *selection_advise_on_tag(struct text key)
{
    return text_equal(key, text_of("node"))
               ? "; welfordd adds it to the names that match its --tag-by-node PATTERN"
               : "; \"welford query\" shows the tags of each series";
}
