#include "proto/duration.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "proto/number.h"

#define DURATION_MAX_MS (3650 * 86400e3)

/* The largest unit comes first, and of two spellings the shorter: duration_format takes the first
 * that is exact. */
static const struct unit {
    const char *name;
    int64_t ms;
} units[] = {{"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"min", 60000}, {"s", 1000}, {"ms", 1}};

static const char *skip_spaces(const char *at, const char *end)
{
    while (at < end && *at == ' ')
        at++;
    return at;
}

/* Adds one number with its unit to `total_ms`. Returns the end of that term, or NULL if it is
 * malformed. */
static const char *scan_term(const char *at, const char *end, double *total_ms)
{
    double amount;
    at = number_scan(at, end, &amount);
    if (!at || !(amount >= 0))
        return NULL;
    struct text name = {skip_spaces(at, end), 0};
    for (at = name.data; at < end && *at >= 'a' && *at <= 'z'; at++)
        name.size++;
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (text_equal(name, text_of(units[i].name))) {
            *total_ms += amount * (double)units[i].ms;
            return skip_spaces(at, end);
        }
    }
    return NULL;
}

bool duration_parse(struct text text, int64_t *ms, struct error *error)
{
    const char *at = text.data, *end = at + text.size;
    double total_ms = 0;
    if (!text_equal(text, text_of("0"))) {
        do
            at = scan_term(at, end, &total_ms);
        while (at && at < end);
    }
    if (!at)
        return error_set(error, REASON(BAD_REQUEST),
                         "\"%s\" is not a duration with a unit, such as 50ms, 10s, 5m, 1h or 7d",
                         TEXT_EXCERPT(text));
    if (total_ms > DURATION_MAX_MS || (total_ms > 0 && total_ms < 1))
        return error_set(error, REASON(BAD_REQUEST), "\"%s\" is not from 1ms to 3650d",
                         TEXT_EXCERPT(text));
    *ms = llround(total_ms);
    return true;
}

const char *duration_format(int64_t ms, char out[DURATION_TEXT_SIZE])
{
    const struct unit *unit = units;
    while (ms % unit->ms != 0)
        unit++;
    snprintf(out, DURATION_TEXT_SIZE, "%" PRId64 "%s", ms / unit->ms, ms ? unit->name : "s");
    return out;
}
