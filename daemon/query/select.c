#include "daemon/query/select.h"

#include "proto/key.h"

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

static bool has_tag(const struct tag *tags, size_t count, const struct tag_filter *filter)
{
    for (size_t i = 0; i < count; i++)
        if (text_equal(tags[i].key, filter->key))
            return pattern_matches(&filter->value, tags[i].value);
    return pattern_is_plain(&filter->value) && pattern_prefix(&filter->value).size == 0;
}

bool selector_matches(const struct selector *selector, struct text key)
{
    if (!pattern_matches(&selector->name, key_name(key)))
        return false;
    struct tag tags[KEY_MAX_TAGS];
    size_t count = selector->tag_count ? key_tags(key, tags) : 0;
    for (size_t i = 0; i < selector->tag_count; i++)
        if (!has_tag(tags, count, &selector->tags[i]))
            return false;
    return true;
}

void selection_begin(struct selection *selection, const struct selector *selector,
                     const struct snapshot *snapshot)
{
    selection->selector = selector;
    selection->ended = false;
    order_seek(&selection->cursor, snapshot->order, pattern_prefix(&selector->name));
}

/* A name's own series sort before those of every longer name that starts with it. */
static bool is_past_matches(const struct pattern *name, const struct key *key)
{
    struct text prefix = pattern_prefix(name);
    return key->size < prefix.size || memcmp(key->data, prefix.data, prefix.size) != 0 ||
           (pattern_is_plain(name) && (unsigned char)key->data[prefix.size] > KEY_TAG_MARK);
}

const struct key *selection_next(struct selection *selection, size_t *budget)
{
    while (*budget > 0 && !selection->ended) {
        --*budget;
        const struct key *key = order_next(&selection->cursor);
        if (!key || is_past_matches(&selection->selector->name, key))
            selection->ended = true;
        else if (selector_matches(selection->selector, key_view(key)))
            return key;
    }
    return NULL;
}
