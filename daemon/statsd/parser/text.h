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
