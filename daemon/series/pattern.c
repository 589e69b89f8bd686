#include "daemon/series/pattern.h"

static size_t count_stars(struct text text)
{
    size_t stars = 0;
    for (size_t i = 0; i < text.size; i++)
        stars += text.data[i] == '*';
    return stars;
}

bool pattern_compile(struct pattern *pattern, struct text text, struct arena *arena,
                     struct error *error)
{
    if (text.size > (size_t)PATTERN_MAX_BYTES)
        return error_set(error, REASON(BAD_REQUEST), "a pattern has %zu bytes; the limit is %u",
                         text.size, PATTERN_MAX_BYTES);
    const char *fault = text_fault(text);
    if (fault)
        return error_set(error, REASON(BAD_REQUEST), "the pattern \"%s\" %s", TEXT_EXCERPT(text),
                         fault);
    char *plain = arena_alloc(arena, text.size + 1);
    *pattern = (struct pattern){ARENA_ARRAY(arena, struct text, count_stars(text) + 1), 1};
    struct text *part = pattern->parts;
    *part = (struct text){plain, 0};
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '*') {
            if (part->size > 0 || pattern->count == 1) /* ** is * */
                part = &pattern->parts[pattern->count++];
            *part = (struct text){plain, 0};
            continue;
        }
        if (text.data[i] == '\\' && ++i == text.size)
            return error_set(error, REASON(BAD_REQUEST),
                             "the pattern \"%s\" ends in a backslash; write two for a plain one",
                             TEXT_EXCERPT(text));
        *plain++ = text.data[i];
        part->size++;
    }
    return true;
}

bool pattern_matches(const struct pattern *pattern, struct text text)
{
    struct text first = pattern->parts[0], last = pattern->parts[pattern->count - 1];
    if (pattern_is_plain(pattern))
        return text_equal(first, text);
    if (text.size < first.size + last.size)
        return false;
    const char *at = text.data + first.size, *end = text.data + text.size - last.size;
    if (memcmp(text.data, first.data, first.size) != 0 || memcmp(end, last.data, last.size) != 0)
        return false;
    /* The leftmost place of each part leaves the most text for the later parts. */
    for (size_t i = 1; i + 1 < pattern->count; i++) {
        at = memmem(at, (size_t)(end - at), pattern->parts[i].data, pattern->parts[i].size);
        if (!at)
            return false;
        at += pattern->parts[i].size;
    }
    return true;
}

bool pattern_any_matches(const struct pattern *patterns, size_t count, struct text text)
{
    for (size_t i = 0; i < count; i++)
        if (pattern_matches(&patterns[i], text))
            return true;
    return false;
}
