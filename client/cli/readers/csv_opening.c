#include "client/cli/readers/csv_opening.h"

#include <ctype.h>
#include <stdlib.h>

#include "client/cli/readers/csv_header.h"
#include "client/cli/readers/csv_layout.h"
#include "client/cli/readers/csv_shape.h"

/* A header is tried on this many rows, since the first may be a bad one. */
#define ROWS_TRIED 3

struct line {
    struct csv_row *row;
    struct csv_shape shape;
    const struct line *below; /* the row of values that it fits as a header, or NULL */
};

struct trial {
    const struct csv_options *options;
    uint64_t skipped_lines;
    bool seeks_names, lacks_memory;
    size_t count;
    struct line lines[CSV_OPENING_ROWS];
    const struct line *header, *rival;
    struct csv_layout layout;
    struct csv_rows rows;
};

/* A number may be a column's place, which says nothing of where the header is. */
static bool are_names(struct string_list wanted)
{
    for (size_t i = 0; i < wanted.count; i++)
        if (isdigit((uint8_t)*wanted.items[i]))
            return false;
    return wanted.count > 0;
}

static size_t count_named(const struct text *cells, size_t count, struct string_list wanted)
{
    size_t named = 0;
    for (size_t i = 0; i < wanted.count; i++) {
        size_t k = 0;
        while (k < count && !csv_header_matches(cells[k], wanted.items[i]))
            k++;
        named += k < count;
    }
    return named;
}

static void drop_lines(struct trial *trial)
{
    while (trial->count > 0)
        free(trial->lines[--trial->count].row);
}

/* A log can have many lines above its table. So while no header that the user named has come, a
 * later row with such a name starts the trial anew. */
static bool keep_line(void *context, const struct csv_row *row)
{
    struct trial *trial = context;
    if (row->line <= trial->skipped_lines || row->fault || csv_shape_is_aside(row))
        return true;
    struct csv_shape shape = csv_shape_of(row);
    if (trial->seeks_names && shape.values == 0 &&
        count_named(row->cells, row->extent, trial->options->columns) > 0) {
        if (trial->count == CSV_OPENING_ROWS)
            drop_lines(trial);
        trial->seeks_names = row->spans && row->is_prose;
    }
    if (trial->count < CSV_OPENING_ROWS) {
        struct csv_row *copy = csv_row_copy(row);
        trial->lacks_memory = !copy;
        if (!copy)
            return false;
        trial->lines[trial->count++] = (struct line){copy, shape, NULL};
    }
    return trial->count < CSV_OPENING_ROWS || trial->seeks_names;
}

static bool has_values(const struct line *line)
{
    return line->shape.values > 0 && !line->row->is_comment;
}

/* Lays out the columns as the reader will: by the line of dashes under the header, or else by the
 * first row of values. */
static void lay_out(struct trial *trial, const struct line *header)
{
    const struct line *below = header + 1, *end = trial->lines + trial->count;
    while (below < end && !has_values(below) && !csv_shape_is_rule(below->row))
        below++;
    csv_layout_find(&trial->layout, header->row, below < end ? below->row : header->row);
}

static bool fits(struct trial *trial, const struct line *line)
{
    return has_values(line) && csv_layout_place(&trial->layout, line->row, &(struct csv_row){0});
}

static const struct line *find_row_below(struct trial *trial, const struct line *header)
{
    const struct line *below = header + 1, *end = trial->lines + trial->count;
    lay_out(trial, header);
    while (below < end && !has_values(below))
        below++;
    for (int tried = 0; tried < ROWS_TRIED && below < end && has_values(below); tried++, below++)
        if (fits(trial, below))
            return below;
    return NULL;
}

/* Comments and words between blanks are often sentences, so they must fit the rows to count. */
static bool may_be_header(const struct line *line)
{
    return line->shape.values == 0 && !csv_shape_is_rule(line->row) &&
           (line->below || !(line->row->is_comment || line->row->spans));
}

/* Two rows alike could be a title and a header, or a header and its units or a bad row. */
static void break_tie(struct trial *trial, const struct line *line)
{
    const struct csv_row *first = trial->header->row, *second = line->row;
    bool is_units = csv_shape_is_units(second);
    if (second->is_comment &&
        (!first->is_comment || is_units || (second->is_prose && !first->is_prose)))
        return;
    bool first_is_title = second->after_gap || (first->is_comment && !second->is_comment) ||
                          (first->is_prose && !second->is_prose && !is_units);
    if (first_is_title) {
        trial->header = line;
        trial->rival = NULL;
    } else if (!trial->rival) {
        trial->rival = line;
    }
}

/* Takes as the header the fullest row of words that has values below it. Above it may be titles,
 * and narrower rows of settings. A setting has one value, so a row with more shows that its header
 * was the first. */
static void guess_header(struct trial *trial)
{
    const struct line *end = trial->lines + trial->count;
    while (end > trial->lines && !has_values(end - 1))
        end--;
    bool has_any = end > trial->lines, values_since = false;
    size_t fullest_values = 0;
    for (const struct line *line = trial->lines; line < (has_any ? end : end + trial->count);
         line++) {
        const struct line *header = trial->header;
        size_t filled = line->shape.filled, header_filled = header ? header->shape.filled : 0;
        if (has_values(line) ||
            (line->shape.has_digits && !line->row->is_comment && filled <= header_filled)) {
            bool is_row = !line->row->spans || csv_shape_is_mostly_values(line->shape);
            if (header && header->below == line && line->shape.values > 1 && is_row)
                return;
            values_since = true;
            if (is_row && filled > fullest_values)
                fullest_values = filled;
        } else if (!may_be_header(line)) {
            continue;
        } else if (header && header->below && values_since &&
                   text_equal(line->row->cells[0], header->row->cells[0])) {
            return;
        } else if (filled > header_filled && filled + line->row->after_gap > fullest_values) {
            trial->header = line;
            trial->rival = NULL;
            values_since = false;
        } else if (header && filled == header_filled && !values_since && has_any) {
            break_tie(trial, line);
        }
    }
}

/* Returns the first header that has one of the user's names and fits its rows. Failing that, the
 * fullest row that has them all, which may have numbers too. */
static const struct line *find_named_header(struct trial *trial)
{
    struct string_list wanted = trial->options->columns;
    const struct line *fullest = NULL;
    for (const struct line *line = trial->lines; line < trial->lines + trial->count; line++) {
        if (line->shape.values == line->shape.filled)
            continue;
        lay_out(trial, line);
        size_t named = count_named(trial->layout.names, trial->layout.count, wanted);
        if (named > 0 && line->below &&
            !(line->row->spans && line->row->is_prose &&
              !csv_shape_is_mostly_values(line->below->shape)))
            return line;
        if (named == wanted.count && !line->row->is_comment &&
            (!fullest || line->shape.filled > fullest->shape.filled))
            fullest = line;
    }
    return fullest;
}

/* Where there is no header, titles stand above aligned rows as comments do. */
static const struct line *find_first_row(const struct trial *trial)
{
    for (const struct line *line = trial->lines; line < trial->lines + trial->count; line++)
        if (line->row->spans ? has_values(line) : !line->row->is_comment)
            return line;
    return NULL;
}

/* Sets `trial->header`. Returns whether the names given with --column identified it. */
static bool find_header(struct trial *trial)
{
    const struct csv_options *options = trial->options;
    if (options->has_header_line) {
        if (options->header_line == 0)
            trial->header = find_first_row(trial);
        else if (trial->lines[0].row->line == options->header_line)
            trial->header = trial->lines;
        return false;
    }
    for (struct line *line = trial->lines; line < trial->lines + trial->count; line++)
        if (line->shape.values == 0)
            line->below = find_row_below(trial, line);
    if (are_names(options->columns) && (trial->header = find_named_header(trial)))
        return true;
    guess_header(trial);
    return false;
}

static void judge(struct trial *trial, struct csv_opening *opening)
{
    const struct line *first = find_first_row(trial), *end = trial->lines + trial->count;
    opening->has_names = find_header(trial);
    opening->first_line = first ? first->row->line : 0;
    opening->header_line = trial->header ? trial->header->row->line : 0;
    opening->rival_line = trial->rival ? trial->rival->row->line : 0;
    if (first && first > trial->lines && first->row->spans && !first[-1].row->is_comment)
        opening->misfit_line = first[-1].row->line;
    opening->ends_in_values = has_values(end - 1);
    const struct line *top = trial->header ? trial->header : first;
    if (!top)
        return;
    bool is_header = trial->header && csv_options_expect_header(trial->options);
    if (is_header)
        lay_out(trial, top);
    else
        csv_layout_find(&trial->layout, top->row, top->row);
    opening->width = trial->layout.count;
    opening->is_padded = top->row->spans && trial->layout.is_padded;
    for (const struct line *line = top; line < end; line++) {
        bool is_fitting = !(is_header && line == top) && fits(trial, line);
        opening->fitting_rows += is_fitting;
        opening->has_two_numbers |= is_fitting && line->shape.numbers > 1;
        opening->divided_rows += top->row->count > 1 && line->row->count > 1;
    }
}

bool csv_opening_read(struct csv_opening *opening, struct text head, bool at_end, char delimiter,
                      uint64_t skipped_lines, const struct csv_options *options)
{
    *opening = (struct csv_opening){.delimiter = delimiter};
    struct trial *trial = calloc(1, sizeof *trial);
    if (!trial)
        return false;
    trial->options = options;
    trial->skipped_lines = skipped_lines;
    trial->seeks_names = are_names(options->columns) && !options->has_header_line;
    csv_rows_begin(&trial->rows, delimiter, keep_line, trial);
    csv_rows_feed(&trial->rows, head, at_end);
    bool is_read = !trial->lacks_memory;
    if (is_read && trial->count > 0)
        judge(trial, opening);
    csv_rows_free(&trial->rows);
    drop_lines(trial);
    free(trial);
    return is_read;
}
