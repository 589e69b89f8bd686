#include "daemon/statsd/parser/joined.h"

#include <ctype.h>

#include "proto/number.h"

static const char *find(const char *at, const char *end, char byte)
{
    return at ? memchr(at, byte, (size_t)(end - at)) : NULL;
}

/* Returns the place after `word` if the text starts with it, or else NULL. */
static const char *skip(const char *at, const char *end, const char *word)
{
    size_t size = strlen(word);
    return (size_t)(end - at) >= size && memcmp(at, word, size) == 0 ? at + size : NULL;
}

/* Where the type of the first message ends, or NULL. */
static const char *skip_message(const char *at, const char *end)
{
    static const char *const types[] = {"|c", "|g", "|ms", "|s"};
    const char *colon = find(at, end, ':'), *bar = find(colon, end, '|');
    for (size_t i = 0; bar && i < LENGTH(types); i++)
        if (skip(bar, end, types[i]))
            return bar + strlen(types[i]);
    return NULL;
}

static bool is_event_or_check(const char *at, const char *end)
{
    size_t size = (size_t)(find(at, end, ':') - at);
    return memmem(at, size, "_e{", 3) || memmem(at, size, "_sc|", 4);
}

/* The colon of a leading NAME:VALUE|, or NULL. A field that lacks its bar is no name, and neither
 * is what follows a separator that someone took for a line end. */
static const char *skip_name(const char *at, const char *end)
{
    const char *bar = find(at, end, '|');
    return bar && !strchr("#@:,; \t\r", *at) ? find(at, bar, ':') : NULL;
}

/* For a rate such as 0.05, returns the place after its first digit that is not 0. Returns NULL for
 * a rate of any other form. */
static const char *skip_short_rate(const char *at, const char *end)
{
    at = skip(at, end, "0.");
    while (at && at < end && *at == '0')
        at++;
    return at && at < end && isdigit((uint8_t)*at) ? at + 1 : NULL;
}

bool statsd_cut_joined(struct text *rest, struct text *first)
{
    const char *start = rest->data, *end = start + size_min(rest->size, LINE_MAX_BYTES);
    const char *type_end = skip_message(start, end);
    if (!type_end)
        return false;
    const char *rate = skip(type_end, end, "|@"), *first_end = type_end, *next = type_end;
    const char *colon = skip_name(rate ? rate : type_end, end);
    if (!colon || is_event_or_check(start, end))
        return false;
    if (rate) {
        const char *rate_end = number_scan(rate, colon, &(double){0});
        if (!rate_end || !skip_name(rate_end, end))
            return false;
        if (rate_end == skip_short_rate(rate, colon))
            first_end = next = rate_end;
        else
            first_end = colon;
    }
    *first = (struct text){start, (size_t)(first_end - start)};
    *rest = (struct text){next, rest->size - (size_t)(next - start)};
    return true;
}
