/* Reads a table as a file and as a stream, whole and in small chunks, and demands one result. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "client/cli/readers/reader_csv.h"
#include "proto/number.h"
#include "tests/unit/unit.h"

#define LIST(...)                                                                                  \
    {                                                                                              \
        (const char *[]){__VA_ARGS__, NULL}, sizeof(const char *[]){__VA_ARGS__} / sizeof(char *)  \
    }
#define FLAGS(...) (&(struct csv_flags){__VA_ARGS__})
#define COLUMNS(...) FLAGS(.columns = LIST(__VA_ARGS__))
#define PLAIN FLAGS(.pad_rows = false)

static char note[1024];
static struct csv_tally tally;
static bool skips_invalid;

static bool log_table(void *log, const struct reader_table *table)
{
    for (size_t column = 0; column < table->columns; column++) {
        size_t logged = 0;
        for (size_t at = column; at < table->rows * table->columns; at += table->columns) {
            if (table->weights && table->weights[at] == 0)
                continue;
            if (logged++ == 0) {
                fputs(table->names[column], log);
                for (const char *const *tag = table->tags; *tag; tag++)
                    fprintf(log, ",%s", *tag);
            }
            fprintf(log, " %s", number_format(table->values[at], (char[NUMBER_TEXT_SIZE]){0}));
        }
        fputs(logged ? ";" : "", log);
    }
    return true;
}

static bool log_invalid(void *log, const struct error *error, bool fatal)
{
    fprintf(log, "[%s%s]", fatal ? "fatal " : "", error->text);
    return true;
}

static void keep_note(void *log, const char *text)
{
    (void)log;
    snprintf(note, sizeof note, "%s", text);
}

static void read_pass(struct reader *reader, struct text input, size_t chunk, bool hurry)
{
    size_t given = 0, taken = 0;
    for (bool at_end = false; !at_end && !reader->stopped;) {
        at_end = given == input.size;
        given += chunk < input.size - given ? chunk : input.size - given;
        if (hurry)
            reader_csv_hurry(reader->csv);
        taken += reader_csv(reader, (struct text){input.data + taken, given - taken}, at_end);
    }
}

enum source {
    A_FILE,
    A_STREAM,
    A_SLOW_STREAM
};

static char *read_as(enum source source, struct text input, const struct csv_flags *flags,
                     size_t chunk)
{
    struct csv_options options;
    assert_true(csv_options_parse(flags, &options, &(struct error){0}));
    options.name = "x";
    options.skip_invalid = skips_invalid;
    char *text;
    size_t size;
    FILE *log = open_memstream(&text, &size);
    struct reader_sink sink = {
        .invalid = log_invalid, .context = log, .table = log_table, .note = keep_note};
    struct reader reader = {.sink = &sink, .csv = reader_csv_open(&options, source == A_FILE)};
    note[0] = '\0';
    read_pass(&reader, input, chunk, source == A_SLOW_STREAM);
    if (source == A_FILE)
        read_pass(&reader, input, chunk, false);
    tally = reader_csv_tally(reader.csv);
    reader_csv_close(reader.csv);
    fclose(log);
    return text;
}

/* The result is valid until the next call. */
static const char *read_text(struct text input, const struct csv_flags *flags)
{
    static char *result;
    free(result);
    result = read_as(A_FILE, input, flags, SIZE_MAX);
    for (enum source source = A_FILE; source <= A_STREAM; source++) {
        char *other = read_as(source, input, flags, source == A_FILE ? 1 : 7);
        assert_string_equal(other, result);
        free(other);
    }
    return result;
}

#define assert_reads(input, flags, expected)                                                       \
    assert_string_equal(read_text(text_of(input), flags), expected)
#define assert_says(input, flags, part)                                                            \
    do {                                                                                           \
        const char *said = read_text(text_of(input), flags);                                       \
        assert_contains(said, part);                                                               \
    } while (0)
