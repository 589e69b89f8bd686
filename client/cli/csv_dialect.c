/* The opening is cut at each likely delimiter in turn. The one wins under which the most rows have
 * a number and are as wide as the header. */
#include "client/cli/csv_dialect.h"

#include <ctype.h>
#include <inttypes.h>
#include <unicase.h>

#include "client/cli/reader.h"

#define SAMPLE_ROWS 256
/* On a tie the earlier wins: a comma is the most likely to stand inside a cell. */
#define DELIMITERS "\t;|,"

struct shape {
    uint64_t line;
    size_t count, extent, filled;
    bool has_value;  /* a number, or a word in the place of one */
    bool has_digits; /* a cell opens with one, as dates and times do */
    bool is_wanted;  /* it has the headers that the user named */
    bool is_comment, after_gap;
};

struct trial {
    const struct csv_options *options;
    uint64_t skipped_lines, last_line;
    size_t count;
    struct shape shapes[SAMPLE_ROWS];
};

struct verdict {
    char delimiter;
    struct shape header; /* its line is 0 if none was found */
    uint64_t rival_line; /* another that could be the header */
    uint64_t first_line;
    size_t score;
    bool has_values;
};

char *csv_header_tidy(struct text header, char *out, size_t out_size)
{
    if (header.size > 2 && memcmp(header.data, "# ", 2) == 0)
        header = reader_trim((struct text){header.data + 2, header.size - 2});
    size_t size = 0;
    for (size_t i = 0; i < header.size && size + 1 < out_size; i++) {
        if (!isspace((uint8_t)header.data[i]))
            out[size++] = header.data[i];
        else if (size > 0 && out[size - 1] != ' ')
            out[size++] = ' ';
    }
    out[size] = '\0';
    return out;
}

static bool is_alike(struct text a, struct text b)
{
    int order;
    return u8_casecmp((const uint8_t *)a.data, a.size, (const uint8_t *)b.data, b.size, NULL,
                      UNINORM_NFKD, &order) == 0 &&
           order == 0;
}

bool csv_header_matches(struct text header, const char *wanted)
{
    char tidy[NAME_MAX_BYTES + 1];
    header = text_of(csv_header_tidy(header, tidy, sizeof tidy));
    struct text bare = reader_trim((struct text){tidy, strcspn(tidy, "[(")});
    struct text word = reader_trim(text_of(wanted));
    return word.size > 0 && (is_alike(header, word) || is_alike(bare, word));
}

/* A number may be a column's place, which says nothing of where the header is. */
static bool has_all(const struct csv_row *row, struct string_list wanted)
{
    for (size_t i = 0; i < wanted.count; i++) {
        bool found = false;
        for (size_t k = 0; k < row->extent && !found && !isdigit((uint8_t)*wanted.items[i]); k++)
            found = csv_header_matches(row->cells[k], wanted.items[i]);
        if (!found)
            return false;
    }
    return true;
}

static bool note_shape(void *context, const struct csv_row *row)
{
    struct trial *trial = context;
    const struct csv_options *options = trial->options;
    if (row->line <= trial->skipped_lines || row->fault)
        return true;
    struct shape shape = {.line = row->line,
                          .count = row->count,
                          .extent = row->extent,
                          .is_comment = row->cells[0].size > 0 && row->cells[0].data[0] == '#',
                          .after_gap = row->line > trial->last_line + 1};
    for (size_t i = 0; i < row->extent; i++) {
        struct cell cell = cell_read(row->cells[i]);
        shape.filled += cell.kind != CELL_EMPTY;
        shape.has_value |= cell.kind != CELL_EMPTY && cell.kind != CELL_TEXT;
        shape.has_digits |= cell.kind != CELL_EMPTY && isdigit((uint8_t)row->cells[i].data[0]);
    }
    shape.is_wanted = options->columns.count > 0 && has_all(row, options->columns) &&
                      has_all(row, options->tag_columns);
    trial->last_line = row->last_line;
    trial->shapes[trial->count++] = shape;
    return trial->count < SAMPLE_ROWS;
}

/* The fullest row of words that has values below it. Above it may be titles, and narrower rows of
 * settings. Two rows alike could be a title and a header, or a header and units or a bad row. */
static void guess_header(const struct trial *trial, struct verdict *verdict)
{
    size_t end = trial->count, fullest_values = 0;
    while (end > 0 && !trial->shapes[end - 1].has_value)
        end--;
    struct shape *header = &verdict->header;
    bool values_since = false;
    for (size_t i = 0; i < (end ? end : trial->count); i++) {
        const struct shape *row = &trial->shapes[i];
        if (row->has_value || (row->has_digits && header->line && row->filled <= header->filled)) {
            values_since = true;
            fullest_values = row->filled > fullest_values ? row->filled : fullest_values;
            continue;
        }
        bool is_tie = row->filled == header->filled && !values_since && end > 0;
        bool is_fuller =
            row->filled > header->filled && row->filled + row->after_gap > fullest_values;
        bool ends_title = row->after_gap || (header->is_comment && !row->is_comment);
        if (is_fuller || (is_tie && ends_title && !row->is_comment)) {
            *header = *row;
            verdict->rival_line = 0;
            values_since = false;
        } else if (is_tie && !verdict->rival_line && (header->is_comment || !row->is_comment)) {
            verdict->rival_line = row->line;
        }
    }
}

static void find_header(const struct trial *trial, struct verdict *verdict)
{
    const struct csv_options *options = trial->options;
    if (options->has_header_line) {
        if (options->header_line == 0 || trial->shapes[0].line == options->header_line)
            verdict->header = trial->shapes[0];
        return;
    }
    guess_header(trial, verdict);
    /* The user's names settle it. Of several rows that have them, the fullest is no title. */
    struct shape named = {0};
    for (size_t i = 0; i < trial->count; i++)
        if (trial->shapes[i].is_wanted && trial->shapes[i].filled > named.filled)
            named = trial->shapes[i];
    if (named.line) {
        verdict->header = named;
        verdict->rival_line = 0;
    }
}

static struct verdict judge(const struct trial *trial, char delimiter)
{
    struct verdict verdict = {.delimiter = delimiter};
    if (trial->count == 0)
        return verdict;
    verdict.first_line = trial->shapes[0].line;
    find_header(trial, &verdict);
    const struct shape *header = verdict.header.line ? &verdict.header : &trial->shapes[0];
    for (size_t i = 0; i < trial->count; i++) {
        const struct shape *row = &trial->shapes[i];
        verdict.has_values |= row->has_value && row->line > header->line;
        if (header->count < 2 || row->count < 2 || row->line < header->line)
            continue;
        bool fits = row->count >= header->extent && row->extent <= header->extent;
        if (row->line > header->line)
            verdict.score += fits && row->has_value ? SAMPLE_ROWS : 1;
        else
            verdict.score += i + 1 == trial->count;
    }
    return verdict;
}

/* Excel's first line "sep=;". */
static char declared_delimiter(struct text head)
{
    size_t quote = head.size > 0 && head.data[0] == '"';
    bool declares =
        head.size > quote + 4 && strncasecmp(head.data + quote, "sep=", 4) == 0 &&
        (ispunct((uint8_t)head.data[quote + 4]) || isblank((uint8_t)head.data[quote + 4]));
    return declares ? head.data[quote + 4] : (char)0;
}

static bool check_encoding(struct text head, struct error *error)
{
    if (head.size >= 2 && (!memcmp(head.data, "\xff\xfe", 2) || !memcmp(head.data, "\xfe\xff", 2)))
        return error_set(error, REASON(BAD_REQUEST),
                         "line 1: the text is UTF-16: save it as UTF-8, or pipe it through "
                         "iconv -f UTF-16 -t UTF-8");
    const size_t opening = 512;
    if (memchr(head.data, '\0', head.size < opening ? head.size : opening))
        return error_set(error, REASON(BAD_REQUEST),
                         "line 1: it has NUL bytes, like a workbook, an archive or UTF-16: save "
                         "it as CSV in UTF-8");
    return true;
}

static bool check_header(const struct verdict *best, const struct csv_options *options,
                         struct error *error)
{
    if (options->header_line && !best->header.line)
        return error_set(error, REASON(BAD_REQUEST),
                         "line %" PRIu64 ", which --header-line names, is empty, has a quote out "
                         "of place, or is past the end or the first 256 KiB",
                         options->header_line);
    if (best->rival_line)
        return error_set(error, REASON(BAD_REQUEST),
                         "line %" PRIu64 " and line %" PRIu64 " could each be the header: say "
                         "which with --header-line, or name a --column",
                         best->header.line, best->rival_line);
    if (best->first_line && !best->header.line)
        return error_set(error, REASON(BAD_REQUEST),
                         "line %" PRIu64 " has a number, so it does not look like a header. If it "
                         "is one, give --header-line %" PRIu64 "; if there is none, "
                         "--header-line 0, or --format text for one series",
                         best->first_line, best->first_line);
    return true;
}

bool csv_dialect_find(struct csv_dialect *dialect, struct text head, bool at_end,
                      const struct csv_options *options, struct csv_rows *rows, struct error *error)
{
    *dialect = (struct csv_dialect){0};
    if (!check_encoding(head, error))
        return false;
    char declared = declared_delimiter(head);
    const char given[] = {options->delimiter ? options->delimiter : declared, '\0'};
    struct verdict best = {0};
    for (const char *each = *given ? given : DELIMITERS; *each; each++) {
        if (!*given && *each == ',' && options->decimal == DECIMAL_COMMA &&
            options->has_header_line && !options->header_line)
            continue; /* no header shows that 1,5 is one cell */
        struct trial trial = {.options = options,
                              .skipped_lines =
                                  options->header_line ? options->header_line - 1 : declared != 0};
        csv_rows_begin(rows, *each, note_shape, &trial);
        csv_rows_feed(rows, head, at_end);
        struct verdict verdict = judge(&trial, *each);
        if (!best.delimiter || verdict.score > best.score)
            best = verdict;
    }
    *dialect = (struct csv_dialect){.delimiter = best.delimiter,
                                    .single = best.header.count < 2 && !*given,
                                    .has_header = !options->has_header_line || options->header_line,
                                    .has_values = best.has_values,
                                    .first_line = best.header.line};
    return check_header(&best, options, error);
}
