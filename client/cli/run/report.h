/* Prints a balance that has at least one rank. */
#pragma once

#include <stdio.h>

#include "client/cli/run/balance.h"

/* For people. It fits a screen however many ranks there are, and reorders them to do so. */
void report_print(struct balance *balance, FILE *out);

/* One line of JSON, with every rank. */
void report_print_json(const struct balance *balance, FILE *out);
