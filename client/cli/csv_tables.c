#include "client/cli/csv_tables.h"

#include <ctype.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "client/cli/csv_header.h"
#include "client/cli/csv_shape.h"

/* How sure it is that a held line is a header, from not at all upwards. */
enum claim {
    CLAIM_NONE,
    CLAIM_DOUBTFUL,
    CLAIM_UNITS,
    CLAIM_FITS,
    CLAIM_NAMED
};

static void give(struct csv_tables *tables, struct csv_event event)
{
    tables->stopped = tables->stopped || !tables->take(tables->context, &event);
}

static void refuse(struct csv_tables *tables, const struct csv_row *row, struct error *error,
                   bool is_ambiguous)
{
    if (row->last_line > row->line)
        error_prefix(error, "line %" PRIu64 " to %" PRIu64, row->line, row->last_line);
    else
        error_prefix(error, "line %" PRIu64, row->line);
    give(tables, (struct csv_event){is_ambiguous ? EVENT_AMBIGUOUS : EVENT_BAD_ROW, row, error});
    tables->stopped |= is_ambiguous;
}

static struct csv_row *copy_row(struct csv_tables *tables, const struct csv_row *row)
{
    struct csv_row *copy = csv_row_copy(row);
    if (!copy) {
        struct error error;
        error_format(&error, REASON(FAILED), "out of memory");
        refuse(tables, row, &error, true);
    }
    return copy;
}

static bool is_word(struct text cell)
{
    return cell_read(cell).kind == CELL_TEXT;
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(first, second);
}

static bool is_known(const struct csv_tables *tables, struct text cell)
{
    char name[CSV_HEADER_SIZE];
    return tfind(csv_header_tidy(cell, name), &tables->known_names, compare_names) != NULL;
}

static size_t count_known(const struct csv_tables *tables, const struct csv_row *row)
{
    size_t known = 0;
    for (size_t i = 0; i < row->extent; i++)
        known += is_known(tables, row->cells[i]);
    return known;
}

/* sar has the time of day in the place of its first header, which would be a new name each time. */
static bool is_time_for_name(const struct csv_row *header)
{
    struct text first = header->cells[0];
    return header->spans && first.size > 0 && isdigit((uint8_t)*first.data) &&
           cell_read(first).kind != CELL_NUMBER;
}

/* Takes over `header`. */
static void begin_table(struct csv_tables *tables, struct csv_row *header)
{
    free(tables->header);
    tables->header = header;
    tables->is_open = tables->has_rows = tables->is_interrupted = false;
    for (size_t i = is_time_for_name(header); i < header->extent; i++) {
        if (!tables->dialect->has_header || !is_word(header->cells[i]) ||
            is_known(tables, header->cells[i]))
            continue;
        char *name = strdup(csv_header_tidy(header->cells[i], (char[CSV_HEADER_SIZE]){0}));
        if (name && !tsearch(name, &tables->known_names, compare_names))
            free(name);
    }
}

static void open_table(struct csv_tables *tables, const struct csv_row *below)
{
    struct csv_layout *layout = &tables->layout;
    const struct csv_row *header = tables->header;
    tables->is_open = true;
    csv_layout_find(layout, header, tables->dialect->has_header ? below : header);
    if (is_time_for_name(header))
        layout->names[0] = text_of("");
    struct csv_row names = {.line = header->line, .cells = layout->names, .count = layout->count};
    give(tables, (struct csv_event){EVENT_TABLE, &names, NULL});
}

static void note_first_row(struct csv_tables *tables, const struct csv_row *placed)
{
    tables->has_rows = true;
    tables->witness = SIZE_MAX;
    for (size_t i = tables->layout.count; i-- > 0;) {
        tables->is_number[i] = cell_read(csv_row_cell(placed, i)).kind == CELL_NUMBER;
        if (tables->is_number[i] &&
            (!tables->dialect->has_header || is_word(tables->layout.names[i])))
            tables->witness = i;
    }
}

/* How a row compares with the table's first one, in the columns where that has numbers. */
struct likeness {
    size_t numbers, words;
};

static struct likeness compare_with_first(const struct csv_tables *tables,
                                          const struct csv_row *placed)
{
    struct likeness likeness = {0};
    for (size_t i = 0; i < tables->layout.count; i++) {
        likeness.numbers += tables->is_number[i];
        likeness.words += tables->is_number[i] && is_word(csv_row_cell(placed, i));
    }
    return likeness;
}

/* A program's log has messages between rows that open with a number. From a message until the next
 * proper row, no line with words is a row, even if it has as many as the table has columns. */
static bool is_message(const struct csv_tables *tables, const struct csv_row *row,
                       const struct csv_row *placed, bool fits)
{
    if (!row->spans || !tables->has_rows || !tables->is_number[0] ||
        !(tables->is_interrupted || is_word(row->cells[0])))
        return false;
    struct csv_shape shape = csv_shape_of(row);
    if (!fits)
        return shape.values < shape.filled;
    struct likeness likeness = compare_with_first(tables, placed);
    return likeness.words > (tables->is_interrupted ? 0 : likeness.numbers / 2);
}

static void explain_misfit(const struct csv_tables *tables, const struct csv_row *row,
                           struct error *error)
{
    size_t width = tables->layout.count;
    uint64_t line = tables->header->line;
    if (row->spans)
        error_format(error, REASON(BAD_REQUEST),
                     "the row has %zu words, which do not line up with the %zu columns of line "
                     "%" PRIu64 ": put quotes around a cell with blanks, and - in an empty one",
                     row->count, width, line);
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

/* Gives a row of the current table, which `placed` and `fits` tell of. */
static void give_placed(struct csv_tables *tables, const struct csv_row *row,
                        const struct csv_row *placed, bool fits)
{
    const struct csv_options *options = tables->options;
    struct text totals =
        options->totals == TOTALS_KEEP ? text_of("") : csv_shape_find_totals(placed);
    struct error error;
    tables->is_interrupted = is_message(tables, row, placed, fits);
    if (tables->is_interrupted) {
        give(tables, (struct csv_event){EVENT_TEXT, row, NULL});
    } else if (totals.size > 0) {
        error_format(&error, REASON(BAD_REQUEST),
                     "\"%s\" looks like a row of totals: give --totals skip or --totals keep",
                     TEXT_EXCERPT(totals));
        if (options->totals != TOTALS_SKIP)
            refuse(tables, row, &error, false);
    } else if (fits || (options->pad_rows && row->extent <= tables->layout.count)) {
        if (!tables->has_rows && csv_shape_of(placed).values > 0)
            note_first_row(tables, placed);
        give(tables, (struct csv_event){EVENT_ROW, placed, NULL});
    } else {
        explain_misfit(tables, row, &error);
        refuse(tables, row, &error, false);
    }
}

static void give_row(struct csv_tables *tables, const struct csv_row *row)
{
    struct csv_row placed;
    if (!tables->is_open)
        open_table(tables, row);
    bool fits = csv_layout_place(&tables->layout, row, &placed);
    give_placed(tables, row, &placed, fits);
}

static bool fits_table(struct csv_tables *tables, const struct csv_row *row)
{
    if (!tables->is_open)
        return csv_layout_fits(&tables->trial, tables->header, row);
    return csv_layout_place(&tables->layout, row, &(struct csv_row){0});
}

/* The first `count` held lines are no headers. Above a header, those that are no rows are titles.
 */
static void release(struct csv_tables *tables, size_t count, bool above_header)
{
    for (size_t i = 0; i < count; i++) {
        struct csv_row *line = tables->held[i];
        if (!line->is_comment && (!above_header || fits_table(tables, line)))
            give_row(tables, line);
        free(line);
    }
    tables->held_count -= count;
    for (size_t i = 0; i < tables->held_count; i++)
        tables->held[i] = tables->held[i + count];
}

static void hold(struct csv_tables *tables, const struct csv_row *row)
{
    if (tables->held_count == CSV_HELD_LINES)
        release(tables, 1, false);
    struct csv_row *copy = copy_row(tables, row);
    if (!copy)
        return;
    /* A gap above a title is one above its header too. */
    copy->after_gap |= tables->held_count > 0 && tables->held[tables->held_count - 1]->after_gap;
    tables->held[tables->held_count++] = copy;
}

/* Headers differ from each other, and a label such as n3 belongs to a row. */
static bool looks_like_row(const struct csv_tables *tables, const struct csv_row *placed)
{
    for (size_t i = is_time_for_name(tables->header); i < placed->extent; i++) {
        struct text cell = placed->cells[i];
        if (i > 0 && text_equal(cell, placed->cells[i - 1]))
            return true;
        for (size_t k = 0; k < cell.size && !tables->is_number[i]; k++)
            if (isdigit((uint8_t)cell.data[k]))
                return true;
    }
    return false;
}

/* A line of new words, above a row that would also fit the current table. It could be a header, a
 * remark, or a row with words for its numbers. */
static enum claim weigh_same_width(struct csv_tables *tables, const struct csv_row *line,
                                   const struct csv_row *below)
{
    const struct csv_row *header = tables->header;
    bool is_prose = line->is_prose && (line->spans || !below->is_prose);
    if (is_prose && !(header->is_prose && header->is_comment == line->is_comment))
        return CLAIM_NONE;
    if (line->is_comment)
        return tables->has_rows ? CLAIM_FITS : CLAIM_NONE;
    if (line->after_gap && !below->after_gap)
        return CLAIM_FITS;
    struct csv_row placed;
    if (!tables->has_rows || !csv_layout_place(&tables->layout, line, &placed))
        return CLAIM_NONE;
    struct likeness likeness = compare_with_first(tables, &placed);
    if (likeness.words < 2 || likeness.words < likeness.numbers || looks_like_row(tables, &placed))
        return CLAIM_NONE;
    return likeness.numbers == tables->layout.count && !is_prose ? CLAIM_FITS : CLAIM_DOUBTFUL;
}

static enum claim weigh(struct csv_tables *tables, const struct csv_row *line,
                        const struct csv_row *below)
{
    if (!csv_layout_fits(&tables->trial, line, below))
        return CLAIM_NONE;
    bool is_sentence = line->spans && line->is_prose;
    if (count_known(tables, line) > 0 && !is_sentence)
        return CLAIM_NAMED;
    struct csv_shape shape = csv_shape_of(below);
    if (tables->trial.count < 2 || (is_sentence && 2 * shape.values < shape.filled))
        return count_known(tables, line) == line->extent ? CLAIM_NAMED : CLAIM_NONE;
    if (is_sentence && is_known(tables, line->cells[0]))
        return CLAIM_NAMED;
    size_t width = tables->trial.count;
    bool may_go_on = fits_table(tables, below) &&
                     (!tables->is_open || is_sentence || width == tables->layout.count);
    enum claim claim = may_go_on ? weigh_same_width(tables, line, below) : CLAIM_FITS;
    return claim == CLAIM_FITS && csv_shape_is_units(line) ? CLAIM_UNITS : claim;
}

/* Settles the held lines by the row below them. Of equal claims, the last line's wins. */
static void settle_held(struct csv_tables *tables, const struct csv_row *below)
{
    enum claim best = CLAIM_NONE;
    size_t header = 0;
    for (size_t i = 0; i < tables->held_count; i++) {
        enum claim claim = weigh(tables, tables->held[i], below);
        if (claim >= best) {
            best = claim;
            header = i;
        }
    }
    if (best == CLAIM_DOUBTFUL && !tables->options->skip_invalid) {
        struct error error;
        error_format(&error, REASON(BAD_REQUEST),
                     "the line could be a new header or a bad row: put an empty line above a "
                     "header, and give --skip-invalid only if it is none");
        refuse(tables, tables->held[header], &error, true);
    } else if (best > CLAIM_DOUBTFUL) {
        release(tables, header, true);
        struct csv_row *copy = copy_row(tables, tables->held[0]);
        tables->held[0]->is_comment = true; /* so that it is not given as a row */
        if (copy)
            begin_table(tables, copy);
    }
    release(tables, tables->held_count, false);
}

static bool repeats_header(const struct csv_tables *tables, const struct csv_row *row)
{
    const struct csv_row *header = tables->header;
    char name[CSV_HEADER_SIZE], other[CSV_HEADER_SIZE];
    for (size_t i = 0; i < row->extent && row->extent == header->extent; i++)
        if (strcmp(csv_header_tidy(row->cells[i], name), csv_header_tidy(header->cells[i], other)))
            return false;
    return row->extent == header->extent;
}

/* Joined files and long logs have their headers again. These need no row to show what they are, and
 * may have numbers among their names. */
static bool is_known_header(const struct csv_tables *tables, const struct csv_row *row,
                            struct csv_shape shape)
{
    size_t known = row->is_comment ? 0 : count_known(tables, row);
    return repeats_header(tables, row) ||
           (known > 1 && 2 * known > shape.filled - shape.values && known > shape.values);
}

static void take_header(struct csv_tables *tables, const struct csv_row *row)
{
    release(tables, tables->held_count, true);
    struct csv_row *copy = copy_row(tables, row);
    if (copy)
        begin_table(tables, copy);
}

/* Most rows have a number where the first one had, and need no closer look. */
static bool take_plain_row(struct csv_tables *tables, const struct csv_row *row)
{
    struct csv_row placed;
    if (!tables->has_rows || tables->held_count > 0 || row->is_comment ||
        !csv_layout_place(&tables->layout, row, &placed) ||
        cell_read(csv_row_cell(&placed, tables->witness)).kind != CELL_NUMBER)
        return false;
    give_placed(tables, row, &placed, true);
    return true;
}

static void take_other_row(struct csv_tables *tables, const struct csv_row *row)
{
    struct csv_shape shape = csv_shape_of(row);
    bool has_header = tables->dialect->has_header, is_rule = csv_shape_is_rule(row);
    if (is_rule && !(row->spans && row->count > 1 && !row->is_comment))
        return;
    if (has_header && is_known_header(tables, row, shape)) {
        take_header(tables, row);
    } else if (has_header && shape.values == 0 && !is_rule) {
        hold(tables, row);
    } else if (!row->is_comment) {
        settle_held(tables, row);
        if (!is_rule)
            give_row(tables, row);
        else if (!tables->is_open)
            open_table(tables, row);
    }
}

bool csv_tables_take(void *context, const struct csv_row *row)
{
    struct csv_tables *tables = context;
    if (row->line < tables->dialect->first_line)
        return true;
    if (row->fault) {
        struct error error;
        error_format(&error, REASON(BAD_REQUEST), "%s", row->fault);
        refuse(tables, row, &error, false);
    } else if (row->line == tables->dialect->first_line) {
        take_header(tables, row);
        if (!tables->dialect->has_header && !tables->stopped)
            give_row(tables, row);
    } else if (tables->header && !take_plain_row(tables, row) && !csv_shape_is_aside(row)) {
        take_other_row(tables, row);
    }
    return !tables->stopped;
}

void csv_tables_end(struct csv_tables *tables)
{
    /* A last line with a known name is a header whose rows never came. */
    const struct csv_row *last = tables->held_count ? tables->held[tables->held_count - 1] : NULL;
    if (last && !last->is_comment && count_known(tables, last) > 0) {
        free(tables->held[--tables->held_count]);
        release(tables, tables->held_count, true);
    }
    release(tables, tables->held_count, false);
    if (tables->header && !tables->is_open)
        open_table(tables, tables->header);
}

void csv_tables_reset(struct csv_tables *tables)
{
    while (tables->held_count > 0)
        free(tables->held[--tables->held_count]);
    tdestroy(tables->known_names, free);
    free(tables->header);
    tables->known_names = tables->header = NULL;
    tables->stopped = tables->has_rows = false;
}
