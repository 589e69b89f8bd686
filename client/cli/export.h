/* An answer as CSV on standard output. The header depends on every page, so the pages of a long
 * answer wait in a temporary file. Nothing is printed of an answer that breaks off. */
#pragma once

#include <stdio.h>

#include "proto/answer_csv.h"

struct export
{
    struct csv_writer csv;
    FILE *spool; /* the pages so far, each after its size; NULL before the first */
};

void export_start(struct export *export, const Welford__Query *query);

/* Takes each page in turn, and prints them all at the last. */
bool export_add(struct export *export, const Welford__Answer *page, struct error *error);

void export_end(struct export *export);
