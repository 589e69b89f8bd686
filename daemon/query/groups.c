#include "daemon/query/groups.h"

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

struct group group_of_series(const struct window *window, const struct key *series,
                             struct moments *buckets)
{
    for (uint32_t bucket = window->first; buckets && bucket < window->end; bucket++)
        buckets[bucket - window->first] =
            bucket_read(&window->snapshot->history.buckets[bucket], series->id);
    return (struct group){series, window_read(window, series->id), buckets};
}

static void join(struct group *group, const struct group *series, uint32_t bucket_count)
{
    moments_combine(&group->moments, &series->moments);
    for (uint32_t i = 0; group->buckets && i < bucket_count; i++)
        moments_combine(&group->buckets[i], &series->buckets[i]);
}

void groups_add(struct groups *groups, struct text key, const struct group *series,
                uint32_t bucket_count)
{
    uint32_t hash = index_hash(key), id = index_find(&groups->index, key, hash);
    if (id != NO_ID) {
        join(&groups->list.at[id], series, bucket_count);
        return;
    }
    size_t bucket_bytes = series->buckets ? bucket_count * sizeof(struct moments) : 0;
    struct group group = *series;
    group.key = key_place(must_alloc(key_bytes(key)), key, (uint32_t)groups->list.count);
    group.buckets = series->buckets ? must_copy(series->buckets, bucket_bytes) : NULL;
    vec_push(&groups->list, group);
    index_insert(&groups->index, group.key, hash);
    order_insert(&groups->cow, &groups->order, group.key);
    groups->bytes += sizeof group + key.size + bucket_bytes + GROUP_OVERHEAD_BYTES;
}

void groups_clear(struct groups *groups)
{
    for (size_t i = 0; i < groups->list.count; i++) {
        free((void *)groups->list.at[i].key);
        free(groups->list.at[i].buckets);
    }
    vec_free(&groups->list);
    index_free(&groups->index);
    order_clear(&groups->cow, &groups->order);
    groups->bytes = 0;
}
