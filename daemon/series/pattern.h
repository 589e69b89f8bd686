/* Patterns for names and tag values: * matches any text, and a backslash makes the next character
 * plain. */
#pragma once

#include "daemon/base/arena.h"
#include "proto/key.h"

/* A pattern may be long enough to escape every byte of the longest key. */
#define PATTERN_MAX_BYTES (2u * KEY_MAX_BYTES)

/* A compiled pattern: the plain texts between its stars. With no star there is one part. */
struct pattern {
    struct text *parts;
    size_t count;
};

bool pattern_compile(struct pattern *pattern, struct text text, struct arena *arena,
                     struct error *error);

/* Whether the pattern matches the whole text. It takes time linear in the text. */
bool pattern_matches(const struct pattern *pattern, struct text text);
bool pattern_any_matches(const struct pattern *patterns, size_t count, struct text text);

/* The text that every match starts with. */
static inline struct text pattern_prefix(const struct pattern *pattern)
{
    return pattern->parts[0];
}

static inline bool pattern_is_plain(const struct pattern *pattern)
{
    return pattern->count == 1;
}
