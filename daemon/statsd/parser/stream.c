#include "daemon/statsd/parser/stream.h"

#include "daemon/statsd/parser/joined.h"

#define GAUGE_PAIR_MAX_BYTES (16u << 10)

_Static_assert(STATSD_PADDING <= LINE_PADDING, "a scanner reads past the lines");

/* Where the lines from `at` must stop so that "g:0|g" stays with a last "g:-5|g" that has no
 * newline yet: the two are one sample only if they are fed together. */
static const char *before_gauge_pair(const char *at, struct text last)
{
    const char *bar = memmem(last.data, last.size, "|g", 2), *end = last.data + last.size;
    const char *colon = bar ? memrchr(last.data, ':', (size_t)(bar - last.data)) : NULL;
    if (last.data == at || !colon || colon[1] != '-')
        return last.data;
    const char *newline = memrchr(at, '\n', (size_t)(last.data - 1 - at));
    const char *zero = newline ? newline + 1 : at;
    size_t size = (size_t)(colon + 1 - last.data);
    bool is_pair = (size_t)(end - zero) <= GAUGE_PAIR_MAX_BYTES &&
                   memcmp(zero, last.data, size) == 0 && zero[size] == '0';
    return is_pair ? zero : last.data;
}

static void move_cut(struct text *lines, struct text *rest)
{
    const char *last = rest->data, *end = last + rest->size;
    for (struct text message; statsd_cut_joined(rest, &message);)
        lines->size = (size_t)(message.data + message.size - lines->data);
    if (rest->data == last) {
        const char *cut = before_gauge_pair(lines->data, *rest);
        lines->size = (size_t)(cut - lines->data);
        *rest = (struct text){cut, (size_t)(end - cut)};
    }
}

static bool feed(void *statsd, struct text lines)
{
    return statsd_feed(statsd, lines).refused > 0;
}

static void refuse(void *statsd, struct text line, const struct error *error)
{
    statsd_refuse(statsd, line, error);
}

const struct line_hooks statsd_line_hooks = {feed, refuse, move_cut};
