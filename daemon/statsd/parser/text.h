/* The steps by which the StatsD grammar takes text apart. */
#pragma once

#include "proto/text.h"

static inline bool has_byte(struct text text, char byte)
{
    return memchr(text.data, byte, text.size) != NULL;
}

static inline struct text before(struct text text, size_t size)
{
    return (struct text){text.data, size};
}

static inline struct text after(struct text text, size_t size)
{
    return (struct text){text.data + size, text.size - size};
}

/* Takes from `rest` the text before `mark`, and the mark. With no mark, it takes all, and sets
 * rest's data to NULL. */
static inline struct text cut(struct text *rest, char mark)
{
    const char *found = memchr(rest->data, mark, rest->size);
    struct text part = before(*rest, found ? (size_t)(found - rest->data) : rest->size);
    *rest = found ? after(*rest, part.size + 1) : (struct text){0};
    return part;
}
