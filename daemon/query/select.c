#include "daemon/query/select.h"

#include <assert.h>

/* A seek costs about as much as looking at this many keys. */
#define MISSES_BEFORE_LEAP 4

static int by_key(const void *a, const void *b)
{
    return text_compare(((const struct tag_filter *)a)->key, ((const struct tag_filter *)b)->key);
}

bool selector_check_tag_key(struct text key, struct error *error)
{
    if (key.size == 0 || key.size > KEY_MAX_BYTES || text_fault(key) ||
        memchr(key.data, '=', key.size))
        return error_set(error, REASON(BAD_REQUEST), "no tag can have the key \"%s\"",
                         TEXT_EXCERPT(key));
    return true;
}

bool selector_compile(struct selector *selector, struct text name, Welford__Tag *const *tags,
                      size_t tag_count, struct arena *arena, struct error *error)
{
    if (tag_count > KEY_MAX_TAGS)
        return error_set(error, REASON(BAD_REQUEST), "%zu tag patterns; the limit is %d", tag_count,
                         KEY_MAX_TAGS);
    selector->tags = ARENA_ARRAY(arena, struct tag_filter, tag_count);
    selector->tag_count = tag_count;
    for (size_t i = 0; i < tag_count; i++) {
        struct text key = text_of_bytes(tags[i]->key);
        if (!selector_check_tag_key(key, error))
            return false;
        selector->tags[i].key = (struct text){arena_copy(arena, key.data, key.size), key.size};
        if (!pattern_compile(&selector->tags[i].value, text_of_bytes(tags[i]->value), arena, error))
            return false;
    }
    qsort(selector->tags, tag_count, sizeof *selector->tags, by_key);
    return pattern_compile(&selector->name, name.size ? name : text_of("*"), arena, error);
}

bool selector_compile_delete(struct selector *selector, const Welford__Delete *request,
                             struct arena *arena, struct error *error)
{
    if (request->pattern.len == 0)
        return error_set(error, REASON(BAD_REQUEST), "a delete needs a pattern; * is every name");
    return selector_compile(selector, text_of_bytes(request->pattern), request->tags,
                            request->n_tags, arena, error);
}

struct selector selector_of_past_delete(struct text packed, struct arena *arena)
{
    struct selector selector = {0};
    Welford__Delete *request =
        welford__delete__unpack(NULL, packed.size, (const uint8_t *)packed.data);
    bool is_valid =
        request && selector_compile_delete(&selector, request, arena, &(struct error){0});
    assert(is_valid);
    message_free(request);
    return selector;
}

/* Where to seek to: the first `size` bytes of a key, and then `tail`. */
struct leap {
    size_t size;
    struct text tail;
};

/* Tails for a leap. After a name or a tag's value, PAST_TAGS sorts after all the tags that can
 * follow. After a tag's key, PAST_VALUES sorts after all its values. */
#define PAST_TAGS text_of("\x02")
#define PAST_VALUES text_of("\x03")

static struct leap leap_from(struct text key, const char *place, struct text tail)
{
    return (struct leap){(size_t)(place - key.data), tail};
}

static struct leap leap_from_value(struct text key, struct text value,
                                   const struct pattern *pattern)
{
    struct text prefix = pattern_prefix(pattern);
    int order = text_compare((struct text){value.data, size_min(value.size, prefix.size)}, prefix);
    if (order < 0)
        return leap_from(key, value.data, prefix);
    if (order == 0 && !pattern_is_plain(pattern))
        return leap_from(key, value.data + value.size, PAST_TAGS);
    return leap_from(key, value.data - 1, PAST_VALUES);
}

/* Whether the key matches. If not, `leap` says where the next key that could match begins. Filters
 * and tags are both sorted, so the first difference gives the longest leap. */
static bool matches(const struct selector *selector, struct text key, struct leap *leap)
{
    struct text name = key_name(key);
    *leap = (struct leap){name.size, PAST_TAGS};
    if (!pattern_matches(&selector->name, name))
        return false;
    struct tag tags[KEY_MAX_TAGS];
    const struct tag *tag = tags, *end = tags + (selector->tag_count ? key_tags(key, tags) : 0);
    for (size_t i = 0; i < selector->tag_count; i++) {
        const struct tag_filter *filter = &selector->tags[i];
        while (tag < end && text_compare(tag->key, filter->key) < 0)
            tag++;
        if (tag < end && text_equal(tag->key, filter->key)) {
            if (pattern_matches(&filter->value, tag->value))
                continue;
            *leap = leap_from_value(key, tag->value, &filter->value);
            return false;
        }
        if (!pattern_is_plain(&filter->value) || pattern_prefix(&filter->value).size > 0) {
            *leap = tag < end ? leap_from(key, tag->key.data - 1, PAST_TAGS)
                              : (struct leap){key.size, text_of("\x01")};
            return false;
        }
    }
    return true;
}

bool selector_matches(const struct selector *selector, struct text key)
{
    return matches(selector, key, &(struct leap){0});
}

/* A name's own series sort before those of every longer name that starts with it. */
static bool is_past_matches(const struct pattern *name, struct text key)
{
    struct text prefix = pattern_prefix(name);
    return key.size < prefix.size || memcmp(key.data, prefix.data, prefix.size) != 0 ||
           (pattern_is_plain(name) && key.size > prefix.size &&
            (unsigned char)key.data[prefix.size] > KEY_TAG_MARK);
}

enum finding search_look_at(struct search *search, struct text key, struct leap_target *target)
{
    struct leap leap;
    if (is_past_matches(&search->selector->name, key))
        return FINDING_END;
    bool is_match = matches(search->selector, key, &leap);
    if (!is_match && ++search->misses < MISSES_BEFORE_LEAP)
        return FINDING_MISS;
    search->misses = 0;
    if (is_match)
        return FINDING_MATCH;
    memcpy(mempcpy(target->data, key.data, leap.size), leap.tail.data, leap.tail.size);
    target->size = leap.size + leap.tail.size;
    return FINDING_LEAP;
}

void selection_begin(struct selection *selection, const struct selector *selector,
                     const struct snapshot *snapshot)
{
    selection->search = (struct search){selector, 0};
    selection->order = snapshot->order;
    selection->ended = false;
    order_seek(&selection->cursor, snapshot->order, pattern_prefix(&selector->name));
}

const struct key *selection_next(struct selection *selection, size_t *budget)
{
    struct leap_target target;
    while (*budget > 0 && !selection->ended) {
        --*budget;
        const struct key *key = order_next(&selection->cursor);
        enum finding finding =
            key ? search_look_at(&selection->search, key_view(key), &target) : FINDING_END;
        if (finding == FINDING_MATCH)
            return key;
        if (finding == FINDING_LEAP)
            order_seek(&selection->cursor, selection->order,
                       (struct text){target.data, target.size});
        selection->ended = finding == FINDING_END;
    }
    return NULL;
}
