#include "daemon/query/groups.h"

#include "daemon/query/stand_in.h"

#define GROUP_OVERHEAD_BYTES 80

bool grouping_names(const struct grouping *grouping, struct text tag)
{
    for (size_t i = 0; i < grouping->count; i++)
        if (text_equal(grouping->by[i], tag))
            return true;
    return false;
}

static void append(struct key_buffer *key, const char *begin, const char *end)
{
    memcpy(key->data + key->size, begin, (size_t)(end - begin));
    key->size += (size_t)(end - begin);
    key->data[key->size] = '\0';
}

bool grouping_key(const struct grouping *grouping, struct text series, struct key_buffer *key)
{
    key->size = 0;
    append(key, series.data, series.data + key_name(series).size);
    struct tag tags[KEY_MAX_TAGS];
    size_t count = key_tags(series, tags), found = 0;
    for (size_t i = 0; i < count; i++) {
        bool named = grouping_names(grouping, tags[i].key);
        found += named;
        if (named || text_equal(tags[i].key, text_of(METRIC_TYPE_TAG))) /* with its mark */
            append(key, tags[i].key.data - 1, tags[i].value.data + tags[i].value.size);
    }
    return found == grouping->count;
}

void group_begin_timeline(struct group *group, const struct grouping *grouping)
{
    if (!grouping->timeline || group->buckets)
        return;
    group->buckets = must_alloc(grouping->timeline->count * sizeof *group->buckets);
    for (size_t i = 0; i < grouping->timeline->count; i++)
        group->buckets[i] = (struct group){.moments = MOMENTS_EMPTY};
}

static void add_record(struct group *group, const struct record *record, bool has_sketches)
{
    moments_combine(&group->moments, &record->moments);
    group->last_sum.hi = group->moments.last;
    if (has_sketches)
        sketch_combine(&group->sketch, record->sketch);
}

static bool needs_stand_in(const struct group *group, const struct grouping *grouping)
{
    return grouping->has_stand_ins && !moments_know_m2(&group->moments);
}

/* Adds a record that counts in the series' own figures. */
static void add_to_series(struct group *group, const struct record *record, struct walk *walk,
                          const struct grouping *grouping, struct stand_in *stand_in)
{
    add_record(group, record, grouping->has_sketches);
    if (needs_stand_in(group, grouping)) {
        stand_in_add(stand_in, &record->moments, record->sketch);
        walk->stand_in_bytes += record->sketch.size;
    } else if (grouping->has_stand_ins) {
        stand_in->known = group->moments;
    }
}

struct group group_of_series(struct walk *walk, const struct grouping *grouping)
{
    struct group group = {walk->key, .moments = MOMENTS_EMPTY};
    struct stand_in stand_in = {0};
    bool is_whole = walk->window->whole;
    struct record record;
    if (is_whole) {
        walk_read_total(walk, &record);
        add_to_series(&group, &record, walk, grouping, &stand_in);
        group_begin_timeline(&group, grouping);
    }
    while ((!is_whole || grouping->timeline || needs_stand_in(&group, grouping)) &&
           walk_read(walk, &record)) {
        if (!is_whole)
            add_to_series(&group, &record, walk, grouping, &stand_in);
        if (needs_stand_in(&group, grouping))
            stand_in_note_bucket(&stand_in, &record.moments);
        group_begin_timeline(&group, grouping);
        if (grouping->timeline)
            add_record(&group.buckets[spans_find(grouping->timeline, record.span.to_ms - 1)],
                       &record, grouping->has_sketches);
    }
    if (needs_stand_in(&group, grouping))
        group.stand_in = stand_in_finish(&stand_in);
    return group;
}

size_t group_sketch_bytes(const struct group *group, uint32_t bucket_count)
{
    size_t bytes = sketch_view(&group->sketch).size;
    for (uint32_t i = 0; group->buckets && i < bucket_count; i++)
        bytes += sketch_view(&group->buckets[i].sketch).size;
    return bytes;
}

void group_free(struct group *group, uint32_t bucket_count)
{
    for (uint32_t i = 0; group->buckets && i < bucket_count; i++)
        sketch_free(&group->buckets[i].sketch);
    free(group->buckets);
    sketch_free(&group->sketch);
}

static void join(struct group *group, const struct group *series)
{
    if (!moments_know_m2(&group->moments) || !moments_know_m2(&series->moments)) {
        struct moments both = stand_in_apply(group->moments, group->stand_in);
        struct moments added = stand_in_apply(series->moments, series->stand_in);
        moments_combine(&both, &added);
        group->stand_in = both.m2.hi;
    }
    moments_combine(&group->moments, &series->moments);
    sketch_combine(&group->sketch, sketch_view(&series->sketch));
    struct two_double sum = two_double_of_sum(group->last_sum.hi, series->last_sum.hi);
    group->last_sum = two_double_of_sum(sum.hi, sum.lo + group->last_sum.lo);
}

size_t groups_add(struct groups *groups, struct text key, struct group *series,
                  uint32_t bucket_count)
{
    uint32_t hash = index_hash(key), id = index_find(&groups->index, key, hash);
    if (id == NO_ID) {
        id = (uint32_t)groups->list.count;
        series->key = key_place(must_alloc(key_bytes(key)), key, id);
        vec_push(&groups->list, *series);
        index_insert(&groups->index, series->key, hash);
        order_insert(&groups->cow, &groups->order, series->key);
        groups->bucket_count = bucket_count;
        groups->bytes += (1 + (series->buckets ? bucket_count : 0)) * sizeof *series + key.size +
                         GROUP_OVERHEAD_BYTES;
    } else {
        struct group *group = &groups->list.at[id];
        groups->bytes -= SKETCH_MAX_GROWTH * group_sketch_bytes(group, bucket_count);
        join(group, series);
        for (uint32_t i = 0; group->buckets && i < bucket_count; i++)
            join(&group->buckets[i], &series->buckets[i]);
        group_free(series, bucket_count);
    }
    size_t sketch_bytes = group_sketch_bytes(&groups->list.at[id], bucket_count);
    groups->bytes += SKETCH_MAX_GROWTH * sketch_bytes;
    return sketch_bytes;
}

void groups_clear(struct groups *groups)
{
    for (size_t i = 0; i < groups->list.count; i++) {
        free((void *)groups->list.at[i].key);
        group_free(&groups->list.at[i], groups->bucket_count);
    }
    vec_free(&groups->list);
    index_free(&groups->index);
    order_clear(&groups->cow, &groups->order);
    groups->bytes = 0;
}
