/* Host names with ranges of numbers, as Slurm writes them: gpu[1-4,7], rack[1-2]-n[01-16]. */
#pragma once

#include "daemon/config/config.h"

#define RANGES_MAX_HOSTS 20000 /* that the ranges of one file may stand for */

/* Appends the names that `pattern` stands for, with its last range changing fastest. `*total`
 * counts the names that ranges have given, over all the calls for one file. */
bool ranges_expand(const char *pattern, config_names *names, size_t *total, struct error *error);

/* Ends the pattern at `*list` at the first comma outside brackets, and returns it. `*list` moves to
 * the next pattern, or becomes NULL after the last. */
char *ranges_cut_pattern(char **list);
