/* The opening is cut at each likely delimiter in turn. The delimiter that wins is the one under
 * which the most rows have a number and fit the header. */
#include "client/cli/readers/csv_dialect.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "client/cli/readers/csv_opening.h"
#include "client/cli/readers/reader.h"

/* On a tie the earlier delimiter wins: commas and blanks are the most likely to stand inside a
 * cell. */
#define DELIMITERS "\t;|, "

/* Returns the delimiter that a first line such as Excel's "sep=;" declares, or 0. */
static char declared_delimiter(struct text head)
{
    size_t quote = head.size > 0 && head.data[0] == '"';
    bool declares =
        head.size > quote + 4 && strncasecmp(head.data + quote, "sep=", 4) == 0 &&
        (ispunct((uint8_t)head.data[quote + 4]) || isblank((uint8_t)head.data[quote + 4]));
    return declares ? head.data[quote + 4] : (char)0;
}

static bool check_format(struct text head, struct error *error)
{
    if (text_opens_with(head, "\xff\xfe") || text_opens_with(head, "\xfe\xff"))
        return error_set(error, REASON(BAD_REQUEST),
                         "line 1: the text is UTF-16: save it as UTF-8, or pipe it through "
                         "iconv -f UTF-16 -t UTF-8");
    const size_t opening = 512;
    if (memchr(head.data, '\0', head.size < opening ? head.size : opening))
        return error_set(error, REASON(BAD_REQUEST),
                         "line 1: it has NUL bytes, like a workbook, an archive or UTF-16: save "
                         "it as CSV in UTF-8");
    const char *second = memchr(head.data, '\n', head.size), *end = head.data + head.size;
    return reader_check_not_prometheus(head, error) &&
           (!second || reader_check_not_prometheus(
                           (struct text){second + 1, (size_t)(end - second - 1)}, error));
}

static bool fits_names(const struct csv_opening *opening)
{
    return opening->has_names && opening->fitting_rows > 0;
}

static size_t score(const struct csv_opening *opening)
{
    return (opening->width > 1 ? opening->fitting_rows * CSV_OPENING_ROWS : 0) +
           opening->divided_rows;
}

static bool is_better(const struct csv_opening *opening, const struct csv_opening *best)
{
    if (opening->delimiter != CSV_BLANKS)
        return score(opening) > score(best);
    if (opening->width < 2 || fits_names(opening) != fits_names(best))
        return opening->width > 1 && fits_names(opening);
    if (opening->has_names && !best->has_names && best->fitting_rows == 0)
        return true;
    if (best->width < 2 && opening->is_padded && opening->fitting_rows > 0)
        return opening->fitting_rows >= best->fitting_rows;
    /* A header that a mark divides is seldom meant to be divided at its blanks. */
    size_t handicap = best->width > 1 && best->header_line == opening->header_line ? 2 : 1;
    return opening->fitting_rows > handicap * best->fitting_rows;
}

/* "1 234" is two columns, or a number with a blank between its thousands. */
static bool check_one_column(const struct csv_opening *best, const struct csv_opening *words,
                             struct error *error)
{
    return best->width > 1 || !words->has_two_numbers || fits_names(best) ||
           words->fitting_rows < best->fitting_rows ||
           error_set(error, REASON(BAD_REQUEST),
                     "line %" PRIu64 ": the blanks could separate columns or thousands: give "
                     "--delimiter ' ' for columns, or --delimiter tab for one number a line",
                     best->first_line);
}

static bool check_header(const struct csv_opening *best, const struct csv_options *options,
                         struct error *error)
{
    if (options->header_line && !best->header_line)
        return error_set(error, REASON(BAD_REQUEST),
                         "line %" PRIu64 ", which --header-line names, is empty, has a quote out "
                         "of place, or is past the end or the first 256 KiB",
                         options->header_line);
    if (best->rival_line)
        return error_set(error, REASON(BAD_REQUEST),
                         "line %" PRIu64 " and line %" PRIu64 " could each be the header: say "
                         "which with --header-line, or name a --column",
                         best->header_line, best->rival_line);
    if (best->misfit_line && !best->header_line)
        return error_set(error, REASON(BAD_REQUEST),
                         "the words of line %" PRIu64 " do not line up with line %" PRIu64 ": put "
                         "quotes around a header of several words, or give --header-line 0 if "
                         "there is none",
                         best->misfit_line, best->first_line);
    if (best->first_line && !best->header_line)
        return error_set(error, REASON(BAD_REQUEST),
                         "line %" PRIu64 " has a number, and no header above it fits. If it is "
                         "the header, give --header-line %" PRIu64 "; if there is none, "
                         "--header-line 0%s",
                         best->first_line, best->first_line,
                         best->width == 1 ? ", or --format text for one series" : "");
    return true;
}

bool csv_dialect_find(struct csv_dialect *dialect, struct text head, bool at_end,
                      const struct csv_options *options, struct error *error)
{
    *dialect = (struct csv_dialect){.has_header = csv_options_expect_header(options)};
    if (!check_format(head, error))
        return false;
    char declared = declared_delimiter(head);
    const char given[] = {options->delimiter ? options->delimiter : declared, '\0'};
    uint64_t skipped_lines = options->header_line ? options->header_line - 1 : declared != 0;
    struct csv_opening best = {0}, opening = {0};
    for (const char *each = *given ? given : DELIMITERS; *each; each++) {
        if (!*given && *each == ',' && options->decimal == DECIMAL_COMMA && !dialect->has_header)
            continue; /* no header shows that 1,5 is one cell */
        if (!csv_opening_read(&opening, head, at_end, *each, skipped_lines, options))
            return error_set(error, REASON(FAILED), "out of memory");
        if (!best.delimiter || is_better(&opening, &best))
            best = opening;
    }
    dialect->delimiter = best.delimiter;
    dialect->single = best.width < 2 && !*given;
    dialect->has_rows = best.fitting_rows > 0;
    dialect->ends_in_values = best.ends_in_values;
    dialect->first_line = best.header_line;
    return check_header(&best, options, error) && check_one_column(&best, &opening, error);
}
