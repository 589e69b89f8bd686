#include "client/cli/readers/csv_numbers.h"

#include <inttypes.h>
#include <math.h>

#include "proto/number.h"
#include "proto/sample.h"

static void keep_example(struct csv_example *example, struct text text, uint64_t line)
{
    if (example->line)
        return;
    example->line = line;
    text_escape(text, example->text, sizeof example->text);
}

/* Boyer and Moore's majority vote, so that one slip such as "12x" does not set the unit. */
static void vote_for_unit(struct csv_column *column, const char unit[CELL_UNIT_SIZE])
{
    column->has_unit = true;
    if (column->unit_lead == 0)
        memcpy(column->unit, unit, CELL_UNIT_SIZE);
    if (memcmp(column->unit, unit, CELL_UNIT_SIZE) == 0)
        column->unit_lead++;
    else
        column->unit_lead--;
}

/* A duration is read only where the user asked for it, since a time of day looks the same. */
static struct cell read_cell(const struct csv_column *column, struct text text)
{
    struct cell cell = cell_read(text);
    if (cell.kind == CELL_DURATION)
        cell.kind = column->wanted ? CELL_NUMBER : CELL_TEXT;
    return cell;
}

static bool is_bare_zero(const struct cell *cell)
{
    return !*cell->unit && (cell->with_point == 0 || cell->with_comma == 0);
}

void csv_numbers_survey(struct csv_column *column, struct text text, uint64_t line)
{
    struct cell cell = read_cell(column, text);
    column->broken += cell.kind == CELL_BROKEN;
    column->texts += cell.kind == CELL_TEXT;
    if (cell.kind != CELL_NUMBER)
        return;
    column->numbers++;
    if (!is_bare_zero(&cell))
        vote_for_unit(column, cell.unit);
    if (cell.needs)
        keep_example(cell.needs == DECIMAL_POINT ? &column->needs_point : &column->needs_comma,
                     text, line);
    if (cell.ambiguous)
        keep_example(cell.ambiguous == DECIMAL_POINT ? &column->ambiguous_point
                                                     : &column->ambiguous_comma,
                     text, line);
}

void csv_numbers_locate(const struct csv_column *column, uint64_t line, struct error *error)
{
    error_prefix(error, "line %" PRIu64 ", column \"%s\"", line,
                 TEXT_EXCERPT(text_of(column->label)));
}

static void explain_ambiguity(const char *number, struct error *error)
{
    bool has_comma = strchr(number, ',') != NULL;
    error_format(error, REASON(BAD_REQUEST),
                 "\"%s\" is ambiguous: give --decimal %s if its %s is a decimal mark, or "
                 "--decimal %s if it separates thousands",
                 number, has_comma ? "comma" : "point", has_comma ? "comma" : "point",
                 has_comma ? "point" : "comma");
}

/* The mark that the rest of the table suggests. */
static enum decimal usual_mark(const struct csv_columns *columns, const struct csv_dialect *dialect)
{
    bool points = false, commas = false;
    for (size_t i = 0; i < columns->count; i++) {
        if (csv_column_is_numeric(&columns->at[i])) {
            points |= columns->at[i].needs_point.line > 0;
            commas |= columns->at[i].needs_comma.line > 0;
        }
    }
    if (commas)
        return points ? DECIMAL_UNKNOWN : DECIMAL_COMMA;
    bool is_from_program = dialect->delimiter == ',' || dialect->delimiter == CSV_BLANKS;
    return points || is_from_program || dialect->single ? DECIMAL_POINT : DECIMAL_UNKNOWN;
}

/* Other columns can show that a mark is decimal, but only the column's own cells can show that it
 * separates thousands: a mistake there costs a factor of 1000 in a file of mixed origin. */
static bool settle(struct csv_column *column, enum decimal usual, struct error *error)
{
    const struct csv_example *point = &column->needs_point, *comma = &column->needs_comma;
    if (point->line && comma->line) {
        error_format(error, REASON(BAD_REQUEST),
                     "\"%s\" needs a decimal comma, but \"%s\" on line %" PRIu64 " a decimal "
                     "point: --decimal says which is right",
                     comma->text, point->text, point->line);
        csv_numbers_locate(column, comma->line, error);
        return false;
    }
    if (point->line || comma->line) {
        column->decimal = point->line ? DECIMAL_POINT : DECIMAL_COMMA;
        return true;
    }
    point = &column->ambiguous_point;
    comma = &column->ambiguous_comma;
    const struct csv_example *doubt = comma->line && usual != DECIMAL_COMMA   ? comma
                                      : point->line && usual != DECIMAL_POINT ? point
                                                                              : NULL;
    column->usual = usual;
    if (!doubt)
        return true;
    explain_ambiguity(doubt->text, error);
    csv_numbers_locate(column, doubt->line, error);
    return false;
}

bool csv_numbers_settle(struct csv_columns *columns, const struct csv_dialect *dialect,
                        struct error *error)
{
    enum decimal usual = usual_mark(columns, dialect);
    for (struct csv_column *each = columns->at + columns->settled;
         each < columns->at + columns->count; each++) {
        each->decimal = columns->options->decimal;
        if (each->role == COLUMN_VALUES && !each->decimal && !settle(each, usual, error))
            return false;
    }
    return true;
}

static bool has_other_unit(const struct csv_column *column, const struct cell *cell)
{
    return memcmp(cell->unit, column->unit, CELL_UNIT_SIZE) != 0 && !is_bare_zero(cell);
}

static void explain_unit(const struct csv_column *column, struct text text, const char *advice,
                         struct error *error)
{
    error_format(error, REASON(BAD_REQUEST), "\"%s\" is unlike the other numbers, which %s%s%s",
                 TEXT_EXCERPT(text), *column->unit ? "are in " : "have no unit",
                 TEXT_EXCERPT(text_of(column->unit)), advice);
}

static bool check_number(const struct csv_column *column, struct text text, const struct cell *cell,
                         double value, struct error *error)
{
    if (isnan(value))
        return error_set(error, REASON(BAD_REQUEST),
                         "\"%s\" is not a number with a decimal %s; see --decimal",
                         TEXT_EXCERPT(text), column->decimal == DECIMAL_COMMA ? "comma" : "point");
    if (has_other_unit(column, cell)) {
        explain_unit(column, text, "", error);
        return false;
    }
    return value_is_valid(value) ||
           error_set(error, REASON(VALUE_TOO_LARGE), "%s is past the limit of 1e100 on a value",
                     TEXT_EXCERPT(text));
}

enum csv_reading csv_numbers_read(struct csv_column *column, struct text text, double *value,
                                  struct error *error)
{
    struct cell cell = read_cell(column, text);
    if (cell.kind == CELL_EMPTY || cell.kind == CELL_MISSING)
        return cell.kind == CELL_EMPTY ? READING_EMPTY : READING_MISSING;
    if (cell.kind != CELL_NUMBER) {
        bool is_float = number_parse(text.data, text.size, &(double){0});
        error_format(error, is_float ? REASON(NOT_FINITE) : REASON(BAD_REQUEST),
                     "\"%s\" is not a %s", TEXT_EXCERPT(text),
                     is_float ? "finite number"
                     : cell.kind == CELL_BROKEN &&
                             (text.data[0] == '(' || text.data[text.size - 1] == '-')
                         ? "number: a negative one has its minus sign in front"
                         : "number");
        return READING_INVALID;
    }
    if (!column->has_unit)
        csv_numbers_survey(column, text, 0);
    if (has_other_unit(column, &cell) && cell_units_are_scales(cell.unit, column->unit)) {
        explain_unit(column, text,
                     ". Units are not converted: have the column written in one unit, as sacct "
                     "--units=K does",
                     error);
        return READING_AMBIGUOUS;
    }
    if (!column->decimal && cell.ambiguous && cell.ambiguous != column->usual) {
        explain_ambiguity(TEXT_EXCERPT(text), error);
        return READING_AMBIGUOUS;
    }
    if (!column->decimal)
        column->decimal = cell.ambiguous ? cell.ambiguous : cell.needs;
    *value = column->decimal == DECIMAL_COMMA ? cell.with_comma : cell.with_point;
    return check_number(column, text, &cell, *value, error) ? READING_VALUE : READING_INVALID;
}
