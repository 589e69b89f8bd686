#include "daemon/http/parameters.h"

#include <stdio.h>

#include "daemon/base/system.h"
#include "daemon/http/exposition.h"
#include "proto/duration.h"
#include "proto/effect.h"
#include "proto/instant.h"
#include "proto/number.h"

#define DEFAULT_TIMEOUT_MS 10000
#define MAX_TIMEOUT_MS 60000
#define MAX_LIMIT 1e15

#define READER(name)                                                                               \
    static bool name(struct parameters *parameters, struct text value, struct error *error)

#define refuse(format, ...)                                                                        \
    error_set(error, REASON(BAD_REQUEST), "\"%s\" " format, TEXT_EXCERPT(value), ##__VA_ARGS__)

static bool is(struct text text, const char *word)
{
    return text_equal(text, text_of(word));
}

READER(read_pattern)
{
    if (parameters->query.pattern.len > 0)
        return error_set(error, REASON(BAD_REQUEST), "give either name or pattern");
    parameters->query.pattern = text_to_bytes(value);
    return true;
}

READER(read_tag)
{
    const char *equals = memchr(value.data, '=', value.size);
    if (!equals)
        return refuse("is not KEY=PATTERN");
    size_t i = parameters->query.n_tags++, key_size = (size_t)(equals - value.data);
    if (i == KEY_MAX_TAGS)
        return refuse("is past the limit of %d tags", KEY_MAX_TAGS);
    Welford__Tag *tag = parameters->tag_list[i] = &parameters->tags[i];
    welford__tag__init(tag);
    tag->key = text_to_bytes((struct text){value.data, key_size});
    tag->value = text_to_bytes((struct text){equals + 1, value.size - key_size - 1});
    return true;
}

READER(read_by)
{
    if (value.size == 0)
        return refuse("names no tag");
    if (parameters->query.n_by == KEY_MAX_TAGS)
        return refuse("is past the limit of %d tags", KEY_MAX_TAGS);
    parameters->by[parameters->query.n_by++] = text_to_bytes(value);
    return true;
}

READER(read_quantile)
{
    bool valid = quantiles_add_text(&parameters->quantiles,
                                    text_trim(value.data, value.data + value.size, " "), error);
    parameters->query.n_quantiles = parameters->quantiles.count;
    return valid;
}

/* Quantiles always come with their coverage, so that partial ones cannot pass for whole. */
READER(read_family)
{
    char names[256], *end = names;
    for (unsigned i = 0; i < FAMILY_END; i++) {
        if (is(value, family_name(i))) {
            parameters->families |= i == FAMILY_QUANTILE ? FAMILIES_OF_QUANTILES : 1u << i;
            return true;
        }
        end = stpcpy(stpcpy(end, family_name(i)), ", ");
    }
    struct statistic statistic;
    if (!statistic_parse(value, &statistic, error) || statistic.kind != STATISTIC_QUANTILE)
        return refuse("is not %sor a percentile such as p99", names);
    parameters->families |= FAMILIES_OF_QUANTILES;
    return read_quantile(parameters, value, error);
}

READER(read_compared)
{
    parameters->compare.stat = text_to_bytes(value);
    return statistic_parse(value, &(struct statistic){0}, error);
}

static bool read_switch(protobuf_c_boolean *on, struct text value, struct error *error)
{
    *on = is(value, "") || is(value, "1") || is(value, "true") || is(value, "True");
    return *on || is(value, "0") || is(value, "false") || is(value, "False") ||
           refuse("is not 1, true, 0 or false");
}

READER(read_fresh)
{
    return read_switch(&parameters->query.fresh, value, error);
}

READER(read_merge)
{
    return read_switch(&parameters->query.merge, value, error);
}

READER(read_timeline)
{
    return read_switch(&parameters->query.timeline, value, error);
}

READER(read_histogram)
{
    return read_switch(&parameters->query.histogram, value, error);
}

READER(read_sketches)
{
    protobuf_c_boolean on;
    bool valid = read_switch(&on, value, error);
    parameters->query.skip_sketches = !on;
    return valid;
}

/* A scrape names the statistic to compare here, since its `stat` chooses the families. */
READER(read_compare)
{
    protobuf_c_boolean on;
    bool is_switch = read_switch(&on, value, error);
    parameters->query.compare = on || !is_switch ? &parameters->compare : NULL;
    return is_switch || read_compared(parameters, value, error) ||
           error_wrap(error, "it takes 1, 0 or a statistic");
}

READER(read_direction)
{
    parameters->compare.direction = is(value, "high")  ? WELFORD__COMPARE__DIRECTION__HIGH
                                    : is(value, "low") ? WELFORD__COMPARE__DIRECTION__LOW
                                                       : WELFORD__COMPARE__DIRECTION__BOTH;
    return parameters->compare.direction != WELFORD__COMPARE__DIRECTION__BOTH ||
           is(value, "both") || refuse("is not high, low or both");
}

READER(read_window)
{
    return duration_parse(value, &parameters->query.window_ms, error) &&
           (parameters->query.window_ms > 0 || refuse("is under 1ms"));
}

READER(read_from)
{
    (void)error;
    parameters->from = value;
    return true;
}

READER(read_to)
{
    (void)error;
    parameters->to = value;
    return true;
}

READER(read_step)
{
    return duration_parse(value, &parameters->query.step_ms, error) &&
           (parameters->query.step_ms > 0 || refuse("is under 1ms"));
}

READER(read_format)
{
    parameters->wants_csv = is(value, "csv");
    return parameters->wants_csv || is(value, "json") || refuse("is not json or csv");
}

READER(read_timeout)
{
    int64_t *ms = &parameters->timeout_ms;
    return duration_parse(value, ms, error) &&
           ((*ms > 0 && *ms <= MAX_TIMEOUT_MS) ||
            refuse("is not from 1ms to %ds", MAX_TIMEOUT_MS / 1000));
}

static bool read_whole(uint64_t *whole, unsigned least, struct text value, struct error *error)
{
    return number_parse_whole(value.data, value.size, least, (uint64_t)MAX_LIMIT, whole) ||
           refuse("is not a whole number from %u to %g", least, MAX_LIMIT);
}

READER(read_limit)
{
    return read_whole(&parameters->limit, 0, value, error);
}

READER(read_top)
{
    return read_whole(&parameters->compare.top, 1, value, error);
}

READER(read_min_effect)
{
    return effect_parse(value, &parameters->compare, error);
}

static const struct parameter {
    const char *name;
    bool (*read)(struct parameters *parameters, struct text value, struct error *error);
    enum {
        ONCE,
        REPEATS,
        LIST /* repeats, and takes commas */
    } form;
    const struct route *only_on; /* for a name whose meaning depends on the route */
} known[] = {
    {"pattern", read_pattern, .form = ONCE},
    {"name", read_pattern, .form = ONCE},
    {"tag", read_tag, .form = REPEATS},
    {"by", read_by, .form = LIST},
    {"stat", read_family, LIST, &global_metrics_route},
    {"stat", read_compared, ONCE, &compare_route},
    {"quantile", read_quantile, .form = LIST},
    {"histogram", read_histogram, .form = ONCE},
    {"sketches", read_sketches, .form = ONCE},
    {"fresh", read_fresh, .form = ONCE},
    {"merge", read_merge, .form = ONCE},
    {"timeline", read_timeline, .form = ONCE},
    {"compare", read_compare, .form = ONCE},
    {"window", read_window, .form = ONCE},
    {"from", read_from, .form = ONCE},
    {"to", read_to, .form = ONCE},
    {"step", read_step, .form = ONCE},
    {"format", read_format, .form = ONCE},
    {"direction", read_direction, .form = ONCE},
    {"timeout", read_timeout, .form = ONCE},
    {"limit", read_limit, .form = ONCE},
    {"min_effect", read_min_effect, .form = ONCE},
    {"top", read_top, .form = ONCE},
};

struct reading {
    struct parameters *parameters;
    const struct route *route;
    const char *const *allowed;
    struct error *error;
    bool failed, seen[LENGTH(known)];
};

static const struct parameter *find(const struct reading *reading, struct text name)
{
    const char *const *allowed = reading->allowed;
    while (*allowed && !is(name, *allowed))
        allowed++;
    for (size_t i = 0; *allowed && i < LENGTH(known); i++)
        if (is(name, known[i].name) && (!known[i].only_on || known[i].only_on == reading->route))
            return &known[i];
    return NULL;
}

static bool refuse_unknown(const char *const *allowed, struct text name, struct error *error)
{
    char list[256] = "none";
    for (size_t i = 0, used = 0; allowed[i]; i++)
        used += (size_t)snprintf(list + used, sizeof list - used, i ? ", %s" : "%s", allowed[i]);
    return error_set(error, REASON(BAD_REQUEST), "unknown parameter \"%s\"; this path takes %s",
                     TEXT_EXCERPT(name), list);
}

static bool read_one(struct reading *reading, struct text name, struct text value)
{
    struct error *error = reading->error;
    const struct parameter *parameter = find(reading, name);
    if (!parameter)
        return refuse_unknown(reading->allowed, name, error);
    if (parameter->form == ONCE && reading->seen[parameter - known])
        return error_set(error, REASON(BAD_REQUEST), "parameter %s: it is given twice",
                         parameter->name);
    reading->seen[parameter - known] = true;
    for (const char *at = value.data, *end = at + value.size;; at++) {
        const char *comma = parameter->form == LIST ? memchr(at, ',', (size_t)(end - at)) : NULL;
        struct text item = {at, (size_t)((comma ? comma : end) - at)};
        if (!parameter->read(reading->parameters, item, error))
            return error_wrap(error, "parameter %s", parameter->name);
        if (!(at = comma))
            return true;
    }
}

static enum MHD_Result on_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                    size_t name_size, const char *value, size_t value_size)
{
    (void)kind;
    struct reading *reading = context;
    reading->failed = name_size + value_size > 0 && /* a stray & */
                      !read_one(reading, (struct text){name, name_size},
                                (struct text){value ? value : "", value_size});
    return reading->failed ? MHD_NO : MHD_YES;
}

bool parameters_read(struct parameters *parameters, const struct exchange *exchange,
                     const char *const *allowed, struct error *error)
{
    *parameters = (struct parameters){WELFORD__QUERY__INIT, WELFORD__COMPARE__INIT,
                                      .timeout_ms = DEFAULT_TIMEOUT_MS, .limit = UINT64_MAX};
    parameters->query.tags = parameters->tag_list;
    parameters->query.by = parameters->by;
    parameters->query.quantiles = parameters->quantiles.items;
    struct reading reading = {parameters, exchange->route, allowed, error, .failed = false};
    MHD_get_connection_values_n(exchange->connection, MHD_GET_ARGUMENT_KIND, on_parameter,
                                &reading);
    return !reading.failed && instant_parse_span(parameters->from, parameters->to, INSTANT_IN_URL,
                                                 clock_unix_us() / 1000, &parameters->query, error);
}

void parameters_refuse_all(struct exchange *exchange)
{
    struct parameters parameters;
    struct error error;
    if (!parameters_read(&parameters, exchange, (const char *const[]){NULL}, &error))
        exchange_fail(exchange, 0, &error);
}

void parameters_set_deadline(const struct parameters *parameters, struct exchange *exchange)
{
    if (parameters->query.fresh)
        exchange_allow(exchange, parameters->timeout_ms,
                       "no fresh epoch came within the timeout; without fresh, this node answers "
                       "with what it has");
}
