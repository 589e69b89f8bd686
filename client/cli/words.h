/* Lists of words that grow, and strings to put in them. Running out of memory ends the process. */
#pragma once

#include <stddef.h>

/* Starts as zeroes. It owns its words, and with any, `items` ends in a NULL. */
struct words {
    char **items;
    size_t count;
};

/* Returns a string to free. */
char *format_string(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* These take over `word`. */
void words_insert(struct words *words, size_t at, char *word);
void words_replace(struct words *words, size_t at, char *word);

#define WORDS_ADD(words, ...) words_insert(words, (words)->count, format_string(__VA_ARGS__))

/* Empty words are left out. */
struct words words_split(const char *text, char separator);

/* Returns a string to free. */
char *words_join(const struct words *words, char separator);

void words_free(struct words *words);
