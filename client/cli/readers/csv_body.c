#include "client/cli/readers/csv_body.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/readers/csv_shape.h"

void csv_body_begin(struct csv_body *body, struct csv_row *header)
{
    free(body->header);
    body->header = header;
    body->is_open = body->has_rows = body->is_interrupted = false;
}

void csv_body_open(struct csv_body *body, const struct csv_row *below)
{
    const struct csv_row *header = body->header;
    body->is_open = true;
    csv_layout_find(&body->layout, header,
                    csv_options_expect_header(body->options) ? below : header);
    if (csv_shape_opens_with_time(header))
        body->layout.names[0] = text_of("");
}

bool csv_body_fits(struct csv_body *body, const struct csv_row *row, struct csv_layout *scratch)
{
    return body->is_open ? csv_layout_place(&body->layout, row, &(struct csv_row){0})
                         : csv_layout_fits(scratch, body->header, row);
}

bool csv_body_names_labels(const struct csv_body *body, const struct csv_row *row)
{
    return !body->is_open && row->spans && cell_is_text(row->cells[0]) &&
           row->spans[row->count - 1].end < body->header->spans[0].begin;
}

bool csv_body_is_plain(struct csv_body *body, const struct csv_row *row, struct csv_row *placed)
{
    return body->has_rows && !row->is_comment && csv_layout_place(&body->layout, row, placed) &&
           cell_read(csv_row_cell(placed, body->numeric_column)).kind == CELL_NUMBER;
}

static void note_first_row(struct csv_body *body, const struct csv_row *placed)
{
    body->has_rows = true;
    body->numeric_column = SIZE_MAX;
    for (size_t i = body->layout.count; i-- > 0;) {
        body->is_number[i] = cell_read(csv_row_cell(placed, i)).kind == CELL_NUMBER;
        if (body->is_number[i] &&
            (!csv_options_expect_header(body->options) || cell_is_text(body->layout.names[i])))
            body->numeric_column = i;
    }
}

struct csv_likeness csv_body_compare(const struct csv_body *body, const struct csv_row *placed)
{
    struct csv_likeness likeness = {0};
    for (size_t i = 0; i < body->layout.count; i++) {
        likeness.numbers += body->is_number[i];
        likeness.words += body->is_number[i] && cell_is_text(csv_row_cell(placed, i));
    }
    return likeness;
}

static bool opens_unlike_rows(const struct csv_body *body, const struct csv_row *row)
{
    return row->spans && body->has_rows && body->is_number[0] &&
           body->options->tables != TABLES_ONE && cell_is_text(row->cells[0]) &&
           !isdigit((uint8_t)row->cells[0].data[0]);
}

/* A program's log has messages between rows that open with a number. One message makes it likely
 * that the next line is a message too, even if it has as many words as the table has columns. */
static bool is_message(const struct csv_body *body, const struct csv_row *row,
                       const struct csv_row *placed, bool fits)
{
    bool opens_with_word = opens_unlike_rows(body, row);
    if (!opens_with_word && !body->is_interrupted)
        return false;
    struct csv_shape shape = csv_shape_of(row);
    if (!fits)
        return shape.values < shape.filled;
    struct csv_likeness likeness = csv_body_compare(body, placed);
    return likeness.words > likeness.numbers / 2 ||
           (opens_with_word && (body->is_interrupted || (row->is_prose && body->layout.is_padded)));
}

static void explain_misfit(const struct csv_body *body, const struct csv_row *row,
                           struct error *error)
{
    size_t width = body->layout.count;
    uint64_t line = body->header->line;
    if (row->spans)
        error_format(error, REASON(BAD_REQUEST),
                     "the row does not line up with the %zu columns of line %" PRIu64 ": put "
                     "quotes around a cell with blanks, and - in an empty one",
                     width, line);
    else if (row->extent > width)
        error_format(error, REASON(BAD_REQUEST),
                     "the row has %zu cells and line %" PRIu64 " has %zu: a cell with the "
                     "delimiter in it needs quotes, or else give --header-line or --delimiter",
                     row->extent, line, width);
    else
        error_format(error, REASON(BAD_REQUEST),
                     "the row has only %zu of %zu cells: if the missing ones are empty and at its "
                     "end, give --pad-rows",
                     row->count, width);
}

enum csv_event_kind csv_body_judge(struct csv_body *body, const struct csv_row *row,
                                   const struct csv_row *placed, bool fits, struct error *error)
{
    const struct csv_options *options = body->options;
    body->is_interrupted = is_message(body, row, placed, fits);
    if (body->is_interrupted)
        return EVENT_TEXT;
    struct text totals = csv_shape_find_totals(placed);
    if (totals.size > 0 && options->totals != TOTALS_KEEP) {
        error_format(error, REASON(BAD_REQUEST),
                     "\"%s\" looks like a row of totals: give --totals skip or --totals keep",
                     TEXT_EXCERPT(totals));
        return options->totals == TOTALS_SKIP ? EVENT_TOTALS : EVENT_BAD_ROW;
    }
    if (fits && row->is_prose && opens_unlike_rows(body, row)) {
        error_format(error, REASON(BAD_REQUEST),
                     "the line opens with a word and the first row with a number, so it may be a "
                     "message: give --tables one if it is a row");
        return EVENT_BAD_ROW;
    }
    /* Consecutive blanks may stand for an empty cell, and then it is not known which cells are
     * missing. */
    bool may_pad = options->pad_rows && (!row->spans || row->is_prose);
    if (!fits && !(may_pad && row->extent <= body->layout.count)) {
        explain_misfit(body, row, error);
        return EVENT_BAD_ROW;
    }
    if (!body->has_rows && csv_shape_of(placed).values > 0)
        note_first_row(body, placed);
    return EVENT_ROW;
}
