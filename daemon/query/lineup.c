#include "daemon/query/lineup.h"

#include "daemon/query/stand_in.h"
#include "proto/effect.h"

bool criterion_init(struct criterion *criterion, const Welford__Compare *compare,
                    struct error *error)
{
    if ((unsigned)compare->direction > WELFORD__COMPARE__DIRECTION__LOW)
        return error_set(error, REASON(BAD_REQUEST), "no direction has the number %d",
                         (int)compare->direction);
    if (compare->has_min_effect_case && !effect_is_valid(compare->min_effect))
        return error_set(error, REASON(BAD_REQUEST),
                         "the minimum effect must be finite and 0 or more, not %g",
                         compare->min_effect);
    *criterion = (struct criterion){*compare, .has_statistic = compare->stat.len > 0};
    /* The name, and the fields that this build does not know, are freed with the query. */
    criterion->options.stat = (ProtobufCBinaryData){0};
    criterion->options.base =
        (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&welford__compare__descriptor);
    if (!criterion->has_statistic)
        return true;
    struct text name = text_of_bytes(compare->stat);
    if (!statistic_parse(name, &criterion->statistic, error))
        return false;
    if (statistic_is_spread(criterion->statistic))
        return error_set(error, REASON(BAD_REQUEST),
                         "%s cannot be compared: the moments do not tell its noise, so healthy "
                         "groups would stand out; compare p90 or p99 to find jitter",
                         TEXT_EXCERPT(name));
    return true;
}

static bool is_counter(struct text type)
{
    return text_equal(type, text_of(METRIC_COUNTER));
}

struct statistic criterion_statistic(const struct criterion *criterion, struct text type)
{
    return criterion->has_statistic                ? criterion->statistic
           : is_counter(type)                      ? STATISTIC(RATE)
           : text_equal(type, text_of(METRIC_SET)) ? STATISTIC(DISTINCT)
                                                   : STATISTIC(MEAN);
}

static bool is_zero_if_idle(struct statistic statistic, struct text type)
{
    return statistic.kind == STATISTIC_DISTINCT ? text_equal(type, text_of(METRIC_SET))
                                                : statistic_is_total(statistic);
}

/* ---- Adding ---- */

void lineup_begin(struct lineup *lineup, const struct criterion *criterion,
                  const struct window *window, const struct grouping *grouping,
                  struct groups *groups)
{
    *lineup = (struct lineup){criterion, grouping, groups, .type = text_of("")};
    lineup->presence = presence_read(window, &lineup->arena);
}

bool lineup_takes_idle(const struct lineup *lineup, const struct walk *walk)
{
    struct text type = key_metric_type(key_view(walk->key));
    return is_zero_if_idle(criterion_statistic(lineup->criterion, type), type) &&
           window_length_ms(walk->window) > 0 && walk_tenure(walk).is_older;
}

/* A series with a `stay` gets its presence once all are added. Any other was there throughout. */
static size_t add_to_group(struct lineup *lineup, struct text key, struct group *series,
                           const struct stay *stay)
{
    /* An idle series comes with no timeline, and its group's other series need one to join. */
    group_begin_timeline(series, lineup->grouping);
    struct moments moments = stand_in_apply(series->moments, series->stand_in);
    size_t sketch_bytes =
        groups_add(lineup->groups, key, series, grouping_bucket_count(lineup->grouping));
    vec_extend(&lineup->parts, lineup->groups->list.count);
    uint32_t id = index_find(&lineup->groups->index, key, index_hash(key));
    parts_add(&lineup->parts.at[id], &moments, !stay);
    if (stay) {
        vec_push(&lineup->stays, (struct group_stay){id, *stay});
        lineup->groups->bytes += sizeof(struct group_stay);
    }
    return sketch_bytes;
}

size_t lineup_add(struct lineup *lineup, struct text key, struct group *series,
                  const struct walk *walk, size_t *buckets_read)
{
    if (!statistic_is_total(criterion_statistic(lineup->criterion, key_metric_type(key))))
        return add_to_group(lineup, key, series, NULL);
    *buckets_read = walk->window->snapshot->history.bucket_count - walk->window->first;
    struct stay stay = presence_add(&lineup->presence, walk, &series->moments);
    return add_to_group(lineup, key, series, &stay);
}

static struct text type_of(const struct group *group)
{
    return key_metric_type(key_view(group->key));
}

/* Idle series give way to another type that has samples. */
static bool choose_type(struct lineup *lineup, struct error *error)
{
    const struct group *first = NULL, *all = lineup->groups->list.at;
    for (size_t i = 0; i < lineup->groups->list.count; i++) {
        if (moments_are_empty(&all[i].moments))
            continue;
        first = first ? first : &all[i];
        if (text_equal(type_of(first), type_of(&all[i])))
            continue;
        return grouping_names(lineup->grouping, text_of(METRIC_TYPE_TAG)) ||
               error_set(error, REASON(BAD_REQUEST),
                         "\"%s\" has several types; choose one with the tag " METRIC_TYPE_TAG
                         "=%s or " METRIC_TYPE_TAG "=%s",
                         TEXT_EXCERPT(key_name(key_view(first->key))), TEXT_EXCERPT(type_of(first)),
                         TEXT_EXCERPT(type_of(&all[i])));
    }
    if (lineup->groups->list.count > 0)
        lineup->type = type_of(first ? first : all);
    return true;
}

/* Senders may give the tag values of their own, and then the nodes' names are not among them. */
static bool groups_are_nodes(const struct lineup *lineup)
{
    const struct grouping *grouping = lineup->grouping;
    if (grouping->count != 1 || !grouping_names(grouping, text_of(NODE_TAG)))
        return false;
    for (size_t i = 0; i < lineup->groups->list.count; i++)
        if (presence_find(&lineup->presence, key_view(lineup->groups->list.at[i].key)))
            return true;
    return false;
}

static bool selects_node(const struct selector *selector, struct text node)
{
    for (size_t i = 0; i < selector->tag_count; i++)
        if (text_equal(selector->tags[i].key, text_of(NODE_TAG)) &&
            !pattern_matches(&selector->tags[i].value, node))
            return false;
    return true;
}

static void add_unseen_nodes(struct lineup *lineup, const struct selector *selector)
{
    struct text name = key_name(key_view(lineup->groups->list.at[0].key));
    for (size_t i = 0; i < lineup->presence.count; i++) {
        const struct node_presence *node = &lineup->presence.nodes[i];
        struct tag tags[] = {{text_of(METRIC_TYPE_TAG), lineup->type},
                             {text_of(NODE_TAG), node->name}};
        struct key_buffer key;
        if (node->is_reporting && selects_node(selector, node->name) &&
            key_build(&key, name, tags, LENGTH(tags), &(struct error){0}) &&
            index_find(&lineup->groups->index, key_text(&key), index_hash(key_text(&key))) == NO_ID)
            add_to_group(lineup, key_text(&key), &(struct group){.moments = MOMENTS_EMPTY},
                         &(struct stay){{.is_older = true}, INT64_MIN, true, node});
    }
}

bool lineup_close(struct lineup *lineup, const struct selector *selector, struct error *error)
{
    if (!choose_type(lineup, error))
        return false;
    lineup->statistic = criterion_statistic(lineup->criterion, lineup->type);
    lineup->seen = lineup->groups->list.count;
    if (is_counter(lineup->type) && is_zero_if_idle(lineup->statistic, lineup->type) &&
        groups_are_nodes(lineup))
        add_unseen_nodes(lineup, selector);
    for (size_t i = 0; i < lineup->stays.count; i++)
        lineup->parts.at[lineup->stays.at[i].group].presence +=
            presence_share(&lineup->presence, &lineup->stays.at[i].stay);
    lineup->is_closed = true;
    return true;
}

/* ---- Judging ---- */

size_t lineup_estimate(struct lineup *lineup)
{
    size_t id = lineup->estimated++, bytes_before = lineup->arena.total;
    const struct group *group = &lineup->groups->list.at[id];
    if (moments_are_empty(&group->moments) && !text_equal(type_of(group), lineup->type))
        return 0;
    const struct window *window = lineup->presence.window;
    struct evidence evidence = {
        .moments = &group->moments,
        .sketch = sketch_view(&group->sketch),
        .last_sum = group->last_sum.hi,
        .seconds = (double)window_length_ms(window) / 1000,
        .is_gauge = text_equal(type_of(group), text_of(METRIC_GAUGE)),
        .parts = lineup->parts.at[id],
        .stand_in = group->stand_in,
    };
    struct estimate *estimate = arena_alloc(&lineup->arena, sizeof *estimate);
    if (estimate_make(estimate, lineup->statistic, &evidence, &lineup->arena)) {
        estimate->activity = id < lineup->seen ? estimate->activity : UNSEEN;
        vec_push(&lineup->standings, (struct standing){group, .estimate = estimate});
    } else {
        lineup->unknown++;
        lineup->has_partial_sketch |= evidence.sketch.size > 0 && !sketch_is_set(evidence.sketch);
    }
    lineup->groups->bytes +=
        lineup->arena.total - bytes_before + sizeof(struct standing) + sizeof(struct parts);
    return statistic_needs_sketch(lineup->statistic) ? evidence.sketch.size : 0;
}

static const char *why_unknown(const struct lineup *lineup)
{
    bool is_set = text_equal(lineup->type, text_of(METRIC_SET));
    switch (lineup->statistic.kind) {
    case STATISTIC_QUANTILE:
        return is_set ? "a set has no quantiles"
               : lineup->has_partial_sketch
                   ? "some samples have no quantiles, as they came as summaries or before welfordd "
                     "--quantiles held for them; compare a more recent window"
               : !moments_know_m2(&lineup->groups->list.at[0].moments)
                   ? "a sender's histogram has quantiles only if it is exponential, and its name "
                     "is not under welfordd --no-quantiles"
                   : "summaries have no quantiles, nor do names under welfordd --no-quantiles; "
                     "counters, gauges and a table's columns have them only under --quantiles";
    case STATISTIC_DISTINCT:
        return "only a StatsD set has a distinct count";
    case STATISTIC_MIN:
    case STATISTIC_MAX:
    case STATISTIC_LAST:
    case STATISTIC_LAST_SUM:
        return "the series have had only summaries or histograms without it";
    default:
        return "the answer covers no time in which their nodes were taking samples";
    }
}

bool lineup_judge(struct lineup *lineup, Welford__Comparison *comparison, struct arena *arena,
                  struct error *error)
{
    char name[STATISTIC_NAME_SIZE];
    statistic_name(lineup->statistic, name);
    if (lineup->standings.count == 0 && lineup->unknown > 0)
        return error_set(error, REASON(BAD_REQUEST), "\"%s\" has no %s in any group: %s",
                         TEXT_EXCERPT(key_name(key_view(lineup->groups->list.at[0].key))), name,
                         why_unknown(lineup));
    comparison->stat = arena_copy_string(arena, name);
    comparison->unknown_groups = lineup->unknown;
    compare_groups(lineup->standings.at, lineup->standings.count, &lineup->criterion->options,
                   comparison, arena);
    lineup->is_judged = true;
    return true;
}

void lineup_end(struct lineup *lineup)
{
    arena_free(&lineup->arena);
    vec_free(&lineup->parts);
    vec_free(&lineup->stays);
    vec_free(&lineup->standings);
    *lineup = (struct lineup){0};
}
