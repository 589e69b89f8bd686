/* The program's standard output and standard error, for its one thread. */
#pragma once

#include <stdio.h>

#include "proto/json.h"

/* Why an answer that has no epoch is empty. */
#define NO_JOB_YET "this node has not joined a job yet, so it knows no series"

/* Returns the JSON document of standard output. The first call opens it. */
struct json_writer *output_json(void);

/* Writes a page of the answer to `query` in that document. */
void output_page(const Welford__Query *query, const Welford__Answer *page);

/* Ends that document, if it is open, and flushes it. The next call opens another. */
void output_end_json(void);

/* A json_sink_fn whose context is stdout. */
bool output_write(const char *data, size_t size, void *context);

/* False once a write to standard output has failed, so that a long answer can stop. */
bool output_is_open(void);

/* Ends the document and flushes. A reader that went away, as `head` does, is no failure. */
bool output_finish(struct error *error);

/* Prints a line on standard error, after the program's name. Its control characters are escaped. */
void output_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints a line on standard error that the next output replaces. It is for a terminal only. */
void output_progress(const char *format, ...) __attribute__((format(printf, 1, 2)));
void output_end_progress(void);

/* Prints text that a user or a node chose, with its control characters escaped. */
void output_text(const char *text);

/* Prints what an answer covers, and warns of what it lacks. `coverage` may be NULL. */
void output_coverage(FILE *out, const Welford__Coverage *coverage);

/* Prints only the warnings of output_coverage. */
void output_epoch_warnings(FILE *out, const Welford__Coverage *coverage);

/* Warns of the spans that the archive has lost. */
void output_gaps(FILE *out, Welford__Span *const *gaps, size_t count);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
