/* The command line, read against tables of options. Pure. Results point into argv.
 *
 * This is not getopt_long, which takes -5 for an option and accepts abbreviations that the next new
 * option would break. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "proto/error.h"

/* `items` is allocated to hold every argument, and ends in a NULL. */
struct string_list {
    const char **items;
    size_t count;
};

/* Exactly one of the four targets is set. A table ends in an option with no name. */
struct option {
    const char *name;
    char letter;
    const char *value_name;
    const char *help;
    bool *flag;
    const char **string; /* may be given once */
    struct string_list *list;
    int64_t *duration_ms;
};

/* `tables` ends in a NULL. Returns NULL unless `argument` is one of their options. `*value` is the
 * value that is joined to it, or NULL. */
const struct option *options_find(const struct option *const *tables, const char *argument,
                                  const char **value);

/* Fills the targets, and `operands` with the rest. It reads on after an error and reports the
 * first, so that a --json after the mistake still applies to its message. */
bool options_parse(const struct option *const *tables, const char *const *arguments, size_t count,
                   struct string_list *operands, struct error *error);

/* Frees what options_parse put in the lists. */
void options_free(const struct option *const *tables, struct string_list *operands);

void options_describe(const struct option *table, FILE *out);
