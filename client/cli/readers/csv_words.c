#include "client/cli/readers/csv_words.h"

#include <ctype.h>
#include <uniwidth.h>

#include "client/cli/readers/reader.h"

#define TAB_STOP 8
#define NO_BREAK_SPACE "\xc2\xa0"

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static bool ends_word(const char *at, const char *end)
{
    return at == end || is_blank(*at);
}

/* Returns the position just past the quote that closes the quote at `at`. Returns NULL if there is
 * none, or if it does not end a word. */
static const char *end_of_quoted(const char *at, const char *end)
{
    for (at++; (at = memchr(at, '"', (size_t)(end - at))); at += 2)
        if (at + 1 == end || at[1] != '"')
            return ends_word(at + 1, end) ? at + 1 : NULL;
    return NULL;
}

/* Returns the position just past a marker in brackets, such as <not counted>, or NULL. */
static const char *end_of_marker(const char *at, const char *end)
{
    char closing = *at == '<' ? '>' : ']';
    for (at++; at < end && (isalpha((uint8_t)*at) || (*at == ' ' && at[-1] != ' '));)
        at++;
    return at < end && *at == closing && ends_word(at + 1, end) ? at + 1 : NULL;
}

/* Takes the quotes off a word, in place. */
static struct text unquote(char *word, size_t size)
{
    size_t length = 0;
    for (size_t i = 1; i + 1 < size; i += word[i] == '"' ? 2 : 1)
        word[length++] = word[i + (word[i] == '"')];
    memset(word + length, ' ', size - length);
    return (struct text){word, length};
}

/* Takes the word at `*at` off the line. Its width is in the columns of a terminal. */
static struct text take_word(char **at, const char *end, uint32_t *width)
{
    char *begin = *at;
    const char *quoted = *begin == '"' ? end_of_quoted(begin, end) : NULL;
    const char *stop = *begin == '<' || *begin == '[' ? end_of_marker(begin, end) : quoted;
    if (!stop)
        for (stop = begin; !ends_word(stop, end);)
            stop++;
    size_t size = (size_t)(stop - begin);
    bool is_ascii = true;
    for (size_t i = 0; i < size; i++)
        is_ascii &= begin[i] > ' ' && begin[i] <= '~';
    *at += size;
    *width = is_ascii ? (uint32_t)size : (uint32_t)u8_width((uint8_t *)begin, size, "UTF-8");
    struct text word = quoted ? unquote(begin, size) : (struct text){begin, size};
    return is_ascii && !quoted ? word : reader_trim(word);
}

/* Text from a web page is aligned with no-break spaces. Between digits, one separates thousands. */
static char *copy_with_plain_spaces(struct text line, char *out)
{
    for (size_t i = 0; i < line.size; i++) {
        bool is_space =
            line.data[i] == *NO_BREAK_SPACE &&
            text_opens_with((struct text){line.data + i, line.size - i}, NO_BREAK_SPACE) &&
            !(i > 0 && isdigit((uint8_t)line.data[i - 1]) && i + 2 < line.size &&
              isdigit((uint8_t)line.data[i + 2]));
        *out++ = is_space ? (char)' ' : line.data[i];
        i += is_space;
    }
    return out;
}

bool csv_words_split(struct text line, struct csv_rows *rows)
{
    struct csv_row *row = &rows->row;
    char *at = rows->bytes, *end = copy_with_plain_spaces(line, at);
    uint32_t column = 0, width;
    bool has_number = false;
    row->spans = rows->spans;
    row->is_prose = true;
    while (at < end) {
        bool is_mark = *at == '#' && row->count == 0;
        if (is_blank(*at) || is_mark) {
            row->is_comment |= is_mark;
            column += *at++ == '\t' ? TAB_STOP - column % TAB_STOP : 1;
            continue;
        }
        if (*at == '#' && has_number && ends_word(at + 1, end))
            break;
        bool is_quoted = *at == '"';
        struct text word = take_word(&at, end, &width);
        struct csv_span span = {column, column + width};
        column = span.end;
        if (word.size == 0 && !is_quoted) /* it was only Unicode's blanks */
            continue;
        if (row->count == CSV_MAX_COLUMNS)
            return false;
        has_number |=
            word.size > 0 && isdigit((uint8_t)word.data[word.size > 1 && *word.data == '-']);
        row->is_prose &= row->count == 0 || span.begin == rows->spans[row->count - 1].end + 1;
        rows->spans[row->count] = span;
        rows->cells[row->count++] = word;
        if (word.size > 0)
            row->extent = row->count;
    }
    return true;
}
