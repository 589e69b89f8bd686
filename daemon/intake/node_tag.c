#include "daemon/intake/node_tag.h"

bool node_tag_apply(const struct node_tag *rule, struct text *key, struct key_buffer *tagged,
                    struct error *error)
{
    if (!pattern_any_matches(rule->patterns, rule->pattern_count, key_name(*key)))
        return true;
    struct tag own = {text_of("node"), rule->node}, tags[KEY_MAX_TAGS + 1];
    size_t count = key_tags(*key, tags);
    for (size_t i = 0; i < count; i++)
        if (text_equal(tags[i].key, own.key))
            return true;
    tags[count] = own;
    if (!key_build(tagged, key_name(*key), tags, count + 1, error))
        return error_wrap(error, "with --tag-by-node");
    *key = key_text(tagged);
    return true;
}
