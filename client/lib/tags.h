/* Tags, from the caller's "key=value" strings to the protocol's messages. Nothing is copied. */
#pragma once

#include "proto/key.h"

/* `strings` is NULL or ends in a NULL. `tags` holds one more than the limit, to show an excess. */
bool tags_split(const char *const *strings, struct tag tags[KEY_MAX_TAGS + 1], size_t *count,
                struct error *error);

/* Fills `messages`, and `pointers` with their addresses. */
void tags_to_messages(const struct tag *tags, size_t count, Welford__Tag *messages,
                      Welford__Tag **pointers);
