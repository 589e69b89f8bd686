#include "client/cli/selection.h"

#include "client/cli/readers/reader.h"
#include "proto/statistic.h"

struct selection selection = {.window_ms = -1};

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

static bool fill_query(Welford__Query *query, struct error *error)
{
    if (selection.window_ms == 0)
        return error_set(error, REASON(BAD_REQUEST), "--window must be above 0");
    if (selection.merge && selection.by.count > 0)
        return error_set(error, REASON(BAD_REQUEST), "give --merge or --by, not both");
    query->fresh = selection.fresh;
    query->window_ms = selection.window_ms > 0 ? selection.window_ms : 0;
    query->merge = selection.merge;
    query->timeline = selection.timeline;
    query->histogram = selection.histogram;
    for (size_t i = 0; i < selection.quantiles.count; i++)
        if (!add_quantiles(query, selection.quantiles.items[i], error))
            return false;
    for (size_t i = 0; i < selection.by.count; i++)
        if (!add_by(query, selection.by.items[i], error))
            return false;
    return add_tags(query, error);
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
    return fill_query(&query, error) ? &request : NULL;
}

/* People paste NAME{KEY=VALUE} from the table. */
static const char *advise(const Welford__Query *query)
{
    if (memchr(text_of_bytes(query->pattern).data, '=', query->pattern.len))
        return "; a pattern matches only the name, so give tags as -t KEY=PATTERN";
    return query->fresh || query->watch ? "" : "; for one that was just pushed, add --fresh";
}

enum exit_status selection_not_found(const Welford__Query *query, struct error *error)
{
    error_format(error, REASON(NOT_FOUND), "no series matches \"%s\"%s%s%s",
                 query->pattern.len ? TEXT_EXCERPT(text_of_bytes(query->pattern)) : "*",
                 query->n_tags ? " with those tags" : "",
                 query->window_ms ? " and has samples in the window" : "", advise(query));
    return EXIT_REFUSED;
}

const char *selection_advise_on_tag(struct text key)
{
    return text_equal(key, text_of("node"))
               ? "; welfordd adds it to the names that match its --tag-by-node PATTERN"
               : "; \"welford query\" shows the tags of each series";
}
