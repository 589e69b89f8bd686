#include "client/cli/words.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("welford: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

char *format_string(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(size < 0 ? NULL : text);
}

void words_insert(struct words *words, size_t at, char *word)
{
    words->items = checked(realloc(words->items, (words->count + 2) * sizeof *words->items));
    memmove(words->items + at + 1, words->items + at, (words->count - at) * sizeof *words->items);
    words->items[at] = word;
    words->items[++words->count] = NULL;
}

void words_replace(struct words *words, size_t at, char *word)
{
    free(words->items[at]);
    words->items[at] = word;
}

struct words words_split(const char *text, char separator)
{
    struct words words = {0};
    while (*text) {
        const char *end = strchrnul(text, separator);
        if (end > text)
            WORDS_ADD(&words, "%.*s", (int)(end - text), text);
        text = *end ? end + 1 : end;
    }
    return words;
}

char *words_join(const struct words *words, char separator)
{
    size_t size = 1;
    for (size_t i = 0; i < words->count; i++)
        size += strlen(words->items[i]) + 1;
    char *joined = checked(calloc(size, 1)), *end = joined;
    for (size_t i = 0; i < words->count; i++) {
        if (i > 0)
            *end++ = separator;
        end = stpcpy(end, words->items[i]);
    }
    return joined;
}

void words_free(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct words){0};
}
