/* Turns the bytes of a push's input into samples, however they are cut into chunks. Pure: results
 * go to the caller's sink, and are valid during the call. */
#pragma once

#include <stdint.h>

#include "proto/error.h"
#include "proto/key.h"

/* The longest value, or line of "NAME VALUE [K=V]...". */
#define READER_MAX_BYTES 65536
#define READER_BATCH_VALUES 4096

/* values[row * columns + column] belongs to the series names[column], with `tags`. */
struct reader_table {
    const char *const *names, *const *tags;
    const double *values;
    size_t rows, columns;
    const double *weights; /* NULL, or for a table with gaps 0 in each gap and 1 elsewhere */
    size_t gaps;
};

/* Each returns false to stop the reader. Every value and key has been checked. */
struct reader_sink {
    bool (*f64)(void *context, const double *values, size_t count);
    bool (*f32)(void *context, const float *values, size_t count);
    bool (*named)(void *context, const char *name, const char *const *tags, double value);
    /* The error opens with the position. After a fatal error the reader stops. */
    bool (*invalid)(void *context, const struct error *error, bool fatal);
    void *context;
    /* Only for tables. A note tells the user how a table was understood. */
    bool (*table)(void *context, const struct reader_table *table);
    void (*note)(void *context, const char *text);
};

struct reader;

/* Reads one format of input. Returns how many bytes it took; the caller gives the rest again, with
 * more after it. The rest is at most READER_MAX_BYTES, and nothing once `at_end`. `data` is aligned
 * for a double. */
typedef size_t reader_format_fn(struct reader *reader, struct text data, bool at_end);

reader_format_fn reader_values; /* numbers between blanks */
reader_format_fn reader_lines;  /* lines of "NAME VALUE [K=V]..." */
reader_format_fn reader_f64;
reader_format_fn reader_f32;

/* Set the first three fields, and zero the rest. */
struct reader {
    const struct reader_sink *sink;
    const char *const *tags; /* "key=value" strings for every line; NULL, or ends in a NULL */
    struct csv *csv;         /* for reader_csv */

    bool stopped;
    uint64_t position; /* lines or raw values passed */
    bool has_sample;
    bool after_return; /* the last byte was a CR, so an LF ends no line */
    enum {
        SKIP_NOTHING,
        SKIP_WORD,
        SKIP_LINE
    } skipping;
    size_t batch_count;
    double batch[READER_BATCH_VALUES];
};

/* Parses one value as people type it, within the limits. */
bool reader_parse_value(struct text word, double *value, struct error *error);

/* Splits "key=value". */
bool reader_parse_tag(const char *word, struct tag *tag, struct error *error);

/* Checks a name and "key=value" strings, which are NULL or end in a NULL, against the limits. */
bool reader_check_key(const char *name, const char *const *tags, struct error *error);

/* Fails if `text` opens with a line that only Prometheus' text format has: a type, or a name with
 * labels. Only the first READER_PROMETHEUS_BYTES are examined. */
#define READER_PROMETHEUS_BYTES 1024
bool reader_check_not_prometheus(struct text text, struct error *error);

/* Returns `text` without the blanks around it, Unicode's and byte order marks included. */
struct text reader_trim(struct text text);
