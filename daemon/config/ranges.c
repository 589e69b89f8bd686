#include "daemon/config/ranges.h"

#include <stdio.h>

#define DIGITS "0123456789"
#define MAX_DIGITS 9

struct range {
    unsigned long first, last;
    int width; /* as the first number is written, so that its leading zeros are kept */
};

struct expansion {
    config_names *names;
    size_t *total;
    char name[CONFIG_NAME_MAX_BYTES + 1];
};

/* Moves past a number, and returns how many digits it has, or 0 if there is none. */
static int take_number(const char **at, unsigned long *number)
{
    size_t digits = strspn(*at, DIGITS);
    *number = strtoul(*at, NULL, 10);
    *at += digits;
    return digits <= MAX_DIGITS ? (int)digits : 0;
}

/* Moves past N or N-M, to the comma or the bracket that follows. */
static bool take_range(const char **at, struct range *range, struct error *error)
{
    int last_width = range->width = take_number(at, &range->first);
    range->last = range->first;
    bool is_padded = false;
    if (**at == '-') {
        is_padded = *++*at == '0';
        last_width = take_number(at, &range->last);
    }
    if (range->width == 0 || last_width == 0 || (**at != ',' && **at != ']'))
        return error_set(error, REASON(BAD_REQUEST),
                         "write a range as in [01-16] or [1-4,7], with no spaces and with numbers "
                         "of up to %d digits",
                         MAX_DIGITS);
    if (range->last < range->first)
        return error_set(error, REASON(BAD_REQUEST), "the range from %lu to %lu runs backwards",
                         range->first, range->last);
    return !is_padded || last_width == range->width ||
           error_set(error, REASON(BAD_REQUEST),
                     "with leading zeros, give both ends of a range the same number of digits");
}

/* Expands `rest`, after the `size` bytes that the name has so far. */
/* NOLINTNEXTLINE(misc-no-recursion): a level for each range, each of which lengthens the name */
static bool expand(struct expansion *expansion, size_t size, const char *rest, struct error *error)
{
    size_t plain = strcspn(rest, "[");
    if (size + plain + (rest[plain] ? MAX_DIGITS : 0) > CONFIG_NAME_MAX_BYTES)
        return error_set(error, REASON(BAD_REQUEST), "a name may have at most %d bytes",
                         CONFIG_NAME_MAX_BYTES);
    *(char *)mempcpy(expansion->name + size, rest, plain) = '\0';
    size += plain;
    if (!rest[plain]) {
        vec_push(expansion->names, must_copy_string(expansion->name));
        return ++*expansion->total <= RANGES_MAX_HOSTS ||
               error_set(error, REASON(BAD_REQUEST),
                         "the ranges of a hostfile may stand for at most %d hosts",
                         RANGES_MAX_HOSTS);
    }
    const char *at = rest + plain, *end = strchr(at, ']');
    if (!end)
        return error_set(error, REASON(BAD_REQUEST),
                         "a [ is not closed; a range has no spaces in it");
    while (at++ < end) {
        struct range range;
        if (!take_range(&at, &range, error))
            return false;
        for (unsigned long number = range.first; number <= range.last; number++) {
            int digits =
                snprintf(expansion->name + size, MAX_DIGITS + 1, "%0*lu", range.width, number);
            if (!expand(expansion, size + (size_t)digits, end + 1, error))
                return false;
        }
    }
    return true;
}

bool ranges_expand(const char *pattern, config_names *names, size_t *total, struct error *error)
{
    if (!strchr(pattern, '[')) {
        vec_push(names, must_copy_string(pattern));
        return true;
    }
    return expand(&(struct expansion){.names = names, .total = total}, 0, pattern, error) ||
           error_wrap(error, "\"%s\"", TEXT_EXCERPT(text_of(pattern)));
}

char *ranges_cut_pattern(char **list)
{
    char *pattern = *list, *at = pattern;
    while (*(at += strcspn(at, ",[")) == '[')
        at = strchrnul(at, ']');
    *list = *at ? at + 1 : NULL;
    *at = '\0';
    return pattern;
}
