/* Cuts a line into the words between its blanks, and notes where each stands. Pure.
 *
 * Text in quotes is one word, and so is a marker in brackets, such as <not counted>. A # that opens
 * the line makes it a comment, and is no word. A # on its own after a number ends the line. */
#pragma once

#include "client/cli/readers/csv_rows.h"

/* Fills `rows->row`. Returns false if there are too many words. */
bool csv_words_split(struct text line, struct csv_rows *rows);
