#include "daemon/influx/parser/parser.h"

#include "daemon/influx/parser/series.h"

void influx_init(struct influx *influx, struct feed *feed)
{
    *influx = (struct influx){.points = {feed, influx_series_hold, .is_retried = true}};
}

uint64_t influx_feed(struct influx *influx, struct text lines,
                     const struct influx_precision *precision)
{
    struct influx_line *line = &influx->line;
    uint64_t strings = 0;
    while (lines.size > 0) {
        struct error error;
        if (!influx_line_take(line, &lines, precision, &error)) {
            tally_add(&influx->points.feed->intake->refusals, &error, 1);
            continue;
        }
        strings += line->strings;
        if (line->fields.count > 0)
            line_points_add(&influx->points, &line->point, line->fields.at, line->fields.count);
    }
    line_points_flush(&influx->points);
    return strings;
}

/* Only a line with a quote can go on past a newline, so no other is parsed. */
struct text influx_slice(struct influx *influx, struct text text, size_t size)
{
    const char *end = text.data + text.size, *least = text.data + size_min(size, text.size);
    const char *newline = memchr(least, '\n', (size_t)(end - least));
    const char *at = text.data, *cut = newline ? newline + 1 : end;
    for (const char *quote; at < cut && (quote = memchr(at, '"', (size_t)(cut - at)));) {
        struct error error;
        newline = memrchr(at, '\n', (size_t)(quote - at));
        at = newline ? newline + 1 : at;
        struct text rest = {at, (size_t)(end - at)};
        influx_line_take(&influx->line, &rest, influx_precision_find(NULL, &error), &error);
        at = rest.data;
    }
    return (struct text){text.data, (size_t)((at > cut ? at : cut) - text.data)};
}

bool influx_has_dated(struct influx *influx, struct text lines,
                      const struct influx_precision *precision, double unix_seconds)
{
    struct influx_line *line = &influx->line;
    struct error error;
    while (lines.size > 0)
        if (influx_line_take(line, &lines, precision, &error) && line->fields.count > 0 &&
            line->point.unix_seconds < unix_seconds)
            return true;
    return false;
}

void influx_free(struct influx *influx)
{
    line_points_free(&influx->points);
    influx_line_free(&influx->line);
}
