#include "client/cli/readers/csv_cell.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>
#include <unictype.h>
#include <unistr.h>

#include "client/cli/readers/reader.h"
#include "proto/number.h"

#define NUMBER_MAX_BYTES 512
#define MINUS_SIGN 0x2212
#define RIGHT_QUOTE 0x2019

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Returns the first character, or 0 if the text is empty, and sets `rest` to what follows. `rest`
 * may point to the caller's copy of `text`. */
static ucs4_t first_of(struct text text, struct text *rest)
{
    ucs4_t c = 0;
    size_t size = text.size ? (size_t)u8_mbtouc(&c, (const uint8_t *)text.data, text.size) : 0;
    *rest = (struct text){text.data + size, text.size - size};
    return c;
}

static size_t count_digits(struct text text)
{
    size_t count = 0;
    while (count < text.size && is_digit(text.data[count]))
        count++;
    return count;
}

static bool separates_thousands(ucs4_t c, char mark)
{
    return c == (mark == '.' ? ',' : '.') || c == '\'' || c == RIGHT_QUOTE ||
           uc_is_general_category(c, UC_SPACE_SEPARATOR);
}

/* Copies the whole part of a number without its separators, and takes it off `text`. Groups have
 * three digits, or two before the last, as in India. Returns the end of the copy, or NULL. */
static char *copy_whole_part(struct text *text, char mark, char *out)
{
    ucs4_t separator = 0;
    for (;;) {
        size_t digits = count_digits(*text);
        bool may_lead = digits >= 1 && digits <= 3 && text->data[0] != '0';
        out = mempcpy(out, text->data, digits);
        *text = (struct text){text->data + digits, text->size - digits};
        struct text rest;
        ucs4_t c = first_of(*text, &rest);
        if (!separates_thousands(c, mark))
            return !separator || digits == 3 ? out : NULL;
        if (separator ? c != separator || !(digits == 3 || (digits == 2 && c == ',')) : !may_lead)
            return NULL;
        separator = c;
        *text = rest;
    }
}

/* Reads unsigned `text` with `mark` as its decimal mark. Returns NaN if it is not such a number. */
static double read_with(struct text text, char mark)
{
    char plain[NUMBER_MAX_BYTES];
    char *end = text.size <= sizeof plain ? copy_whole_part(&text, mark, plain) : NULL;
    if (!end || (text.size > 0 && text.data[0] != mark && tolower((uint8_t)text.data[0]) != 'e'))
        return NAN;
    memcpy(end, text.data, text.size);
    if (text.size > 0 && *end == mark)
        *end = '.';
    double value;
    return number_parse(plain, (size_t)(end - plain) + text.size, &value) ? value : NAN;
}

/* Whether the text is an IPv4 address. One such as 192.168.100.200 would otherwise pass for a
 * number with points between its thousands. */
static bool is_address(struct text text)
{
    for (int part = 0; part < 4; part++) {
        size_t digits = count_digits(text);
        if (digits == 0 || digits > 3 || (digits == 3 && memcmp(text.data, "255", 3) > 0))
            return false;
        text = (struct text){text.data + digits, text.size - digits};
        if (part < 3 && first_of(text, &text) != '.')
            return false;
    }
    return text.size == 0;
}

static bool is_unit_byte(char c)
{
    return isalpha((uint8_t)c) || c == '%' || c == '/' || c == '$' || (uint8_t)c >= 0x80;
}

static bool take_sign(struct text *text, double *sign)
{
    struct text rest;
    ucs4_t c = first_of(*text, &rest);
    if (c != '-' && c != '+' && c != MINUS_SIGN)
        return false;
    *sign = c == '+' ? 1 : -1;
    *text = rest;
    return true;
}

/* Takes a sign, and a currency before the digits or a unit after them, off `text`. Returns false if
 * nothing is left or the unit is too long. */
static bool take_affixes(struct text *text, double *sign, char unit[CELL_UNIT_SIZE])
{
    bool has_sign = take_sign(text, sign);
    struct text rest, affix;
    if (uc_is_general_category(first_of(*text, &rest), UC_CURRENCY_SYMBOL)) {
        affix = (struct text){text->data, text->size - rest.size};
        *text = reader_trim(rest);
        if (!has_sign)
            take_sign(text, sign);
    } else {
        size_t size = text->size;
        while (size > 0 && is_unit_byte(text->data[size - 1]))
            size--;
        affix = reader_trim((struct text){text->data + size, text->size - size});
        if (size < text->size)
            *text = reader_trim((struct text){text->data, size});
    }
    if (affix.size >= CELL_UNIT_SIZE)
        return false;
    memcpy(unit, affix.data, affix.size);
    return text->size > 0;
}

static bool read_number(struct text text, struct cell *cell)
{
    *cell = (struct cell){.kind = CELL_NUMBER};
    double sign = 1;
    if (!take_affixes(&text, &sign, cell->unit) || is_address(text))
        return false;
    cell->with_point = sign * read_with(text, '.');
    cell->with_comma = sign * read_with(text, ',');
    if (isnan(cell->with_point) || isnan(cell->with_comma))
        cell->needs = isnan(cell->with_comma) ? DECIMAL_POINT : DECIMAL_COMMA;
    else if (cell->with_point != cell->with_comma)
        cell->ambiguous = memchr(text.data, ',', text.size) ? DECIMAL_COMMA : DECIMAL_POINT;
    return !isnan(cell->with_point) || !isnan(cell->with_comma);
}

/* Most cells are bare numbers that can be read in one way, and need none of the above. */
static bool read_plain(struct text text, struct cell *cell)
{
    double value;
    if (!is_digit(text.data[text.size - 1]) || !number_parse(text.data, text.size, &value))
        return false;
    const char *point = memchr(text.data, '.', text.size);
    if (point &&
        count_digits((struct text){point + 1, (size_t)(text.data + text.size - point - 1)}) == 3)
        return false;
    *cell = (struct cell){.kind = CELL_NUMBER,
                          .with_point = value,
                          .with_comma = point ? NAN : value,
                          .needs = point ? DECIMAL_POINT : DECIMAL_UNKNOWN};
    return true;
}

bool cell_is_one_of(struct text text, const char *const *words)
{
    for (; *words && text.size > 0; words++)
        if (tolower((uint8_t) * *words) == tolower((uint8_t)*text.data) &&
            strlen(*words) == text.size && strncasecmp(*words, text.data, text.size) == 0)
            return true;
    return false;
}

/* Whether the text stands for a number that cannot be pushed: NaN, infinity, a spreadsheet's error,
 * a bound such as <0.1, or a negative number as accountants write it. */
static bool is_broken(struct text text)
{
    char first = text.data[0], last = text.data[text.size - 1];
    struct cell inner;
    if (number_parse(text.data, text.size, &(double){0}) ||
        cell_is_one_of(text, CELL_WORDS("#N/A", "#NV", "#NAME?", "ERR!")))
        return true;
    if (first == '#')
        return last == '!' || (last == '#' && text.size > 1 && !memchr(text.data, ' ', text.size));
    size_t before = first == '(' || first == '<' || first == '>',
           after = last == ')' || last == '-';
    return before + after > 0 && text.size > before + after &&
           read_number((struct text){text.data + before, text.size - before - after}, &inner);
}

/* Takes a field of a duration, and the mark after it, off `text`. Returns -1 if there is none. */
static double take_field(struct text *text, char mark)
{
    size_t digits = count_digits(*text);
    double value;
    if (digits == text->size || text->data[digits] != mark ||
        !number_parse(text->data, digits, &value))
        return -1;
    *text = (struct text){text->data + digits + 1, text->size - digits - 1};
    return value;
}

/* Reads Slurm's [[DAYS-]HOURS:]MINUTES:SECONDS. With days and two fields, Slurm writes minutes and
 * seconds but reads hours and minutes, so that form is no duration here. */
static bool read_duration(struct text text, struct cell *cell)
{
    double days = take_field(&text, '-'), hours = take_field(&text, ':'), seconds;
    double minutes = take_field(&text, ':');
    if (hours < 0 || minutes >= 60 || (days >= 0 && (minutes < 0 || hours >= 24)) ||
        count_digits(text) != 2 || (text.size > 2 && text.data[2] != '.') ||
        !number_parse(text.data, text.size, &seconds) || seconds >= 60)
        return false;
    seconds += 60 * (minutes < 0 ? hours : (fmax(days, 0) * 24 + hours) * 60 + minutes);
    *cell = (struct cell){CELL_DURATION, seconds, seconds, .unit = "s"};
    return true;
}

/* nvidia-smi and perf give the reason for a missing value in brackets, in words that vary. */
static bool is_missing(struct text text)
{
    static const char *const markers[] = {"NA",   "N/A",          "[N/A]",        "<NA>", "null",
                                          "None", "<none>",       "<unknown>",    "\\N",  "-",
                                          "--",   "\xe2\x80\x93", "\xe2\x80\x94", NULL};
    static const char *const reasons[] = {"[Not ", "[Unknown ", "[Insufficient ",
                                          "[GPU ", "<not ",     NULL};
    char last = text.data[text.size - 1];
    for (const char *const *reason = reasons; *reason && (last == ']' || last == '>'); reason++)
        if (strlen(*reason) < text.size && strncasecmp(text.data, *reason, strlen(*reason)) == 0)
            return true;
    return cell_is_one_of(text, markers);
}

struct cell cell_read(struct text text)
{
    struct cell cell;
    if (text.size == 0)
        return (struct cell){.kind = CELL_EMPTY};
    if (read_plain(text, &cell) || read_number(text, &cell) || read_duration(text, &cell))
        return cell;
    return (struct cell){.kind = is_missing(text)  ? CELL_MISSING
                                 : is_broken(text) ? CELL_BROKEN
                                                   : CELL_TEXT};
}

static const char *without_scale(const char *unit)
{
    if (text_opens_with(text_of(unit), "\xc2\xb5") || text_opens_with(text_of(unit), "\xce\xbc"))
        return unit + 2;
    return *unit && strchr("numkKMgGtTP", *unit) ? unit + 1 + (unit[1] == 'i') : unit;
}

bool cell_units_are_scales(const char *first, const char *second)
{
    const char *const *times = CELL_WORDS("ns", "us", "ms", "s", "sec", "m", "min", "h", "d");
    return strcmp(without_scale(first), without_scale(second)) == 0 ||
           strcmp(without_scale(first), second) == 0 || strcmp(first, without_scale(second)) == 0 ||
           (cell_is_one_of(text_of(first), times) && cell_is_one_of(text_of(second), times));
}
