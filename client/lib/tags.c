#include "client/lib/tags.h"

bool tags_split(const char *const *strings, struct tag tags[KEY_MAX_TAGS + 1], size_t *count,
                struct error *error)
{
    for (*count = 0; strings && *count <= KEY_MAX_TAGS && strings[*count]; ++*count) {
        const char *string = strings[*count], *equals = strchr(string, '=');
        if (!equals)
            return error_set(error, REASON(BAD_KEY), "the tag \"%s\" is not key=value",
                             TEXT_EXCERPT(text_of(string)));
        tags[*count] = (struct tag){{string, (size_t)(equals - string)}, text_of(equals + 1)};
    }
    return true;
}

void tags_to_messages(const struct tag *tags, size_t count, Welford__Tag *messages,
                      Welford__Tag **pointers)
{
    for (size_t i = 0; i < count; i++) {
        welford__tag__init(&messages[i]);
        messages[i].key = text_to_bytes(tags[i].key);
        messages[i].value = text_to_bytes(tags[i].value);
        pointers[i] = &messages[i];
    }
}
