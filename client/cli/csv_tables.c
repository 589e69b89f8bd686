#include "client/cli/csv_tables.h"

#include <ctype.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <strings.h>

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

static int compare_names(const void *first, const void *second)
{
    return strcasecmp(first, second);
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

/* Takes over `header`. */
static void begin_table(struct csv_tables *tables, struct csv_row *header)
{
    csv_body_begin(&tables->body, header);
    for (size_t i = csv_shape_opens_with_time(header); i < header->extent; i++) {
        if (!tables->dialect->has_header || !cell_is_text(header->cells[i]) ||
            is_known(tables, header->cells[i]))
            continue;
        char *name = strdup(csv_header_tidy(header->cells[i], (char[CSV_HEADER_SIZE]){0}));
        if (name && !tsearch(name, &tables->known_names, compare_names))
            free(name);
    }
}

static void open_table(struct csv_tables *tables, const struct csv_row *below)
{
    struct csv_body *body = &tables->body;
    if (body->is_open)
        return;
    csv_body_open(body, below);
    struct csv_row names = {
        .line = body->header->line, .cells = body->layout.names, .count = body->layout.count};
    give(tables, (struct csv_event){EVENT_TABLE, &names, NULL});
}

static void give_placed(struct csv_tables *tables, const struct csv_row *row,
                        const struct csv_row *placed, bool fits)
{
    struct error error;
    enum csv_verdict verdict = csv_body_judge(&tables->body, row, placed, fits, &error);
    if (verdict == VERDICT_BAD)
        refuse(tables, row, &error, false);
    else if (verdict != VERDICT_SKIPPED)
        give(tables,
             (struct csv_event){verdict == VERDICT_ROW ? EVENT_ROW : EVENT_TEXT, placed, NULL});
}

static void give_row(struct csv_tables *tables, const struct csv_row *row)
{
    struct csv_row placed;
    open_table(tables, row);
    bool fits = csv_layout_place(&tables->body.layout, row, &placed);
    give_placed(tables, row, &placed, fits);
}

static bool fits_table(struct csv_tables *tables, const struct csv_row *row)
{
    if (!tables->body.is_open)
        return csv_layout_fits(&tables->trial, tables->body.header, row);
    return csv_layout_place(&tables->body.layout, row, &(struct csv_row){0});
}

static struct csv_row *pop_held(struct csv_tables *tables)
{
    struct csv_row *first = tables->held[0];
    tables->held_count--;
    for (size_t i = 0; i < tables->held_count; i++)
        tables->held[i] = tables->held[i + 1];
    return first;
}

/* The first `count` held lines are no headers. Above one, those that do not fit are its titles. */
static void release(struct csv_tables *tables, size_t count, bool above_header)
{
    for (; count > 0; count--) {
        struct csv_row *line = pop_held(tables);
        if (!line->is_comment && (!above_header || fits_table(tables, line)))
            give_row(tables, line);
        free(line);
    }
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
    for (size_t i = csv_shape_opens_with_time(tables->body.header); i < placed->extent; i++) {
        struct text cell = placed->cells[i];
        if (i > 0 && text_equal(cell, placed->cells[i - 1]))
            return true;
        for (size_t k = 0; k < cell.size && !tables->body.is_number[i]; k++)
            if (isdigit((uint8_t)cell.data[k]))
                return true;
    }
    return false;
}

/* A line of new words, above a row that would also fit the current table. It could be a header, a
 * remark, or a row with words for its numbers. */
static enum claim weigh_same_width(struct csv_tables *tables, const struct csv_row *line,
                                   const struct csv_row *below, bool is_sentence)
{
    if (line->is_comment)
        return tables->body.has_rows ? CLAIM_FITS : CLAIM_NONE;
    if (line->after_gap && !below->after_gap)
        return CLAIM_FITS;
    struct csv_row placed;
    if (!tables->body.has_rows || !csv_layout_place(&tables->body.layout, line, &placed))
        return CLAIM_NONE;
    struct csv_likeness likeness = csv_body_compare(&tables->body, &placed);
    if (likeness.words < 2 || likeness.words < likeness.numbers || looks_like_row(tables, &placed))
        return CLAIM_NONE;
    return likeness.numbers == tables->body.layout.count && !is_sentence ? CLAIM_FITS
                                                                         : CLAIM_DOUBTFUL;
}

/* A sentence may have the width of a table, and a name of one, by chance. So it is seldom a header,
 * unless the current header is written in the same way. */
static enum claim weigh(struct csv_tables *tables, const struct csv_row *line,
                        const struct csv_row *below)
{
    const struct csv_body *body = &tables->body;
    if (!csv_layout_fits(&tables->trial, line, below))
        return CLAIM_NONE;
    size_t known = count_known(tables, line), width = tables->trial.count;
    bool is_sentence = line->is_prose && (line->spans || !below->is_prose);
    bool is_remark =
        is_sentence && !(body->header->is_prose && body->header->is_comment == line->is_comment);
    if (known > (is_remark ? line->extent / 2 : 0))
        return CLAIM_NAMED;
    struct csv_shape shape = csv_shape_of(below);
    if (width < 2 || (is_sentence && 2 * shape.values < shape.filled))
        return CLAIM_NONE;
    enum claim claim = CLAIM_FITS;
    if (fits_table(tables, below) && (!body->is_open || is_sentence || width == body->layout.count))
        claim = is_remark ? CLAIM_NONE : weigh_same_width(tables, line, below, is_sentence);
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
    if (best == CLAIM_DOUBTFUL && !tables->body.options->skip_invalid) {
        struct error error;
        error_format(&error, REASON(BAD_REQUEST),
                     "the line could be a new header or a bad row: put an empty line above a "
                     "header, and give --skip-invalid only if it is none");
        refuse(tables, tables->held[header], &error, true);
    } else if (best > CLAIM_DOUBTFUL) {
        release(tables, header, true);
        begin_table(tables, pop_held(tables));
    }
    release(tables, tables->held_count, false);
}

static bool repeats_header(const struct csv_tables *tables, const struct csv_row *row)
{
    const struct csv_row *header = tables->body.header;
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
        open_table(tables, row);
        if (!is_rule)
            give_row(tables, row);
    }
}

bool csv_tables_take(void *context, const struct csv_row *row)
{
    struct csv_tables *tables = context;
    struct csv_row placed;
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
    } else if (tables->held_count == 0 && csv_body_is_plain(&tables->body, row, &placed)) {
        give_placed(tables, row, &placed, true);
    } else if (tables->body.header && !csv_shape_is_aside(row)) {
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
    if (tables->body.header)
        open_table(tables, tables->body.header);
}

void csv_tables_reset(struct csv_tables *tables)
{
    while (tables->held_count > 0)
        free(tables->held[--tables->held_count]);
    tdestroy(tables->known_names, free);
    csv_body_begin(&tables->body, NULL);
    tables->known_names = NULL;
    tables->stopped = false;
}
