/* Cuts the kernel's text into lines, words and numbers. Each function takes what it reads off the
 * front of `rest`. */
#pragma once

#include <stdint.h>

#include "proto/text.h"

/* Takes the text up to the next `end`, or all of it. Returns false if there is none left. */
static inline bool words_take_until(struct text *rest, char end, struct text *taken)
{
    if (rest->size == 0)
        return false;
    const char *found = memchr(rest->data, end, rest->size);
    *taken = (struct text){rest->data, found ? (size_t)(found - rest->data) : rest->size};
    size_t used = taken->size + (found != NULL);
    *rest = (struct text){rest->data + used, rest->size - used};
    return true;
}

static inline void words_skip_blanks(struct text *rest)
{
    while (rest->size > 0 && (unsigned char)*rest->data <= ' ')
        *rest = (struct text){rest->data + 1, rest->size - 1};
}

/* The word is empty at the end of the text. */
static inline struct text words_take(struct text *rest)
{
    words_skip_blanks(rest);
    struct text word = {rest->data, 0};
    while (word.size < rest->size && (unsigned char)word.data[word.size] > ' ')
        word.size++;
    *rest = (struct text){rest->data + word.size, rest->size - word.size};
    return word;
}

/* A double could not hold all of the kernel's 64 bits, and a small gain would be lost. */
static inline bool words_take_number(struct text *rest, uint64_t *number)
{
    struct text word = words_take(rest);
    *number = 0;
    for (size_t i = 0; i < word.size; i++) {
        unsigned digit = (unsigned)(word.data[i] - '0');
        if (digit > 9 || __builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, digit, number))
            return false;
    }
    return word.size > 0;
}

static inline bool words_take_numbers(struct text *rest, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!words_take_number(rest, &numbers[i]))
            return false;
    return true;
}

/* Takes lines until one opens with `prefix`, and gives the rest of that line. */
static inline bool words_find_line(struct text *rest, const char *prefix, struct text *line)
{
    while (words_take_until(rest, '\n', line))
        if (text_opens_with(*line, prefix)) {
            *line = (struct text){line->data + strlen(prefix), line->size - strlen(prefix)};
            return true;
        }
    return false;
}
