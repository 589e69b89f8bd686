#include "daemon/series/tiers.h"

#include <ctype.h>
#include <strings.h>

#include "proto/duration.h"

#define BLANKS " \t\n\v\f\r"

struct tiers tiers_of_lists(const uint32_t *buckets, const int64_t *widths_ms, size_t count)
{
    struct tiers tiers = {0};
    for (; tiers.count < count; tiers.count++) {
        tiers.buckets[tiers.count] = buckets[tiers.count];
        tiers.width_ms[tiers.count] = widths_ms[tiers.count];
    }
    return tiers;
}

static bool parse_tier(struct text text, uint32_t *buckets, int64_t *width_ms, struct error *error)
{
    const char *at = text.data, *end = at + text.size;
    for (*buckets = 0; at < end && isdigit((unsigned char)*at); at++)
        if (*buckets <= TIERS_MAX_BUCKETS)
            *buckets = *buckets * 10 + (uint32_t)(*at - '0');
    struct text rest = text_trim(at, end, BLANKS);
    if (*buckets == 0 || rest.size == 0 || tolower((unsigned char)rest.data[0]) != 'x')
        return error_set(error, REASON(FAILED),
                         "\"%s\" is not COUNTxWIDTH; write a list such as 6x10s,10x1m, or off",
                         TEXT_EXCERPT(text));
    if (!duration_parse(text_trim(rest.data + 1, end, BLANKS), width_ms, error))
        return false;
    return *width_ms > 0 || error_set(error, REASON(FAILED), "a bucket must be wider than 0");
}

static bool add_tier(struct tiers *tiers, struct text text, struct error *error)
{
    unsigned tier = tiers->count;
    if (tier == TIERS_MAX)
        return error_set(error, REASON(FAILED), "more than %d widths", TIERS_MAX);
    if (!parse_tier(text, &tiers->buckets[tier], &tiers->width_ms[tier], error))
        return false;
    if (tier > 0 && tiers->width_ms[tier] % tiers->width_ms[tier - 1] != 0)
        return error_set(error, REASON(FAILED),
                         "the width in \"%s\" is not a multiple of the one before it",
                         TEXT_EXCERPT(text));
    uint32_t total = 0;
    for (unsigned i = 0; i <= tier; i++)
        total += tiers->buckets[i];
    tiers->count++;
    return total <= TIERS_MAX_BUCKETS ||
           error_set(error, REASON(FAILED), "more than %d buckets", TIERS_MAX_BUCKETS);
}

bool tiers_parse(struct text text, struct tiers *tiers, struct error *error)
{
    *tiers = (struct tiers){0};
    if (text.size == 3 && strncasecmp(text.data, "off", 3) == 0)
        return true;
    for (const char *at = text.data, *end = at + text.size;;) {
        const char *comma = memchr(at, ',', (size_t)(end - at));
        if (!add_tier(tiers, text_trim(at, comma ? comma : end, BLANKS), error))
            return false;
        if (!comma)
            return true;
        at = comma + 1;
    }
}

int64_t tiers_reach_ms(const struct tiers *tiers)
{
    int64_t reach_ms = 0;
    for (unsigned tier = 0; tier < tiers->count; tier++) {
        reach_ms += tiers->buckets[tier] * tiers->width_ms[tier];
        if (tier > 0) /* its newest bucket may have only just begun */
            reach_ms -= tiers->width_ms[tier] - tiers->width_ms[tier - 1];
    }
    return reach_ms;
}
