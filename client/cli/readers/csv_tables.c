#include "client/cli/readers/csv_tables.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/readers/csv_shape.h"

static void give(struct csv_tables *tables, struct csv_event event)
{
    tables->stopped = tables->stopped || !tables->take(tables->context, &event);
}

static void refuse(struct csv_tables *tables, const struct csv_row *row, struct error *error,
                   bool is_fatal)
{
    if (row->last_line > row->line)
        error_prefix(error, "line %" PRIu64 " to %" PRIu64, row->line, row->last_line);
    else
        error_prefix(error, "line %" PRIu64, row->line);
    give(tables, (struct csv_event){is_fatal ? EVENT_FATAL : EVENT_BAD_ROW, row, error});
    tables->stopped |= is_fatal;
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

/* Takes ownership of `header`. */
static void begin_table(struct csv_tables *tables, struct csv_row *header)
{
    csv_body_begin(&tables->body, header);
    if (tables->dialect->has_header)
        csv_claims_learn(&tables->claims, header);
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
    enum csv_event_kind kind = csv_body_judge(&tables->body, row, placed, fits, &error);
    if (kind == EVENT_BAD_ROW)
        refuse(tables, row, &error, false);
    else
        give(tables, (struct csv_event){kind, placed, NULL});
}

static void give_row(struct csv_tables *tables, const struct csv_row *row)
{
    struct csv_row placed;
    open_table(tables, row);
    bool fits = csv_layout_place(&tables->body.layout, row, &placed);
    give_placed(tables, row, &placed, fits);
}

static struct csv_row *pop_held(struct csv_tables *tables)
{
    struct csv_row *first = tables->held[0];
    tables->held_count--;
    for (size_t i = 0; i < tables->held_count; i++)
        tables->held[i] = tables->held[i + 1];
    return first;
}

/* Passes on the first `count` held lines, which turned out not to be headers. If they stand above a
 * header, those that do not fit the current table are that header's titles. */
static void release(struct csv_tables *tables, size_t count, bool above_header)
{
    for (; count > 0; count--) {
        struct csv_row *line = pop_held(tables);
        bool is_title = above_header && !csv_body_fits(&tables->body, line, &tables->claims.trial);
        if (!line->is_comment && !is_title)
            give_row(tables, line);
        else if (!line->is_comment &&
                 !line->spans) /* aligned titles recur with each report of a tool */
            give(tables, (struct csv_event){EVENT_TEXT, line, NULL});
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
    /* A gap above a title counts as a gap above its header too. */
    copy->after_gap |= tables->held_count > 0 && tables->held[tables->held_count - 1]->after_gap;
    tables->held[tables->held_count++] = copy;
}

/* Settles the held lines by the row below them. Of equal claims, the last line's wins. */
static void settle_held(struct csv_tables *tables, const struct csv_row *below)
{
    const struct csv_options *options = tables->body.options;
    enum csv_claim best = CLAIM_NONE;
    size_t header = 0;
    for (size_t i = 0; i < tables->held_count; i++) {
        enum csv_claim claim =
            csv_claims_weigh(&tables->claims, &tables->body, tables->held[i], below);
        if (claim >= best) {
            best = claim;
            header = i;
        }
    }
    if (best > (options->tables == TABLES_SEVERAL ? CLAIM_NONE : CLAIM_DOUBTFUL)) {
        release(tables, header, true);
        begin_table(tables, pop_held(tables));
    } else if (best == CLAIM_DOUBTFUL && !options->skip_invalid) {
        struct error error;
        error_format(&error, REASON(BAD_REQUEST),
                     "the line could be a new header or %s: give --tables several or --tables one",
                     tables->held[header]->is_comment ? "a comment" : "a bad row");
        refuse(tables, tables->held[header], &error, true);
    }
    release(tables, tables->held_count, false);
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
    if ((is_rule && !(row->spans && row->count > 1 && !row->is_comment)) ||
        csv_body_names_labels(&tables->body, row))
        return;
    if (has_header && csv_claims_is_sure(&tables->claims, &tables->body, row)) {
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
    /* A last line with a known name may be a header whose rows never came. */
    size_t count = tables->held_count;
    release(tables, count,
            count > 0 && csv_claims_count_known(&tables->claims, tables->held[count - 1]) > 0);
    if (tables->body.header)
        open_table(tables, tables->body.header);
}

void csv_tables_reset(struct csv_tables *tables)
{
    while (tables->held_count > 0)
        free(tables->held[--tables->held_count]);
    csv_claims_forget(&tables->claims);
    csv_body_begin(&tables->body, NULL);
    tables->stopped = false;
}
