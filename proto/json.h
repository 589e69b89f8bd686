/* The JSON form of answers, statuses and errors, for the command and for the daemon's HTTP server.
 *
 * A writer streams one document to its sink through a small buffer, so a long answer takes no more
 * memory than a page of it. It owns nothing, and is used by one thread. */
#pragma once

#include <stdint.h>

#include "proto/error.h"
#include "proto/text.h"

#define JSON_TIME_SIZE 40

/* A sink returns false when it can take no more output, and is then not called again. */
typedef bool json_sink_fn(const char *data, size_t size, void *context);

struct json_writer {
    json_sink_fn *sink;
    void *context;
    bool failed;      /* the sink refused, or memory ran out */
    bool needs_comma; /* the open object or list has a member */
    bool in_answer, in_comparison, has_values;
    bool with_histograms; /* the caller sets it after json_start, if the query asks for them */
    size_t used;
    char buffer[4096];
};

/* A document is one object on one line. json_finish returns false if any of it was lost. */
void json_start(struct json_writer *json, json_sink_fn *sink, void *context);
bool json_finish(struct json_writer *json);

/* Passes the buffered output to the sink. Returns false if any output has been lost. */
bool json_flush(struct json_writer *json);

/* ---- Members. `key` is the program's own and is not escaped; it is NULL inside a list. ---- */

void json_open_object(struct json_writer *json, const char *key);
void json_close_object(struct json_writer *json);
void json_open_list(struct json_writer *json, const char *key);
void json_close_list(struct json_writer *json);

void json_put_null(struct json_writer *json, const char *key);
void json_put_bool(struct json_writer *json, const char *key, bool value);
void json_put_count(struct json_writer *json, const char *key, uint64_t value);
/* Writes null for NaN and infinity, which JSON lacks. */
void json_put_number(struct json_writer *json, const char *key, double value);
/* Control characters and invalid UTF-8 are spelled as text_escape does. */
void json_put_text(struct json_writer *json, const char *key, struct text value);
void json_put_string(struct json_writer *json, const char *key, const char *value);

/* ---- The protocol's messages, as members of the open object ---- */

/* Writes one page of an answer. Call it for each page in turn: the first begins the answer, and the
 * last ends it. */
void json_put_page(struct json_writer *json, const Welford__Answer *page);
/* Ends an answer that broke off, so that an error can follow. Otherwise it does nothing. */
void json_end_answer(struct json_writer *json);

/* Writes the epoch, its age and its nodes. */
void json_put_coverage(struct json_writer *json, const Welford__Coverage *coverage);
void json_put_gaps(struct json_writer *json, Welford__Span *const *gaps, size_t count);

void json_put_status(struct json_writer *json, const Welford__Status *status);
void json_put_error(struct json_writer *json, const struct error *error);

/* Writes the time in UTC, as 2026-12-25T10:06:52.250Z. Returns `out`. */
const char *json_format_time(int64_t unix_ms, char out[JSON_TIME_SIZE]);
